//! Makes revisions take turns on the threads, however many requests each has.
//!
//! A revision runs freely until it has used a [`QUANTUM`]. Then its requests queue, and the first of them lets everything
//! else on its thread run, once for each quantum that was used. This is deficit round robin, with tokio's queue as the
//! round. A revision that has the threads to itself loses almost nothing.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    task::yield_now,
};

pub const QUANTUM: Duration = Duration::from_millis(1);
const QUANTUM_NANOS: u64 = QUANTUM.as_nanos() as u64;

/// A thread that the kernel has kept waiting does not cost its revision more rounds than this.
const MAX_CHARGE: Duration = QUANTUM.saturating_mul(32);

thread_local!(static SLICE_START: Cell<Option<Instant>> = const { Cell::new(None) });

/// One revision's.
pub struct Turns {
    used_nanos: AtomicU64,
    /// One for each thread.
    queue: Semaphore,
}

impl Turns {
    pub fn new(threads: usize) -> Self {
        Self { used_nanos: AtomicU64::new(0), queue: Semaphore::new(threads) }
    }

    /// Keep the result until after [`Self::run_slice`].
    pub async fn wait(&self) -> Option<SemaphorePermit<'_>> {
        if self.used_nanos.load(Relaxed) < QUANTUM_NANOS {
            return None;
        }
        let place = self.queue.acquire().await.ok();
        // Only the debt up to now, or a revision that is busy on another thread would keep this request waiting.
        for _ in 0..self.used_nanos.load(Relaxed) / QUANTUM_NANOS {
            yield_now().await;
            if self.used_nanos.fetch_update(Relaxed, Relaxed, |used| used.checked_sub(QUANTUM_NANOS)).is_err() {
                break;
            }
        }
        place
    }

    /// Runs a request until it waits or [`is_slice_over`], and charges the time.
    pub fn run_slice<T>(&self, slice: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        SLICE_START.set(Some(start));
        let result = slice();
        SLICE_START.set(None);
        self.charge(start.elapsed());
        result
    }

    fn charge(&self, used: Duration) {
        self.used_nanos.fetch_add(used.min(MAX_CHARGE).as_nanos() as u64, Relaxed);
    }
}

/// Whether the request that runs on this thread must yield.
pub fn is_slice_over() -> bool {
    SLICE_START.get().is_none_or(|start| start.elapsed() >= QUANTUM / 2)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn revisions_get_equal_time_whatever_the_number_and_length_of_their_slices() {
        let revisions = [(100, QUANTUM), (1, QUANTUM), (50, 4 * QUANTUM), (20, QUANTUM / 4)];
        let used = Arc::new(Mutex::new([Duration::ZERO; 4]));
        for (index, (requests, slice)) in revisions.into_iter().enumerate() {
            let turns = Arc::new(Turns::new(1));
            for _ in 0..requests {
                let (turns, used) = (turns.clone(), used.clone());
                tokio::spawn(async move {
                    loop {
                        let turn = turns.wait().await;
                        turns.charge(slice);
                        used.lock()[index] += slice;
                        drop(turn);
                        yield_now().await;
                    }
                });
            }
        }
        while used.lock()[0] < 1000 * QUANTUM {
            yield_now().await;
        }
        let used = used.lock().map(|used| used.as_millis());
        assert!(used.iter().all(|millis| (450..1300).contains(millis)), "{used:?}");
    }
}
