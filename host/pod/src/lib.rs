//! The part of the helper that `ebb up` uses too.

pub mod probe;
pub mod schedule;
