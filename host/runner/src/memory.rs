//! One limit on the memory of all the requests of one instance of a revision.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tokio::sync::Notify;
use wasmtime::ResourceLimiter;

use crate::budget::{Allocation, Share};

/// What a request takes besides its component's memory: a stack, a store and buffers.
const REQUEST_BYTES: u64 = 256 << 10;

/// A request with one memory takes about seven mappings, and Linux allows a process 65,530.
const MAX_MEMORIES: u64 = 6000;

pub struct MemoryPool {
    limit: u64,
    used: AtomicU64,
    /// Of the revision, with all its instances.
    share: Arc<Share>,
    /// Notified whenever a request that had started ends.
    pub freed: Notify,
}

/// The memory that one request holds. Dropping it frees the memory.
pub struct Reservation {
    pool: Arc<MemoryPool>,
    /// What counts against the instance's limit.
    bytes: u64,
    host_bytes: u64,
    memories: u64,
    /// All its bytes, and the request's overhead.
    allocation: Allocation,
    pub has_started: bool,
    /// Whether the request was refused memory that other requests held.
    pub was_blocked_by_others: bool,
}

impl MemoryPool {
    pub fn new(limit: u64, share: Arc<Share>) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), share, freed: Notify::new() })
    }

    pub fn reservation(self: &Arc<Self>) -> Reservation {
        let allocation = self.share.allocation();
        Reservation {
            pool: self.clone(),
            bytes: 0,
            host_bytes: 0,
            memories: 0,
            allocation,
            has_started: false,
            was_blocked_by_others: false,
        }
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
            wasmtime::bail!(
                "out of memory: the instance's limit is {} MiB; raise resources.limits.memory",
                limit >> 20
            );
        }
        self.allocate(self.bytes + more).inspect_err(|_| {
            self.pool.used.fetch_sub(more, Relaxed);
        })?;
        self.bytes += more;
        Ok(true)
    }

    /// Counts host memory against the runner's budget, but not against the instance's limit.
    pub fn set_host_bytes(&mut self, bytes: usize) -> wasmtime::Result<()> {
        self.host_bytes = bytes as u64;
        self.allocate(self.bytes)
    }

    fn allocate(&mut self, component_bytes: u64) -> wasmtime::Result<()> {
        let budget = self.pool.share.budget();
        // In a large budget, the overhead is what limits the number of memories.
        let overhead =
            (REQUEST_BYTES + self.host_bytes).max((budget.total() / MAX_MEMORIES).saturating_mul(self.memories));
        let needed = component_bytes.saturating_add(overhead);
        if !self.allocation.grow_to(needed) {
            self.was_blocked_by_others = needed <= budget.max_share();
            wasmtime::bail!(
                "out of memory: the revision holds {} MiB, and its runner can spare no more of the {} MiB that it has \
                 for all revisions; give the runner more memory, or set ebb.dev/isolation to pod",
                self.pool.share.used() >> 20,
                budget.total() >> 20,
            );
        }
        Ok(())
    }
}

/// wasmtime also calls `memory_growing` for the heap of garbage-collected objects.
impl ResourceLimiter for Reservation {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.memories += u64::from(current == 0);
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
