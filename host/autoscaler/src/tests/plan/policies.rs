//! A policy that fails, loads, is busy, keeps state, is recorded, or has a shadow.

use ebb_api::status::Condition;
use ebb_plugins::policies::STILL_LOADING;
use ebb_policy::{Recording, Session};
use ebb_testing::at;
use serde_json::json;

use super::case::{Case, check, created, running};
use crate::plan::CallOutcome;

fn failing(case: Case, cause: &str) -> Case {
    case.recommending(|it| (it.failure, it.reason) = (Some(cause.into()), "fallback".into())).ticking()
}

#[test]
fn failure_is_reported_once_and_the_fallback_decides() {
    let failed = || failing(running(2), "it trapped");
    let no_metric = |case: &mut Case| case.inputs.query_failure = Some(Condition::failed("MetricUnavailable", ""));
    check([
        (failed(), "status 2 (fallback) Active, PolicyFailed, event PolicyFailed, after 2s"),
        (failed().applied(), "after 2s"),
        (failed().applied().wants(1), "replicas 1, status 1 (fallback) Active, PolicyFailed, event Scaled, after 2s"),
        (
            failed().applied().recommending(|it| (it.failure, it.reason) = (None, "recovered".into())),
            "status 2 (recovered) Active, batch",
        ),
        (
            running(2).ticking().with(no_metric),
            "status 2 (load) Active, MetricUnavailable, event MetricUnavailable, after 2s",
        ),
    ]);
}

#[test]
fn no_pod_is_removed_while_the_policy_loads() {
    let loading = || failing(running(2), STILL_LOADING);
    check([
        (loading().wants(0), "status 2 (load) Active, Loading, after 2s"),
        (loading().wants(3), "replicas 3, status 3 (fallback) Active, Loading, event Scaled, after 2s"),
        (
            loading().routing("reserve", 0),
            "replicas 0, status 0 (no Route uses the revision) NoTraffic, Loading, event Scaled, after 2s",
        ),
    ]);
}

#[test]
fn revision_whose_policy_is_busy_still_gets_its_first_pods() {
    let busy = |case: Case| case.with(|case| case.recommendation = None).called(CallOutcome::Deferred);
    check([
        (busy(running(2)), "after 2s"),
        (busy(created()), "status 1 (initial-scale) Queued, event Scaled, after 2s"),
        (
            busy(running(0)).requests(0, 1),
            "replicas 1, status 1 (there are requests) Queued, 1 queued, event Scaled, after 2s",
        ),
    ]);
}

#[test]
fn reason_changes_only_with_the_count_or_the_policy() {
    let reworded = || running(2).recommending(|it| it.reason = "new".into());
    check([
        (reworded(), "idle"),
        (reworded().annotated("class=other"), "status 2 (new) Active, idle"),
        (reworded().with(|case| case.state.session.has_changed = true), "status 2 (new) Active, idle"),
    ]);
}

#[test]
fn new_state_waits_for_the_next_write_and_that_of_kpa_never_causes_one() {
    let with_state = |case: Case| case.with(|case| case.state.session = Session::resume(vec![1]));
    let other = || with_state(running(2).annotated("class=other").applied());
    check([
        (with_state(running(2)), "idle"),
        (other(), "save later, idle"),
        (other().wants(3), "replicas 3, status 3 (load) Active, event Scaled, idle"),
    ]);
}

#[test]
fn policy_starts_from_the_state_that_it_stored_or_had_as_a_shadow() {
    let stored = || {
        let shadow = json!({"policy": "second", "state": "Ag=="});
        let status = json!({"policy": "first", "state": "AQ==", "shadow": shadow});
        created().with(|case| case.autoscaler["status"] = status)
    };
    let state = |case: Case| case.applied().state.session.state().to_vec();
    assert_eq!(state(stored().annotated("class=first")), [1]);
    assert_eq!(state(stored().annotated("class=second")), [0; 0]);
    assert_eq!(state(stored().annotated("class=first shadow=second").applied().annotated("class=second shadow-")), [2]);
}

#[test]
fn shadow_is_compared_and_not_obeyed() {
    let shadowed = || {
        let answer = |case: &mut Case| {
            assert!(case.state.shadow.as_mut().unwrap().set_answer(Some(3), "more".into(), at(1000)));
        };
        running(1).ticking().annotated("shadow=other").applied().with(answer)
    };
    check([
        (shadowed(), "call shadow, after 2s"),
        (
            shadowed().wants(5),
            "replicas 5, status 5 (load) Active, event Scaled, event ShadowDiffers, call shadow, after 2s",
        ),
        (shadowed().wants(3), "replicas 3, status 3 (load) Active, event Scaled, call shadow, after 2s"),
        (shadowed().wants(3).applied().annotated("shadow-"), "status 3 (load) Active, batch"),
    ]);
    let compared = shadowed().at(1010).wants(4).applied().at(1015).wants(3).applied();
    let expected =
        json!({"policy": "other", "desiredScale": 3, "reason": "more", "morePodSeconds": 20, "fewerPodSeconds": 5});
    assert_eq!(compared.autoscaler["status"]["shadow"], expected);
}

#[test]
fn recording_is_written_each_tick_until_it_expires() {
    let recorded = || running(1).ticking().annotated(&format!("record-until={}", at(1004))).history(&[2.0]).applied();
    check([
        (recorded().at(1002), "status 1 (load) Active, after 2s"),
        (recorded().at(1004), "status 1 (load) Active, batch"),
    ]);
    let recording: Recording =
        serde_json::from_str(recorded().autoscaler["status"]["recording"].as_str().unwrap()).unwrap();
    assert_eq!((recording.now_ms, recording.traffic.len()), (at(1000).as_millisecond().unsigned_abs(), 1));
    assert!(recorded().at(1004).applied().autoscaler["status"]["recording"].is_null());
}
