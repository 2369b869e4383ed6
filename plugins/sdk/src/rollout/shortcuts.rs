//! Short ways to make and read the records of the interface.

use super::{Action, Decision, Distribution, Observation, Phase, PodLimit, Pods, Responses, Settings, Shares, Side};
use crate::parameters::WorldSettings;

impl Settings {
    /// Settings with these parameters, named without their prefix. For unit tests.
    pub fn with(parameters: &[(&str, &str)]) -> Self {
        let entry = |(name, value): &(&str, &str)| (format!("{}{name}", Self::PREFIX), (*value).into());
        Self { parameters: parameters.iter().map(entry).collect(), configuration: Vec::new() }
    }
}

impl Responses {
    /// So many requests in one second, each of which took `ms`. For unit tests.
    pub fn of(requests: u32, failures: u32, ms: f32) -> Self {
        Self {
            seconds: 1,
            requests,
            failures,
            abandoned: 0,
            starved: 0,
            latency: Distribution::of(&vec![ms; requests as usize]),
        }
    }

    /// From 0 to 1. It is 0 without requests.
    pub fn failure_rate(&self) -> f64 {
        (f64::from(self.failures) / f64::from(self.requests.max(1))).min(1.0)
    }
}

impl Pods {
    /// The pods that take up room.
    pub fn all(&self) -> u32 {
        self.ready + self.starting + self.stopping
    }
}

/// The first call of a rollout between two ready revisions with a pod each, at the Unix epoch. For unit tests.
impl Default for Observation {
    fn default() -> Self {
        let none = Responses { seconds: 0, ..Responses::of(0, 0, 0.0) };
        let side = |name: &str, percent| Side {
            name: name.into(),
            phase: Phase::Ready,
            message: String::new(),
            percent,
            pods: Pods { ready: 1, starting: 0, stopping: 0, max_scale: None, lacks_room: false },
            in_flight: 0,
            queued: 0,
            recent: none.clone(),
            total: none.clone(),
        };
        let (old, new) = (side("old", 100), side("new", 0));
        Self { now_ms: 0, settings: Settings::with(&[]), moved_ms: 0, old, new, state: Vec::new() }
    }
}

impl PodLimit {
    /// Leaves the count to the revision's policy.
    pub const NONE: Self = Self { min: 0, max: None };

    /// Whatever the revision's policy and its min-scale say.
    pub fn at_most(pods: u32) -> Self {
        Self { min: 0, max: Some(pods) }
    }
}

impl Decision {
    /// Keeps no state.
    pub fn new(action: Action, reason: impl Into<String>) -> Self {
        Self { action, reason: reason.into(), state: Vec::new() }
    }

    /// Gives the new revision this share of the traffic, and limits no pods.
    pub fn go_on(percent: u8, reason: impl Into<String>) -> Self {
        Self::new(Action::GoOn(Shares { percent, old_pods: PodLimit::NONE, new_pods: PodLimit::NONE }), reason)
    }

    /// Keeps the last shares.
    pub fn hold(reason: impl Into<String>) -> Self {
        Self::new(Action::Hold, reason)
    }

    /// Gives the new revision all traffic and calls the Service ready, but may still roll back.
    pub fn watch(reason: impl Into<String>) -> Self {
        Self::new(Action::Watch, reason)
    }

    /// Gives the new revision all traffic, for good.
    pub fn finish(reason: impl Into<String>) -> Self {
        Self::new(Action::Finish, reason)
    }

    /// Gives the old revision all traffic.
    pub fn roll_back(reason: impl Into<String>) -> Self {
        Self::new(Action::RollBack, reason)
    }

    /// Passes these bytes, at most 16 KiB, to the next call.
    pub fn with_state(self, state: impl Into<Vec<u8>>) -> Self {
        Self { state: state.into(), ..self }
    }
}
