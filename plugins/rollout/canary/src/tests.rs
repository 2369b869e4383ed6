//! The cases that the simulator's model does not have. Its tests hold the statistics.

use ebb_sdk::rollout::{Action, Responses, Settings, configure};

use super::*;

/// Each second, `traffic` gets the time and sets what is new. Returns the last action, and its second.
fn run(seconds: u64, traffic: impl Fn(u64, &mut Observation)) -> (Action, u64) {
    let (canary, mut seen) = (configure::<Canary>(&Settings::with(&[])).unwrap(), Observation::default());
    for second in 0.. {
        seen.now_ms = second * 1000;
        [&mut seen.old, &mut seen.new].into_iter().for_each(|side| side.recent = Responses::of(0, 0, 0.0));
        traffic(second, &mut seen);
        for side in [&mut seen.old, &mut seen.new] {
            side.total.requests += side.recent.requests;
            side.total.failures += side.recent.failures;
            side.total.latency.buckets.extend(&side.recent.latency.buckets);
        }
        let Decision { action, state, .. } = canary.decide(&seen).unwrap();
        let percent = match action {
            Action::Finish | Action::RollBack => return (action, second),
            _ if second == seconds => return (action, second),
            Action::GoOn(shares) => shares.percent,
            Action::Hold => seen.new.percent,
            Action::Watch => 100,
        };
        (seen.old.percent, seen.new.percent, seen.state) = (100 - percent, percent, state);
    }
    unreachable!("the loop has no end")
}

/// 200 requests a second. Each revision fails one in so many, and the new one takes `ms`.
fn serve(seen: &mut Observation, [old, new]: [u32; 2], ms: f32) {
    for (side, one_in, ms) in [(&mut seen.old, old, 10.0), (&mut seen.new, new, ms)] {
        let requests = 2 * u32::from(side.percent);
        side.recent = Responses::of(requests, requests / one_in, ms);
    }
}

const NEVER: u32 = u32::MAX;

#[test]
fn outage_that_hits_both_revisions_is_not_held_against_the_new_one() {
    for outage in [1..25, 70..100, 91..121] {
        let traffic = |second, seen: &mut _| serve(seen, [if outage.contains(&second) { 1 } else { NEVER }; 2], 10.0);
        assert_eq!(run(200, traffic), (Action::Finish, 120), "{outage:?}");
    }
}

#[test]
fn failures_that_begin_under_load_end_it_at_once() {
    let traffic = |second, seen: &mut _| serve(seen, [20, if second > 90 { 2 } else { 20 }], 10.0);
    assert_eq!(run(200, traffic), (Action::RollBack, 91));
}

#[test]
fn warm_up_only_makes_a_step_longer() {
    let slow_until = |end| move |second, seen: &mut _| serve(seen, [NEVER; 2], if second < end { 500.0 } else { 10.0 });
    assert_eq!(run(200, slow_until(25)), (Action::Finish, 150));
    assert_eq!(run(200, slow_until(200)), (Action::RollBack, 60));
}

#[test]
fn revision_whose_requests_never_end_is_rolled_back() {
    let traffic = |second, seen: &mut Observation| {
        (seen.old.recent, seen.new.in_flight) = (Responses::of(99, 0, 10.0), second as u32);
    };
    assert_eq!(run(200, traffic), (Action::RollBack, 60));
}

#[test]
fn fix_for_a_broken_revision_skips_the_steps() {
    assert!(matches!(run(200, |_, seen| serve(seen, [1, NEVER], 10.0)), (Action::Finish, ..10)));
    assert_eq!(run(0, |_, seen| seen.old.phase = Phase::Failed), (Action::Watch, 0));
}

#[test]
fn traffic_never_goes_back_to_a_revision_that_has_failed() {
    let both_crash = |second, seen: &mut Observation| {
        [seen.old.phase, seen.new.phase] = [if second < 9 { Phase::Ready } else { Phase::Failed }; 2];
    };
    assert_eq!(run(20, both_crash), (Action::Hold, 20));
    let old_recovers = |second, seen: &mut Observation| {
        serve(seen, [NEVER, 2], 10.0);
        seen.old.phase = if second < 9 { Phase::Failed } else { Phase::Ready };
    };
    assert_eq!(run(20, old_recovers), (Action::RollBack, 9));
}

#[test]
fn revision_is_withdrawn_only_once_it_has_had_traffic() {
    assert_eq!(run(200, |_, seen| seen.new.phase = Phase::Failed), (Action::Hold, 200));
    let fails_later =
        |second, seen: &mut Observation| seen.new.phase = if second < 9 { Phase::Ready } else { Phase::Failed };
    assert_eq!(run(200, fails_later), (Action::RollBack, 9));
}

#[test]
fn watch_holds_the_new_revision_to_what_the_old_one_did() {
    let traffic = |second: u64, seen: &mut Observation| {
        let side = if seen.new.percent == 100 { &mut seen.new } else { &mut seen.old };
        side.recent = Responses::of(1, u32::from(side.name == "new" && second.is_multiple_of(7)), 10.0);
    };
    assert_eq!(run(2000, traffic).0, Action::RollBack);
}

#[test]
fn time_that_was_not_measured_ends_no_step() {
    assert_eq!(run(200, |_, seen| seen.new.recent.seconds = 0), (Action::Hold, 200));
    assert_eq!(run(30, |_, _| {}), (Action::Watch, 30));
}

#[test]
fn wrong_settings_are_refused() {
    let is_taken = |name, value| configure::<Canary>(&Settings::with(&[(name, value)])).is_ok();
    assert!(is_taken("steps", "10%, 50%,100%") && is_taken("max-error-increase", "0.5%"));
    for steps in ["", "100", "50, 10", "0, 10", "10, 10", "1.5", "300"] {
        assert!(!is_taken("steps", steps), "{steps}");
    }
    assert!(!is_taken("max-error-increase", "0.5") && !is_taken("step-time", "0s") && !is_taken("step", "5"));
}
