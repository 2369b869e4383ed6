//! An in-memory Kubernetes API for table tests: objects go in, the code under test runs, and its writes come out.
//!
//! It serves any kind, and runs no controller, no admission and no garbage collection. Use it on a paused clock
//! (`#[tokio::test(start_paused = true)]`), where [`settle`] waits exactly until every task is idle.

mod components;
mod fake_api;
mod registry;
mod request;
mod selector;
mod store;

use std::time::Duration;

pub use components::{code_cache, component};
pub use fake_api::{FakeApi, Write};
use jiff::Timestamp;
pub use registry::{FakeRegistry, Signer};

/// The `creationTimestamp` of an object that states none.
pub const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// This many seconds after [`START`].
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(START.as_second() + seconds, 0)
}

/// Lets the watches deliver what has been written. A paused clock moves only when no task can run.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}
