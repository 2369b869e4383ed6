//! The part of the helper that `ebb up` uses too: running probes, turning their results into readiness, and standby.

pub mod probe;
pub mod readiness;
mod schedule;
pub mod standby;
