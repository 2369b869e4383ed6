//! Waiting for a condition by asking again.

use std::{
    thread,
    time::{Duration, Instant},
};

/// How long anything may take: far more than a busy machine needs, since only a failing test waits it out.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Repeats `check` until it succeeds. Its error should say what it saw.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> anyhow::Result<T>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(error) if start.elapsed() > WAIT_TIMEOUT => panic!("gave up waiting until {what}; last saw: {error:#}"),
            // Backs off, because each try may cost a kubectl process.
            Err(_) => thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(1))),
        }
    }
}
