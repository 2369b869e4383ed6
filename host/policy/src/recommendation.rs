//! A policy's answer, before the host's constraints apply.

use std::time::Duration;

use ebb_sandbox::autoscaler::Scale;

/// The regular interval between decisions.
pub const TICK: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Recommendation {
    pub scale: Scale,
    pub reason: String,
    /// After how long the policy wants its next call, if nothing happens before.
    pub wake: Option<Duration>,
    /// Why `kpa` answered in place of the revision's policy.
    pub failure: Option<String>,
}
