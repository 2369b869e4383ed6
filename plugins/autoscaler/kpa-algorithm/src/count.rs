//! The algorithm's result, which other policies build on.

use ebb_sdk::autoscaler::{Decision, Wake};

/// The most pods that the host accepts from a policy.
pub const MAX_PODS: u32 = 10_000;

/// A decision that is known to be a count.
pub struct Count {
    pub pods: u32,
    pub reason: String,
    pub state: Vec<u8>,
    pub wake: Wake,
}

impl Count {
    /// Takes `pods` and its reason, unless the requests need more.
    pub fn at_least(self, pods: u32, reason: String) -> Self {
        if pods >= self.pods { Self { pods, reason, ..self } } else { self }
    }

    /// Also asks for a call at this time, or within a tick of it.
    pub fn waking_by(self, time_ms: Option<u64>) -> Self {
        match (self.wake, time_ms) {
            (Wake::Idle, Some(time_ms)) => Self { wake: Wake::At(time_ms), ..self },
            _ => self,
        }
    }
}

impl From<Count> for Decision {
    fn from(count: Count) -> Self {
        Self::pods(count.pods, count.reason).with_state(count.state).with_wake(count.wake)
    }
}
