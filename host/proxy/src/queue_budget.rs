//! Bounds the number of queued requests, and the bytes that they hold.

use std::{
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::memory::MemoryEstimate;

/// The most requests that wait for one revision, in one proxy.
pub const MAX_QUEUED_REQUESTS: usize = 10_000;

/// For all of a proxy's queues. A revision may hold no more than it leaves free, and so at most half. That way full
/// queues always leave room for another revision's wake-up.
pub const MAX_QUEUED_BYTES: usize = 256 << 20;

/// About how much memory a queued request takes besides its head and its body.
pub const REQUEST_OVERHEAD_BYTES: usize = 4 << 10;

/// The bytes in one queue, or in all.
#[derive(Clone, Default)]
pub struct QueuedBytes(Arc<AtomicUsize>);

pub struct OverBudget;

/// One request's part of the budget, until dropped.
pub struct Reservation {
    revision: QueuedBytes,
    proxy: QueuedBytes,
    bytes: usize,
    memory: MemoryEstimate,
}

impl Reservation {
    pub fn new(revision: &QueuedBytes, proxy: &QueuedBytes) -> Self {
        Self { revision: revision.clone(), proxy: proxy.clone(), bytes: 0, memory: MemoryEstimate::new(0) }
    }

    pub fn grow_to(&mut self, bytes: usize) -> Result<(), OverBudget> {
        let Some(more @ 1..) = bytes.checked_sub(self.bytes) else { return Ok(()) };
        (self.bytes, self.memory) = (bytes, MemoryEstimate::new(bytes));
        let [revision, proxy] = [&self.revision, &self.proxy].map(|count| count.0.fetch_add(more, Relaxed) + more);
        if revision + proxy <= MAX_QUEUED_BYTES { Ok(()) } else { Err(OverBudget) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.revision.0.fetch_sub(self.bytes, Relaxed);
        self.proxy.0.fetch_sub(self.bytes, Relaxed);
    }
}

/// Bounds the bytes that one address may hold while it is unknown or refused. Addresses fall into shares by a hash.
pub struct SenderShares([Semaphore; 256], RandomState);

const SENDER_SHARE_BYTES: usize = MAX_QUEUED_BYTES / 16;

impl Default for SenderShares {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Semaphore::new(SENDER_SHARE_BYTES)), RandomState::new())
    }
}

impl SenderShares {
    pub fn take(&self, sender: IpAddr, bytes: usize) -> Option<SemaphorePermit<'_>> {
        self.0[self.1.hash_one(sender) as usize % self.0.len()].try_acquire_many(bytes.try_into().ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sender_that_has_used_its_share_leaves_others_theirs() {
        let (shares, address) = (SenderShares::default(), |last| IpAddr::from([10, 0, 0, last]));
        let held = shares.take(address(0), SENDER_SHARE_BYTES).unwrap();
        assert!(shares.take(address(0), 1).is_none());
        assert!((1..20).any(|last| shares.take(address(last), 1).is_some()));
        drop(held);
        assert!(shares.take(address(0), 1).is_some());
    }

    #[test]
    fn each_full_queue_leaves_half_of_the_rest_to_others() {
        let proxy = QueuedBytes::default();
        let fill = || {
            let revision = QueuedBytes::default();
            let reservations = std::iter::repeat_with(|| Reservation::new(&revision, &proxy));
            Vec::from_iter(
                reservations.map_while(|mut reservation| reservation.grow_to(1 << 20).is_ok().then_some(reservation)),
            )
        };
        assert_eq!([fill(), fill(), fill()].map(|queue| queue.len()), [128, 64, 32]);
        assert_eq!(fill().len(), 128, "what was reserved has come back");
    }
}
