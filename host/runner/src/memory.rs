//! One limit on the memory of all of a pod's instances.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tokio::sync::Notify;
use wasmtime::ResourceLimiter;

pub struct Pool {
    limit: u64,
    used: AtomicU64,
    /// Told whenever an instance that had started ends.
    pub freed: Notify,
}

/// What one instance has taken, until dropped.
pub struct Share {
    pool: Arc<Pool>,
    taken: u64,
    pub has_started: bool,
    /// Whether it was refused memory that other instances held.
    pub was_crowded_out: bool,
}

impl Pool {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), freed: Notify::new() })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { pool: self.clone(), taken: 0, has_started: false, was_crowded_out: false }
    }
}

impl Share {
    /// Traps at the limit, where a mere refusal would surface as whatever the component's allocator does next.
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let (more, limit) = (desired.saturating_sub(current).saturating_mul(unit) as u64, self.pool.limit);
        let within = |used: u64| used.checked_add(more).filter(|total| *total <= limit);
        if self.pool.used.fetch_update(Relaxed, Relaxed, within).is_err() {
            self.was_crowded_out = within(self.taken).is_some();
            wasmtime::bail!("out of memory: the pod's limit is {} MiB; raise resources.limits.memory", limit >> 20);
        }
        self.taken += more;
        Ok(true)
    }
}

impl ResourceLimiter for Share {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.pool.used.fetch_sub(self.taken, Relaxed);
        if self.has_started {
            self.pool.freed.notify_one();
        }
    }
}
