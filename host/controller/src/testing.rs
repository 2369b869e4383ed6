//! Table tests for the reconcilers, on an in-memory API and a paused clock.
//!
//! A [`Row`] gives objects and a time, and says what must be written. [`check`] runs one reconciler on each row, and
//! [`check_loop`] runs the whole reconcile loop. Values are YAML, and a place in an object is written
//! `KIND NAME [PATH]`, as in `Revision app-00001 metadata.labels`. Everything is in the namespace `team`.

mod fake_runner;
mod fixture;
mod matching;
mod objects;
mod row;
mod runner;

pub use self::{
    fixture::{Fixture, plugins},
    objects::*,
    row::{Row, row},
    runner::{check, check_loop},
};
