//! Admits a bounded number of calls at once, and ticks while any of them runs.

use std::{io, sync::Arc, thread, time::Duration};

use parking_lot::{Condvar, Mutex};

/// How many calls run at once.
pub const SLOTS: u32 = 16;

/// How often a running plugin is interrupted to check its deadline.
const TICK: Duration = Duration::from_millis(5);

/// Owns the ticking thread, which ends when this is dropped.
pub struct Slots(Arc<Shared>);

/// The right to run one call, until dropped.
pub struct Slot<'a>(&'a Shared);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    freed: Condvar,
    wake_ticker: Condvar,
}

#[derive(Default)]
struct State {
    taken: u32,
    closed: bool,
}

impl Slots {
    pub fn start(tick: impl Fn() + Send + 'static) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let slots = Self(shared.clone());
        thread::Builder::new().name("sandbox-ticker".into()).spawn(move || {
            while shared.wait_for_a_call() {
                thread::sleep(TICK);
                tick();
            }
        })?;
        Ok(slots)
    }

    /// Waits for a free slot.
    pub fn take(&self) -> Slot<'_> {
        let mut state = self.0.state.lock();
        self.0.freed.wait_while(&mut state, |state| state.taken == SLOTS);
        state.taken += 1;
        self.0.wake_ticker.notify_one();
        Slot(&self.0)
    }
}

impl Shared {
    /// Returns false once no call can come.
    fn wait_for_a_call(&self) -> bool {
        let mut state = self.state.lock();
        // The thread ticks once even if the call is already over, so that a series of short calls wakes it only once.
        if state.taken == 0 && !state.closed {
            self.wake_ticker.wait(&mut state);
        }
        !state.closed
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.wake_ticker.notify_one();
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.state.lock().taken -= 1;
        self.0.freed.notify_one();
    }
}
