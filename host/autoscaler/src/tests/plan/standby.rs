//! A revision whose last pod stands by, for 60 s unless a case says otherwise.

use ebb_testing::at;
use serde_json::json;

use super::case::{Case, check, created, running};

const BEGINS: &str = "status 0 (load) Standby, event Scaled, event Standby, after 60s";
const ENDS: &str = "replicas 0, status 0 (load) NoTraffic, event StandbyEnded, idle";
const GOES: &str = "replicas 0, status 0 (load) NoTraffic, event Scaled, idle";

fn idle() -> Case {
    running(1).standby("paused", "60s").wants(0)
}

/// Since second 1000.
pub fn asleep() -> Case {
    idle().applied().at(1010)
}

#[test]
fn last_ready_pod_of_a_routed_revision_stays() {
    check([
        (idle(), BEGINS),
        (running(3).standby("stopped", "60s").wants(0), &format!("replicas 1, {BEGINS}")),
        (idle().standby("paused", "0s"), GOES),
        (idle().ready(0).crashing_pod(), GOES),
        (idle().routing("pending", 0), GOES),
        (idle().routing("reserve", 990), "replicas 0, status 0 (load) NoTraffic, event Scaled, after 2s"),
        (idle().with(|case| case.is_room_needed = true), GOES),
        (running(0).standby("paused", "60s"), "idle"),
        (created().standby("paused", "60s").annotated("initial-scale=0"), "status 0 (load) NoTraffic, idle"),
    ]);
}

#[test]
fn status_counts_no_pod_and_keeps_its_start_under_a_new_leader() {
    let status = asleep().autoscaler["status"].take();
    assert_eq!(json!([status["desiredScale"], status["actualScale"]]), json!([0, 0]));
    assert_eq!(json!([status["standby"]["mode"], status["standby"]["until"]]), json!(["paused", at(1060)]));
    let later = asleep().with(|case| case.state = Default::default()).standby("paused", "90s").applied();
    assert_eq!(later.autoscaler["status"]["standby"]["since"], status["standby"]["since"]);
    assert_eq!(later.autoscaler["status"]["standby"]["until"], json!(at(1090)));
    check([(asleep(), "after 50s"), (asleep().ticking(), "batch")]);
}

#[test]
fn pod_is_ready_as_soon_as_the_count_rises() {
    check([
        (asleep().requests(0, 1), "status 1 (there are requests) Active, event Scaled, after 2s"),
        (asleep().wants(3), "replicas 3, status 3 (load) Active, event Scaled, idle"),
        (asleep().annotated("min-scale=1"), "status 1 (min-scale) Active, event Scaled, idle"),
        (asleep().wants(1).applied().at(2000).wants(0), BEGINS),
    ]);
    let status = asleep().wants(1).applied().autoscaler["status"].take();
    assert_eq!(json!([status["actualScale"], status["standby"]]), json!([1, null]));
}

#[test]
fn standby_ends_and_does_not_begin_again() {
    let silent = || asleep().with(|case| case.inputs.is_load_known = false);
    check([
        (asleep().at(1059), "after 1s"),
        (asleep().at(1060), ENDS),
        (asleep().at(1060).applied().standby("paused", "1h"), "idle"),
        (asleep().standby("paused", "5s"), ENDS),
        (asleep().standby("paused", "0s"), ENDS),
        (asleep().with(|case| case.is_room_needed = true), ENDS),
        (asleep().routing("reserve", 1010), ENDS),
        (asleep().replicas(0).ready(0), "status 0 (load) NoTraffic, event StandbyEnded, idle"),
        (asleep().failed_at(1010), "status 1 (trying to start a pod) Active, event Scaled, after 2s"),
        (
            asleep().standby("paused", "1h").ready(0).failed_at(1010).at(1150),
            "replicas 0, status 0 (load) NoTraffic, event StandbyEnded, after 50s",
        ),
        (silent().at(1060), "after 2s"),
    ]);
}

#[test]
fn evicted_pod_is_replaced_if_that_is_quick() {
    let evicted = || asleep().standby("paused", "1h").applied().ready(0).applied();
    check([
        (evicted().ticking(), "after 2s"),
        (evicted().crashing_pod().at(1129), "after 2s"),
        (evicted().crashing_pod().at(1130), ENDS),
        (evicted().unschedulable_pod(), ENDS),
        (evicted().quota_exceeded(), ENDS),
        (evicted().ready(1).at(1100), "after 3500s"),
        (evicted().ready(1).at(1100).applied().ready(0).at(1200), "after 2s"),
        (evicted().requests(0, 1), "status 1 (there are requests) Queued, 1 queued, event Scaled, after 2s"),
    ]);
}
