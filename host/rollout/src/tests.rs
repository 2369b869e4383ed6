use ebb_api::rollout::PodLimit;
use ebb_sandbox::rollout::{self, Action, Decision, Phase, Pods, Settings, Shares};

use crate::{Reading, Rollout, Stage, Totals};

fn go_on(percent: u8, old_max: Option<u32>) -> Action {
    let [old_pods, new_pods] = [old_max, None].map(|max| rollout::PodLimit { min: 0, max });
    Action::GoOn(Shares { percent, old_pods, new_pods })
}

fn answer(rollout: &mut Rollout, phase: Phase, ready: u32, action: Result<Action, &str>) {
    let pods = Pods { ready, starting: 0, stopping: 0, max_scale: None, lacks_room: false };
    let recent = Totals { requests: 3, failures: 1, ..Totals::default() };
    let reading = || Reading { phase, message: String::new(), pods, in_flight: 0, queued: 0, recent: recent.clone() };
    let settings = Settings { parameters: Vec::new(), configuration: Vec::new() };
    let observation = rollout.observe(settings, [reading(), reading()], 0);
    let decision = action.map(|action| Decision { action, reason: "why".into(), state: vec![7] });
    rollout.apply(&observation.new, decision.map_err(Into::into));
}

#[test]
fn traffic_moves_only_to_a_revision_that_can_serve_it() {
    for (phase, ready, action, stage, percent) in [
        (Phase::Ready, 0, go_on(30, None), Stage::Moving, 30),
        (Phase::Starting, 1, go_on(30, None), Stage::Moving, 30),
        (Phase::Starting, 0, go_on(30, None), Stage::Moving, 0),
        (Phase::Failed, 1, go_on(30, None), Stage::Moving, 0),
        (Phase::Preparing, 0, Action::Finish, Stage::Moving, 0),
        (Phase::Starting, 1, Action::Watch, Stage::Moving, 100),
        (Phase::Ready, 1, Action::Watch, Stage::Watching, 100),
        (Phase::Ready, 1, Action::Finish, Stage::Finished, 100),
        (Phase::Failed, 0, Action::RollBack, Stage::RolledBack, 0),
    ] {
        let mut rollout = Rollout::default();
        answer(&mut rollout, phase, ready, Ok(action));
        assert_eq!((rollout.stage, rollout.percent), (stage, percent), "{phase:?} {ready} {action:?}");
    }
}

#[test]
fn strategy_that_fails_moves_nothing_and_leaves_no_traffic_without_pods() {
    let mut rollout = Rollout::begin("mine", "app-1", "app-2", 0);
    answer(&mut rollout, Phase::Ready, 1, Ok(go_on(20, None)));
    rollout.mark_served(1);
    answer(&mut rollout, Phase::Ready, 1, Ok(go_on(60, Some(0))));
    answer(&mut rollout, Phase::Ready, 1, Err("it trapped"));
    assert_eq!((rollout.percent, rollout.limits), (20, [PodLimit::default(); 2]));
    let said = r#"Revision "app-2" stays at 20% of the traffic, since the strategy mine fails: it trapped"#;
    assert_eq!(rollout.describe(), said);

    answer(&mut rollout, Phase::Ready, 1, Ok(Action::RollBack));
    assert!(rollout.describe().contains("why. The new Revision failed 4 of 12 requests (33.3%)."));
}

#[test]
fn stored_format_is_fixed() {
    let totals = r#"{"seconds":2,"requests":3,"failures":1,"abandoned":0,"starved":0,"latency":{"buckets":[[5,3]],"micros":15}}"#;
    let text = format!(
        r#"{{"strategy":"canary","old":"a","new":"b","stage":"Watching","percent":100,"served":50,"movedMs":9,"limits":[{{"max":0}},{{"min":1}}],"reason":"why","state":"Bw==","totals":[{totals},{totals}]}}"#
    );
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Rollout>(&text).unwrap()).unwrap(), text);
}
