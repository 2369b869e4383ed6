//! A revision that no Route uses. The progress deadline is 100 s.

use super::case::{check, created, running};

#[test]
fn revision_in_reserve_keeps_its_pods_for_thirty_seconds_and_while_it_has_load() {
    let replaced = || running(2).routing("reserve", 1000);
    let stopped = "replicas 0, status 0 (no Route uses the revision) NoTraffic, event Scaled, idle";
    check([
        (replaced().at(1029), "after 2s"),
        (replaced().at(1030), stopped),
        (replaced().at(1030).history(&[0.0, 0.1, 0.0]), "after 2s"),
        (replaced().at(1030).requests(1, 0), "after 2s"),
        (replaced().failed_at(1000), stopped),
        (replaced().annotated("min-scale=2").wants(0), "replicas 0, status 0 (load) NoTraffic, event Scaled, after 2s"),
    ]);
}

#[test]
fn revision_in_reserve_that_cannot_start_gives_back_its_quota_at_once_and_never_becomes_ready() {
    let starting = || created().annotated("min-scale=20").replicas(0).applied().ready(2).at(5).routing("reserve", 5);
    let stopped = "replicas 0, status 0 (no Route uses the revision) Unrouted, event Scaled, after 95s";
    check([
        (starting(), "status 20 (min-scale) Active, after 2s"),
        (starting().quota_exceeded(), stopped),
        (starting().unschedulable_pod(), stopped),
        (starting().quota_exceeded().applied().replicas(0), "after 95s"),
    ]);
}

#[test]
fn newest_revision_with_no_route_holds_nothing_between_its_tries() {
    let pending = || created().routing("pending", 0).annotated("min-scale=2").replicas(0).applied();
    let stopped = |after| format!("replicas 0, status 0 (no Route uses the revision) {after}");
    check([
        (pending().at(50).unschedulable_pod(), "after 50s"),
        (pending().at(100).unschedulable_pod(), &stopped("TimedOut, event Scaled, after 100s")),
        (pending().at(100).applied().at(200), "replicas 2, status 2 (min-scale) TimedOut, event Scaled, after 100s"),
        (pending().at(100).requests(0, 1), "status 2 (min-scale) TimedOut, 1 queued, after 2s"),
        (pending().at(150).ready(2), "status 2 (min-scale) Active, idle"),
    ]);
}

#[test]
fn newest_revision_with_no_route_stops_as_soon_as_it_has_filled_a_quota() {
    let pending = || created().routing("pending", 0).annotated("initial-scale=20").replicas(0).applied().at(10);
    let filled = || pending().ready(1).quota_exceeded().failed_at(10);
    check([
        (filled(), "replicas 0, status 0 (no Route uses the revision) Unrouted, event Scaled, after 90s"),
        (filled().applied().ready(0).replicas(0).at(20), "status 0 (no Route uses the revision) Unrouted, after 80s"),
        // With no pods it holds none of the quota.
        (pending().quota_exceeded().failed_at(10), "after 2s"),
    ]);
}
