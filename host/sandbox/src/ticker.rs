//! Advances an engine's epoch, which interrupts the code that it runs.

use std::{io, sync::Arc, thread, time::Duration};

use parking_lot::{Condvar, Mutex};

/// Ticks only while a [`TickGuard`] exists, so that an idle process sleeps. Its thread ends when it is dropped.
pub struct Ticker(Arc<Shared>);

pub struct TickGuard<'a>(&'a Shared);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    guards: usize,
    is_closed: bool,
}

impl Ticker {
    pub fn start(period: Duration, tick: impl Fn() + Send + 'static) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let ticker = Self(shared.clone());
        thread::Builder::new().name("epoch-ticker".into()).spawn(move || {
            while shared.wait_for_a_guard() {
                thread::sleep(period);
                tick();
            }
        })?;
        Ok(ticker)
    }

    pub fn keep_ticking(&self) -> TickGuard<'_> {
        self.0.state.lock().guards += 1;
        self.0.changed.notify_one();
        TickGuard(&self.0)
    }
}

impl Shared {
    /// Returns false once no guard can come.
    fn wait_for_a_guard(&self) -> bool {
        let mut state = self.state.lock();
        // The thread ticks once even if the guard is already gone, so that a series of short calls wakes it only once.
        if state.guards == 0 && !state.is_closed {
            self.changed.wait(&mut state);
        }
        !state.is_closed
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.changed.notify_one();
    }
}

impl Drop for TickGuard<'_> {
    fn drop(&mut self) {
        self.0.state.lock().guards -= 1;
    }
}
