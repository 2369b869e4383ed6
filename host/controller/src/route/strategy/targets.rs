//! Turns rollouts into a Route's targets.

use ebb_api::serving::TrafficTarget;
use ebb_rollout::Stage;

use crate::rollouts::Rollouts;

/// `resolved` has the targets of `spec`. Those in a rollout name its old Revision. A tag moves with the first share.
pub fn split(spec: &[TrafficTarget], resolved: Vec<TrafficTarget>, rollouts: &Rollouts) -> Vec<TrafficTarget> {
    let mut traffic = Vec::new();
    for (asked, mut target) in spec.iter().zip(resolved) {
        if let Some(rollout) = rollouts.for_target(asked).filter(|rollout| rollout.percent > 0) {
            let whole = target.percent.unwrap_or(0);
            let rest = whole * i64::from(100_u8.saturating_sub(rollout.percent)) / 100;
            // Even with no share, the old Revision stays in use, and so ready for a rollback.
            if rollout.stage == Stage::Moving && whole > 0 {
                traffic.push(TrafficTarget { percent: Some(rest), tag: None, ..target.clone() });
            }
            (target.revision_name, target.percent) = (Some(rollout.new.clone()), Some(whole - rest));
        }
        traffic.push(target);
    }
    traffic
}

/// For when the spec cannot be served, which must not hold up a rollback.
pub fn return_traffic(served: &mut [TrafficTarget], rollouts: &Rollouts) {
    for rollout in rollouts.0.values().filter(|rollout| rollout.percent == 0) {
        for target in served.iter_mut().filter(|it| it.latest_revision == Some(true)) {
            if target.revision() == Some(&rollout.new) {
                target.revision_name = Some(rollout.old.clone());
            }
        }
    }
}
