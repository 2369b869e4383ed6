//! Chooses the count, from the policy's recommendation and the host's constraints.

use std::time::Duration;

use ebb_api::status::Condition;
use ebb_kube::queue::{BLOCKED_RETRY, soonest};
use ebb_plugins::policies::STILL_LOADING;
use ebb_policy::{Constraints, TICK};
use ebb_sandbox::autoscaler::Scale;

use super::{
    constraints::constraints,
    hpa::Delegation,
    inputs::{CallOutcome, Inputs},
    replacement::{Decided, Replacement},
    reservation::Reservation,
    standby::Standby,
};
use crate::{snapshot::Snapshot, state::State};

pub struct Decision {
    pub count: u32,
    pub reason: String,
    /// The condition `PolicyHealthy`, which is absent while all is well.
    pub policy_health: Option<Condition>,
    pub delegation: Option<Delegation>,
    pub constraints: Constraints,
    pub standby: Standby,
    pub reservation: Reservation,
    pub replacement: Option<Replacement>,
    /// After how long to decide again if no input changes.
    pub expires_in: Option<Duration>,
    /// Whether the count stays as it is, and only the policy's next tick could change it.
    pub is_steady: bool,
}

impl Decision {
    /// `None` while a HorizontalPodAutoscaler is in charge and the policy cannot say yet whether it should stay.
    pub fn make(snapshot: &Snapshot, inputs: &Inputs, state: &mut State) -> Option<Self> {
        let recommendation = state.recommendation.as_ref();
        let failure = recommendation.and_then(|recommendation| recommendation.failure.as_deref());
        let is_loading = failure == Some(STILL_LOADING);
        if (is_loading || recommendation.is_none()) && snapshot.hpa.is_some() {
            return None;
        }
        let (constraints, constraints_change) = constraints(snapshot, inputs, &mut state.retries);
        let (current, wake) = (constraints.current, recommendation.and_then(|recommendation| recommendation.wake));
        let (scale, reason) =
            match recommendation.map(|recommendation| (&recommendation.scale, &*recommendation.reason)) {
                _ if constraints.is_abandoned => (Scale::Pods(0), "no Route uses the revision"),
                Some((Scale::Pods(wanted), reason)) if is_loading => (Scale::Pods(current.max(*wanted)), reason),
                // A HorizontalPodAutoscaler cannot go to zero, and would undo the limit.
                Some((Scale::Delegate(_), reason)) if constraints.ceiling.is_some() => (Scale::Pods(current), reason),
                Some((scale, reason)) => (scale.clone(), reason),
                // The constraints still give the revision its first pods.
                None => (Scale::Pods(current), "its policy is busy"),
            };
        let policy_health =
            failure.map(|cause| fallback_condition(&state.policy, cause)).or_else(|| inputs.query_failure.clone());

        let call_again = match inputs.call {
            CallOutcome::Quick | CallOutcome::Slow => None,
            CallOutcome::FromBatch => Some(Duration::ZERO),
            CallOutcome::Deferred => Some(TICK),
        };
        let is_initialized = constraints.is_initialized();
        let time_left = snapshot.progress_deadline().saturating_sub(snapshot.waited());
        let deadline = (!is_initialized && !time_left.is_zero()).then_some(time_left);
        let host_timer = soonest([call_again, constraints_change, deadline]);

        let decision = match scale {
            Scale::Pods(wanted) => {
                let (count, rule) = constraints.limit(wanted);
                let is_settled = count == current && is_initialized && !constraints.has_temporary_effect(wanted);
                let only_ticks = wake == Some(TICK) && host_timer.is_none() && inputs.call == CallOutcome::Quick;
                let has_more_to_report = policy_health.is_some() || state.shadow.is_some() || inputs.load.queued > 0;
                Self {
                    count,
                    reason: rule.unwrap_or(reason).into(),
                    policy_health,
                    delegation: None,
                    expires_in: soonest([constraints.next_call(wanted, wake), host_timer]),
                    is_steady: is_settled && only_ticks && !has_more_to_report,
                    constraints,
                    standby: Standby::default(),
                    reservation: Reservation::default(),
                    replacement: None,
                }
            }
            Scale::Delegate(policy_spec) => {
                let delegation = Delegation::new(snapshot, &constraints, policy_spec);
                let problem = state.hpa_refusal.clone().or_else(|| Delegation::metric_failure(snapshot));
                Self {
                    count: delegation.count,
                    reason: reason.into(),
                    expires_in: soonest([wake, problem.is_some().then_some(BLOCKED_RETRY), host_timer]),
                    policy_health: problem.or(policy_health),
                    delegation: Some(delegation),
                    is_steady: false,
                    constraints,
                    standby: Standby::default(),
                    reservation: Reservation::default(),
                    replacement: None,
                }
            }
        };
        Some(match snapshot.target.is_shared() {
            true => decision.with_shared_instances(snapshot),
            false => decision.with_standby(snapshot, inputs, state),
        })
    }

    /// The new count holds from the write of the status. No event follows, as one would from a pod.
    fn with_shared_instances(mut self, snapshot: &Snapshot) -> Self {
        if snapshot.target.is_ready_at_once() {
            self.constraints.ready = self.count;
        }
        let has_changed = self.count != self.constraints.current;
        Self { expires_in: soonest([self.expires_in, has_changed.then_some(TICK)]), ..self }
    }

    fn with_standby(mut self, snapshot: &Snapshot, inputs: &Inputs, state: &mut State) -> Self {
        if snapshot.standby_mode().is_none() && snapshot.standby().is_none() {
            return self;
        }
        if self.count > 0 && snapshot.standby().is_some() {
            state.standby.woke = Some(snapshot.now);
        }
        self.standby = Standby::decide(snapshot, &self.constraints, self.count, &mut state.standby);
        self.reservation = Reservation::decide(snapshot, inputs, self.count, self.standby.status.as_ref());
        let decided = Decided {
            count: self.count,
            is_standby: self.standby.status.is_some(),
            has_requests: self.constraints.has_requests,
            has_queue: inputs.load.queued > 0,
            is_undersized: self.reservation.restored.is_some(),
        };
        // A HorizontalPodAutoscaler would undo an extra replica.
        let (replacement, due_in) = match self.delegation {
            None => Replacement::decide(snapshot, &decided, &mut state.standby),
            Some(_) => (None, None),
        };
        Self {
            expires_in: soonest([self.expires_in, self.standby.expires_in, due_in]),
            is_steady: self.is_steady && self.standby.is_settled && replacement.is_none() && due_in.is_none(),
            replacement,
            ..self
        }
    }

    /// Present while the Deployment has more pods than the count, to replace others.
    pub fn unfinished_replacement(&self) -> Option<&Replacement> {
        self.replacement.as_ref().filter(|replacement| replacement.extra_replicas > 0)
    }

    /// The count, and a pod in standby and the extra pods.
    pub fn replicas(&self) -> u32 {
        let extra = self.replacement.as_ref().map_or(0, |replacement| replacement.extra_replicas);
        self.count + u32::from(self.standby.status.is_some()) + extra
    }
}

fn fallback_condition(policy: &str, cause: &str) -> Condition {
    match cause {
        STILL_LOADING => {
            Condition::waiting("Loading", format!("Until the policy {policy} has loaded, no pod is removed."))
        }
        _ => Condition::failed(
            "PolicyFailed",
            format!("The policy {policy} failed, so the default policy decides: {cause}"),
        ),
    }
}
