//! The time of day. Tests replace it with one that follows the runtime's paused clock.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// Zero if `start` is in the future, as after a step of the clock or when another machine set it.
pub fn elapsed(start: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(start).try_into().unwrap_or_default()
}
