//! Divides a process's memory between revisions, compiles and code, so that together they never exceed it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// A share may hold this many times as much as it leaves free. So one share can take three quarters of the budget, the
/// next three quarters of the rest, and there is room for a small one beside several that are greedy.
const HELD_PER_FREE_BYTE: u64 = 3;

/// A request that is refused memory fails and frees what it had, so the amount in use would not show the shortage.
const FULL_AFTER_REFUSAL: Duration = Duration::from_secs(10);

pub struct Budget {
    total: u64,
    last_refusal: Mutex<Option<Instant>>,
    used: AtomicU64,
}

/// What one revision or one compile holds.
pub struct Share {
    budget: Arc<Budget>,
    used: AtomicU64,
}

/// Dropping it frees the bytes.
pub struct Allocation {
    share: Arc<Share>,
    bytes: u64,
}

impl Budget {
    pub fn new(total: u64) -> Arc<Self> {
        Arc::new(Self { total, last_refusal: Mutex::default(), used: AtomicU64::new(0) })
    }

    pub fn share(self: &Arc<Self>) -> Arc<Share> {
        Arc::new(Share { budget: self.clone(), used: AtomicU64::new(0) })
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// The most that a share can hold, which is when no other holds anything.
    pub fn max_share(&self) -> u64 {
        self.total / (HELD_PER_FREE_BYTE + 1) * HELD_PER_FREE_BYTE
    }

    /// As [`Self::used_fraction`], but 1 for a while after a refusal.
    pub fn pressure(&self) -> f32 {
        let has_refused = self.last_refusal.lock().is_some_and(|time| time.elapsed() < FULL_AFTER_REFUSAL);
        if has_refused { 1.0 } else { self.used_fraction() }
    }

    pub fn used_fraction(&self) -> f32 {
        self.used.load(Relaxed) as f32 / self.total.max(1) as f32
    }
}

impl Share {
    pub fn allocation(self: &Arc<Self>) -> Allocation {
        Allocation { share: self.clone(), bytes: 0 }
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }
}

impl Allocation {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    #[must_use]
    pub fn grow(&mut self, more: u64) -> bool {
        let (share, budget) = (&self.share, &self.share.budget);
        let held = share.used().saturating_add(more);
        let fits = |used: u64| {
            let free = budget.total.checked_sub(used.checked_add(more)?)?;
            (held <= free.saturating_mul(HELD_PER_FREE_BYTE)).then_some(used + more)
        };
        let is_granted = budget.used.fetch_update(Relaxed, Relaxed, fits).is_ok();
        if is_granted {
            share.used.fetch_add(more, Relaxed);
            self.bytes += more;
        } else {
            *budget.last_refusal.lock() = Some(Instant::now());
        }
        is_granted
    }

    /// Never shrinks it.
    #[must_use]
    pub fn grow_to(&mut self, bytes: u64) -> bool {
        bytes <= self.bytes || self.grow(bytes - self.bytes)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.share.used.fetch_sub(self.bytes, Relaxed);
        self.share.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_greedy_share_leaves_room_for_the_next() {
        let budget = Budget::new(6400);
        let greedy = [(); 3].map(|()| {
            let mut allocation = budget.share().allocation();
            while allocation.grow(1) {}
            allocation
        });
        assert_eq!(greedy.each_ref().map(Allocation::bytes), [budget.max_share(), 1200, 300]);
        assert!(!budget.share().allocation().grow(u64::MAX));
        drop(greedy);
        assert_eq!(budget.used_fraction(), 0.0);
    }

    #[tokio::test(start_paused = true)]
    async fn refusal_shows_as_pressure_after_the_memory_is_free_again() {
        let budget = Budget::new(100);
        assert!(!budget.share().allocation().grow(80));
        assert_eq!((budget.used_fraction(), budget.pressure()), (0.0, 1.0));
        tokio::time::sleep(FULL_AFTER_REFUSAL).await;
        assert_eq!(budget.pressure(), 0.0);
    }
}
