//! A revision with a Route, whose pods do not become ready. The progress deadline is 100 s.

use super::case::{Case, check, created, running};

/// Its first pod runs, and has been seen running since second 0.
fn crashing() -> Case {
    created().replicas(1).crashing_pod().applied()
}

#[test]
fn crashing_pod_is_retried_with_backoff_after_the_progress_deadline() {
    let backing_off = || crashing().at(100).applied().ready(0);
    check([
        (crashing().at(99), "after 1s"),
        (crashing().at(100), "replicas 0, status 0 (load) TimedOut, event Scaled, after 100s"),
        (
            crashing().at(100).wants(1),
            "replicas 0, status 0 (its pods fail, and are tried again later) TimedOut, event Scaled, after 2s",
        ),
        (backing_off().at(199), "after 1s"),
        (backing_off().at(200), "replicas 1, status 1 (trying to start a pod) TimedOut, event Scaled, after 2s"),
        (backing_off().at(300), "after 100s"),
        (backing_off().at(200).applied().at(210).ready(1).wants(1), "status 1 (trying to start a pod) Active, idle"),
    ]);
}

#[test]
fn requests_min_scale_and_a_new_route_override_the_backoff() {
    let backing_off = || crashing().at(100).applied().ready(0).at(150);
    check([
        (
            backing_off().requests(0, 1),
            "replicas 1, status 1 (there are requests) TimedOut, 1 queued, event Scaled, after 2s",
        ),
        (backing_off().annotated("min-scale=2"), "replicas 2, status 2 (min-scale) TimedOut, event Scaled, after 50s"),
        (backing_off().routing("active", 140), "replicas 1, status 1 (initial-scale) Queued, event Scaled, after 2s"),
    ]);
}

#[test]
fn pod_that_a_quota_or_the_scheduler_blocks_stays_and_then_gets_a_whole_deadline() {
    let wanted = || created().replicas(0).applied().at(150);
    let unblocked = || wanted().unschedulable_pod().applied().at(550).ready(0).crashing_pod().applied();
    check([
        (wanted().unschedulable_pod(), "status 1 (initial-scale) TimedOut, after 2s"),
        (wanted().quota_exceeded(), "status 1 (initial-scale) TimedOut, after 2s"),
        (unblocked().at(649), "after 1s"),
        (unblocked().at(651), "replicas 0, status 0 (load) TimedOut, event Scaled, after 49s"),
    ]);
}

#[test]
fn revision_that_was_ready_gets_a_deadline_to_recover_when_it_fails_and_with_each_request() {
    let failed = || running(1).wants(0).ready(0).crashing_pod().failed_at(1000).applied();
    check([
        (failed().at(1099), "after 1s"),
        (failed().at(1101), "replicas 0, status 0 (load) NoTraffic, event Scaled, after 99s"),
        (failed().at(1050).requests(1, 0).applied().requests(0, 0).at(1149), "after 1s"),
        // The pod stays until the Revision is Ready again.
        (failed().at(1101).ready(1), "status 1 (load) Active, after 2s"),
    ]);
}
