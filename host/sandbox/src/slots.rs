//! Admits a bounded number of instances at once, and ticks while any of them runs.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::ticker::{TickGuard, Ticker};

/// How many calls run at once.
pub const SLOTS: u32 = 16;

pub struct Slots {
    taken: Mutex<u32>,
    freed: Condvar,
    ticker: Ticker,
}

/// The right to have one instance, until dropped.
pub struct Slot(Arc<Slots>);

impl Slots {
    pub fn new(ticker: Ticker) -> Self {
        Self { taken: Mutex::new(0), freed: Condvar::new(), ticker }
    }

    /// Waits for a free slot.
    pub fn take(self: &Arc<Self>) -> Slot {
        let mut taken = self.taken.lock();
        self.freed.wait_while(&mut taken, |taken| *taken == SLOTS);
        *taken += 1;
        Slot(self.clone())
    }

    pub fn keep_ticking(&self) -> TickGuard<'_> {
        self.ticker.keep_ticking()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *self.0.taken.lock() -= 1;
        self.0.freed.notify_one();
    }
}
