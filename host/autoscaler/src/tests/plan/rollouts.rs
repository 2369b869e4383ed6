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
