//! One component's compiled code, and how much of it is in memory.
//!
//! Code starts on disk. A request has it *loaded*, which maps its file. After [`BUSY_REQUESTS`] it is also *pooled*,
//! which loads it a second time, for the slot pool. A sweep that finds no request since the last undoes both.

use std::{mem, ops::Deref, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit},
    time::Instant,
};

use crate::{
    code_store::{Entry, Key},
    handler::Handler,
    load_error::LoadError,
    slot_pool::{MAX_SLOTS_PER_COMPONENT, SlotPool},
};

pub const BUSY_REQUESTS: u32 = 32;

/// All revisions with the same bytes share it. Its file is not pruned while it exists.
pub struct Code {
    pub key: Key,
    pub entry: Mutex<Option<Entry>>,
    /// Held while the code is loaded or repaired. It has the last failure.
    pub loading: Arc<tokio::sync::Mutex<Option<(Instant, LoadError)>>>,
    state: Mutex<State>,
    dropped: Arc<Notify>,
}

#[derive(Default)]
struct State {
    loaded: Option<Arc<Handler>>,
    pooled: Option<(Arc<Handler>, Arc<SlotPool>)>,
    /// Since the last sweep that found none.
    requests: u32,
    was_used: bool,
    /// Whether its file has been read since the kernel was last told that it is idle.
    was_read: bool,
    /// How many revisions want the code to stay loaded.
    keepers: i32,
}

/// The handler for one request. Keep it until the request's store is dropped.
pub struct Lease {
    handler: Arc<Handler>,
    /// With its pool, so that no second pool is made while a long request keeps the address space of the first.
    _slot: Option<(OwnedSemaphorePermit, Arc<SlotPool>)>,
    /// True for the one request after which the code should be pooled.
    pub has_become_busy: bool,
    pub is_first_since_sweep: bool,
}

impl Deref for Lease {
    type Target = Handler;

    fn deref(&self) -> &Handler {
        &self.handler
    }
}

impl Code {
    pub fn new(key: Key, dropped: Arc<Notify>) -> Self {
        Self { key, entry: Mutex::default(), loading: Arc::default(), state: Mutex::default(), dropped }
    }

    /// `None` if the code is not loaded.
    pub fn lease(&self, may_use_pool: bool) -> Option<Lease> {
        let mut state = self.state.lock();
        let pooled = state
            .pooled
            .as_ref()
            .filter(|(handler, _)| may_use_pool && Arc::strong_count(handler) <= MAX_SLOTS_PER_COMPONENT);
        let (handler, _slot) =
            match pooled.and_then(|(handler, pool)| Some((handler, (pool.take_slot()?, pool.clone())))) {
                Some((handler, slot)) => (handler.clone(), Some(slot)),
                None => (state.loaded.clone()?, None),
            };
        state.requests = state.requests.saturating_add(1);
        let is_first_since_sweep = !mem::replace(&mut state.was_used, true);
        Some(Lease { handler, _slot, has_become_busy: state.requests == BUSY_REQUESTS, is_first_since_sweep })
    }

    pub fn is_loaded(&self) -> bool {
        self.state.lock().loaded.is_some()
    }

    #[cfg(test)]
    pub fn is_pooled(&self) -> bool {
        self.state.lock().pooled.is_some()
    }

    pub fn set_loaded(&self, handler: Handler) {
        let mut state = self.state.lock();
        (state.loaded, state.was_used, state.was_read) = (Some(handler.into()), true, true);
    }

    pub fn set_read(&self) {
        self.state.lock().was_read = true;
    }

    /// True once after each use of the file, when the code is no longer loaded.
    pub fn take_idle_file(&self) -> bool {
        let mut state = self.state.lock();
        state.loaded.is_none() && mem::take(&mut state.was_read)
    }

    pub fn set_pooled(&self, handler: Handler, pool: Arc<SlotPool>) {
        self.state.lock().pooled = Some((handler.into(), pool));
    }

    pub fn count_keeper(&self, is_added: bool) {
        self.state.lock().keepers += if is_added { 1 } else { -1 };
    }

    /// Requests that still run keep their handler.
    pub fn sweep(&self) -> Swept {
        let mut state = self.state.lock();
        if mem::take(&mut state.was_used) {
            return Swept::InUse;
        }
        state.requests = 0;
        let unloaded = (state.pooled.take(), if state.keepers == 0 { state.loaded.take() } else { None });
        // Unmapping takes a while, and a request may be waiting for the lock.
        drop(state);
        if matches!(unloaded, (None, None)) { Swept::Unchanged } else { Swept::Unloaded }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Swept {
    InUse,
    Unloaded,
    Unchanged,
}

impl Drop for Code {
    fn drop(&mut self) {
        self.dropped.notify_one();
    }
}
