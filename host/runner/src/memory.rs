//! One limit on the memory of all of a pod's instances.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tokio::sync::Notify;
use wasmtime::ResourceLimiter;

pub struct MemoryPool {
    limit: u64,
    used: AtomicU64,
    /// Notified whenever an instance that had started ends.
    pub freed: Notify,
}

/// The memory that one instance holds. Dropping it frees the memory.
pub struct Reservation {
    pool: Arc<MemoryPool>,
    bytes: u64,
    pub has_started: bool,
    /// Whether the instance was refused memory that other instances held.
    pub was_blocked_by_others: bool,
}

impl MemoryPool {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), freed: Notify::new() })
    }

    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0, has_started: false, was_blocked_by_others: false }
    }
}

impl Reservation {
    /// Traps at the limit, with an error that names it. After a mere refusal the component would fail obscurely.
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let (more, limit) = (desired.saturating_sub(current).saturating_mul(unit) as u64, self.pool.limit);
        let within = |used: u64| used.checked_add(more).filter(|total| *total <= limit);
        if self.pool.used.fetch_update(Relaxed, Relaxed, within).is_err() {
            self.was_blocked_by_others = within(self.bytes).is_some();
            wasmtime::bail!("out of memory: the pod's limit is {} MiB; raise resources.limits.memory", limit >> 20);
        }
        self.bytes += more;
        Ok(true)
    }
}

impl ResourceLimiter for Reservation {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.used.fetch_sub(self.bytes, Relaxed);
        if self.has_started {
            self.pool.freed.notify_one();
        }
    }
}
