//! Counts a revision's failures, and all of its responses while a controller asks for them.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use ebb_responses::Responses;
use parking_lot::Mutex;

#[derive(Default)]
pub struct ResponseMeter {
    /// Spares a request the lock while nothing is measured.
    is_on: AtomicBool,
    unreported: Mutex<Option<Box<Responses>>>,
    /// Since the last report of load.
    failures: AtomicU32,
}

impl ResponseMeter {
    pub fn set_on(&self, is_on: bool) {
        let mut unreported = self.unreported.lock();
        self.is_on.store(is_on, Relaxed);
        unreported.take_if(|_| !is_on);
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// The first arguments are those of [`Responses::record`].
    pub fn record(&self, queue: Duration, app: Option<Duration>, status: Option<u16>, is_starved: bool) {
        let mut unreported = self.unreported.lock();
        if self.is_on() {
            let responses = unreported.get_or_insert_default();
            responses.record(queue, app, status);
            responses.starved += u32::from(is_starved);
        }
    }

    pub fn count_failure(&self) {
        self.failures.fetch_add(1, Relaxed);
    }

    /// For a failure that the response's status does not show.
    pub fn record_other_failure(&self) {
        let mut unreported = self.unreported.lock();
        self.count_failure();
        if self.is_on() {
            unreported.get_or_insert_default().other_failures += 1;
        }
    }

    pub fn take_failures(&self) -> u32 {
        self.failures.swap(0, Relaxed)
    }

    /// The responses since the last call, if there were any.
    pub fn take(&self) -> Option<Responses> {
        self.unreported.lock().take().map(|responses| *responses)
    }
}
