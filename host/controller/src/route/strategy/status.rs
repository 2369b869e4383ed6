//! What a Route's conditions say of its rollouts.

use ebb_api::{
    keys,
    rollout::{IN_PROGRESS, ROLLED_BACK, ROLLED_OUT, STRATEGY_FAILED},
    serving::Route,
    status::{Condition, ConditionStatus, Status},
};
use ebb_rollout::Stage;
use jiff::Timestamp;

use super::choice::has_share;
use crate::rollouts::Rollouts;

/// Present while a new Revision that the spec asks for is withdrawn.
pub fn withdrawal(route: &Route, rollouts: &Rollouts) -> Option<Condition> {
    let (_, rollout) = rollouts.0.iter().find(|(name, it)| it.stage == Stage::RolledBack && has_share(route, name))?;
    let advice = format!("A new template is tried again. To use this one anyway, remove {}.", keys::ROLLOUT);
    Some(Condition::failed(ROLLED_BACK, format!("{} {advice}", rollout.describe())))
}

/// Present while traffic moves. Until then the Route is ready, as it is while any new Revision starts.
pub fn progress(rollouts: &Rollouts) -> Option<Condition> {
    rollouts.0.values().filter(|rollout| rollout.stage == Stage::Moving).find_map(|rollout| match rollout.failure {
        Some(_) => Some(Condition::waiting(STRATEGY_FAILED, rollout.describe())),
        None => rollout.is_under_way().then(|| Condition::waiting(IN_PROGRESS, rollout.describe())),
    })
}

pub fn report_outcome(rollouts: &Rollouts, status: &mut Status, now: Timestamp) {
    let outcome = rollouts.0.values().find_map(|rollout| match rollout.stage {
        Stage::Watching => Some(Condition::waiting("Watching", rollout.describe())),
        Stage::Finished => Some(Condition::new(ConditionStatus::True, "Finished", rollout.describe())),
        Stage::Moving | Stage::RolledBack => None,
    });
    status.set_info_condition(ROLLED_OUT, outcome, now);
}
