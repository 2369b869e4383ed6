//! Detects the end of a peak of connections, uploads or downloads, and returns its memory to the system.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use tokio::{task::spawn_blocking, time::sleep};

/// Less than this is not worth a walk through the heap.
const MIN_DROP_BYTES: usize = 8 << 20;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Global, because the process has one heap.
static HEAP_USAGE: HeapUsage = HeapUsage::new();

/// Counts about this many bytes as in use, until dropped.
pub struct MemoryEstimate(usize);

impl MemoryEstimate {
    pub fn new(bytes: usize) -> Self {
        HEAP_USAGE.add(bytes);
        Self(bytes)
    }
}

impl Drop for MemoryEstimate {
    fn drop(&mut self) {
        HEAP_USAGE.now.fetch_sub(self.0, Relaxed);
    }
}

pub async fn trim_after_peaks() {
    loop {
        sleep(CHECK_INTERVAL).await;
        if HEAP_USAGE.has_dropped() {
            spawn_blocking(ebb_heap::trim).await.ok();
        }
    }
}

struct HeapUsage {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl HeapUsage {
    const fn new() -> Self {
        Self { now: AtomicUsize::new(0), peak: AtomicUsize::new(0) }
    }

    fn add(&self, bytes: usize) {
        self.peak.fetch_max(self.now.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }

    /// True once each time that half of the peak has gone.
    fn has_dropped(&self) -> bool {
        let now = self.now.load(Relaxed);
        let is_over = |peak: usize| peak.saturating_sub(now) >= MIN_DROP_BYTES.max(now);
        self.peak.fetch_update(Relaxed, Relaxed, |peak| is_over(peak).then_some(now)).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peak_is_over_once_for_each_half_and_a_small_one_is_none() {
        let usage = HeapUsage::new();
        let after_falling_to = |mebibytes: usize| {
            usage.now.store(mebibytes << 20, Relaxed);
            usage.has_dropped()
        };
        usage.add(MIN_DROP_BYTES - 1);
        assert!(!after_falling_to(0));
        usage.add(200 << 20);
        assert_eq!([101, 100, 100, 1, 0].map(after_falling_to), [false, true, false, true, false]);
    }
}
