//! Learns how long an app keeps an idle HTTP/1 connection.
//!
//! A POST that meets a closing connection is lost, since nobody can tell whether the app began it. So a POST reuses
//! only a connection that has been idle for a small part of the time that other connections were seen to survive.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

/// Some apps close each connection just after its response, without `Connection: close`. An app whose connection stays
/// open this long supports keep-alive.
pub const MIN_KEEP_ALIVE: Duration = Duration::from_millis(50);

/// Half of one second, which is the shortest keep-alive that most servers can be set to.
pub const MAX_SAFE_IDLE: Duration = Duration::from_millis(500);

/// Servers look at their idle connections only now and then, so one may survive well past the app's timeout.
const SAFETY_FACTOR: u32 = 4;

#[derive(Default)]
pub struct KeepAlive {
    /// The longest idle time that a connection has survived, since one was last closed sooner.
    survived_ms: AtomicU32,
}

impl KeepAlive {
    /// For a server that is known to close no idle connection.
    pub fn unlimited() -> Self {
        Self { survived_ms: u32::MAX.into() }
    }

    pub fn record_open(&self, idle: Duration) {
        if idle > self.survived() {
            self.survived_ms.fetch_max(idle.as_millis() as u32, Relaxed);
        }
    }

    pub fn record_closed(&self, idle: Duration) {
        self.survived_ms.fetch_min(idle.as_millis() as u32, Relaxed);
    }

    /// Whether the app is known to keep connections at all.
    pub fn is_supported(&self) -> bool {
        self.survived() >= MIN_KEEP_ALIVE
    }

    pub fn is_safe(&self, idle: Duration) -> bool {
        self.is_supported() && idle < MAX_SAFE_IDLE.min(self.survived() / SAFETY_FACTOR)
    }

    fn survived(&self) -> Duration {
        Duration::from_millis(self.survived_ms.load(Relaxed).into())
    }
}
