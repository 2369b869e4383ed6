//! The part of the helper that `ebb up` uses too: running probes, and turning their results into readiness.

pub mod probe;
pub mod readiness;
mod schedule;
