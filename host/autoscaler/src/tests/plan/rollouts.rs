//! A revision whose pods a rollout strategy limits.

use ebb_api::rollout::PodLimit;
use ebb_sandbox::autoscaler::{Horizontal, Scale};

use super::case::{Case, running};

fn replicas(case: Case, min: u32, max: Option<u32>) -> Option<u32> {
    let plan = case.with(|case| case.pod_limit = PodLimit { min, max }).plan();
    assert!(plan.apply_hpa.is_none());
    plan.resize.map(|resize| resize.count)
}

#[test]
fn limit_overrules_min_scale_requests_standby_and_an_hpa() {
    let horizontal = Scale::Delegate(Horizontal { metric: "cpu".into(), target: None, stabilization_seconds: None });
    assert_eq!(replicas(running(3).annotated("min-scale=3"), 0, Some(2)), Some(2));
    assert_eq!(replicas(running(1).requests(1, 5), 0, Some(0)), Some(0));
    assert_eq!(replicas(running(1).standby("paused", "1h").wants(0), 0, None), None);
    assert_eq!(replicas(running(1).standby("paused", "1h").wants(0), 0, Some(0)), Some(0));
    assert_eq!(replicas(running(3).recommending(|it| it.scale = horizontal), 0, Some(1)), Some(1));
}

#[test]
fn minimum_stays_within_max_scale() {
    assert_eq!(replicas(running(1), 3, None), Some(3));
    assert_eq!(replicas(running(1).annotated("max-scale=2"), 3, None), Some(2));
}

#[test]
fn revision_that_has_lost_its_traffic_gives_its_room_to_one_that_needs_it() {
    let unrouted = || running(1).routing("reserve", 999);
    let needed = || unrouted().with(|case| case.is_room_needed = true);
    assert_eq!(
        [unrouted(), needed(), needed().requests(1, 0)].map(|case| replicas(case, 0, None)),
        [None, Some(0), None]
    );
    assert_eq!(replicas(needed().applied().with(|case| case.is_room_needed = false), 0, None), None);
}
