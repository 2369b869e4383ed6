//! Admits a bounded number of calls at once, and ticks while any of them runs.

use parking_lot::{Condvar, Mutex};

use crate::ticker::{TickGuard, Ticker};

/// How many calls run at once.
pub const SLOTS: u32 = 16;

pub struct Slots {
    taken: Mutex<u32>,
    freed: Condvar,
    ticker: Ticker,
}

/// The right to run one call, until dropped.
pub struct Slot<'a> {
    slots: &'a Slots,
    _ticking: TickGuard<'a>,
}

impl Slots {
    pub fn new(ticker: Ticker) -> Self {
        Self { taken: Mutex::new(0), freed: Condvar::new(), ticker }
    }

    /// Waits for a free slot.
    pub fn take(&self) -> Slot<'_> {
        let mut taken = self.taken.lock();
        self.freed.wait_while(&mut taken, |taken| *taken == SLOTS);
        *taken += 1;
        Slot { slots: self, _ticking: self.ticker.keep_ticking() }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        *self.slots.taken.lock() -= 1;
        self.slots.freed.notify_one();
    }
}
