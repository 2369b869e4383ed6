//! A healthy revision with a Route.

use std::time::Duration;

use serde_json::json;

use super::case::{Case, check, created, running};
use crate::plan::CallOutcome;

#[test]
fn policy_decides_within_the_bounds() {
    check([
        (running(2), "idle"),
        (running(2).wants(3), "replicas 3, status 3 (load) Active, event Scaled, idle"),
        (running(1).wants(0), "replicas 0, status 0 (load) NoTraffic, event Scaled, idle"),
        (running(2).wants(9).annotated("max-scale=4"), "replicas 4, status 4 (max-scale) Active, event Scaled, idle"),
        (running(0).annotated("min-scale=2"), "replicas 2, status 2 (min-scale) Queued, event Scaled, idle"),
        (running(3).annotated("max-scale=1"), "replicas 1, status 1 (max-scale) Active, event Scaled, idle"),
        // Somebody else has scaled the Deployment.
        (running(2).replicas(5), "replicas 2, idle"),
        (running(2).recommending(|it| it.wake = Some(Duration::from_secs(90))), "after 90s"),
    ]);
}

#[test]
fn requests_keep_a_pod_whatever_the_policy_says() {
    check([
        (
            running(0).requests(0, 3),
            "replicas 1, status 1 (there are requests) Queued, 3 queued, event Scaled, after 2s",
        ),
        (running(1).wants(0).requests(1, 0), "after 2s"),
    ]);
}

#[test]
fn length_of_the_queue_alone_is_written_at_most_every_two_seconds() {
    let queueing = || running(1).requests(1, 3).applied();
    check([
        (running(1).requests(1, 3), "status 1 (load) Active, 3 queued, after 2s"),
        (queueing().at(1001).requests(1, 4), "after 2s"),
        (queueing().at(1002).requests(1, 4), "status 1 (load) Active, 4 queued, after 2s"),
        (queueing().at(1001).requests(0, 0).ticking(), "after 2s"),
        (queueing().at(1002).requests(0, 0).ticking(), "status 1 (load) Active, batch"),
    ]);
}

#[test]
fn only_a_revision_that_nothing_but_its_policy_can_change_joins_a_batch() {
    let steady = || running(2).ticking();
    check([
        (steady(), "batch"),
        (steady().requests(9, 0), "batch"),
        (steady().wants(0).annotated("min-scale=2"), "batch"),
        (steady().wants(3), "replicas 3, status 3 (load) Active, event Scaled, after 2s"),
        (steady().wants(1).with(|case| case.inputs.warmup_pods = Some(2)), "after 2s"),
        (steady().called(CallOutcome::Slow), "after 2s"),
        (steady().called(CallOutcome::Deferred), "after 2s"),
        (steady().called(CallOutcome::FromBatch), "again"),
    ]);
}

#[test]
fn new_revision_gets_its_initial_scale_until_that_many_pods_are_ready() {
    let starting = || created().annotated("initial-scale=2").replicas(0).applied().at(10);
    check([
        // The Revision's reconciler creates the Deployment when it sees this status.
        (created(), "status 1 (initial-scale) Queued, event Scaled, after 2s"),
        (
            created().annotated("initial-scale=2").replicas(0),
            "replicas 2, status 2 (initial-scale) Queued, event Scaled, after 2s",
        ),
        (created().annotated("initial-scale=0"), "status 0 (load) NoTraffic, idle"),
        (starting().ready(1), "status 2 (initial-scale) Active, after 2s"),
        (starting().ready(2), "replicas 0, status 0 (load) NoTraffic, event Scaled, idle"),
        (starting().ready(2).applied().ready(0), "status 0 (load) NoTraffic, idle"),
        // Past the progress deadline, one ready pod is enough.
        (starting().ready(1).wants(2).at(70), "status 2 (initial-scale) Active, after 30s"),
        (starting().ready(1).at(100), "replicas 0, status 0 (load) NoTraffic, event Scaled, idle"),
    ]);
}

#[test]
fn warm_up_is_a_floor_up_to_max_scale() {
    let warming = |pods| running(0).with(|case| case.inputs.warmup_pods = Some(pods));
    check([
        (warming(3), "replicas 3, status 3 (traffic is about to move here) Queued, event Scaled, after 2s"),
        (warming(3).annotated("max-scale=2"), "replicas 2, status 2 (max-scale) Queued, event Scaled, after 2s"),
        (warming(3).wants(5), "replicas 5, status 5 (load) Queued, event Scaled, idle"),
    ]);
}

#[test]
fn no_pod_is_removed_while_a_proxy_is_silent() {
    let silent = || running(3).with(|case| case.inputs.is_load_known = false);
    check([
        (silent().wants(0), "after 2s"),
        (silent().wants(4), "replicas 4, status 4 (load) Active, event Scaled, idle"),
        (silent().annotated("max-scale=2"), "replicas 2, status 2 (max-scale) Active, event Scaled, idle"),
    ]);
}

#[test]
fn scale_down_spares_the_busy_pods() {
    let busy = || running(3).with(|case| case.inputs.load.busy = ["pod-2".into()].into());
    let costly = |case: &mut Case| {
        for pod in [0, 2] {
            case.pods[pod]["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"] = "1".into();
        }
    };
    let just_started = || running(3).ready(2).pod(json!({"phase": "Running", "podIP": "10.0.0.1"}));
    check([
        (busy().wants(1), "pod-2 costs 1, replicas 1, status 1 (load) Active, event Scaled, idle"),
        (busy().wants(1).with(costly), "pod-0 costs 0, replicas 1, status 1 (load) Active, event Scaled, idle"),
        (busy().wants(4), "replicas 4, status 4 (load) Active, event Scaled, idle"),
        (just_started().wants(1), "after 2s"),
        (just_started().wants(0), "replicas 0, status 0 (load) NoTraffic, event Scaled, idle"),
    ]);
}

#[test]
fn start_of_a_pod_is_timed() {
    let case = running(0).wants(1).crashing_pod().applied().at(1002).applied();
    assert_eq!(case.state.startup_ms, None);
    assert_eq!(case.at(1003).ready(1).applied().at(1009).applied().state.startup_ms, Some(3000));
}
