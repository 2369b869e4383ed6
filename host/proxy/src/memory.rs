//! Notices that a peak of connections, uploads or downloads is over, and gives its memory back to the system.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use tokio::{task::spawn_blocking, time::sleep};

/// Less than this is not worth a walk through the heap.
const SMALLEST_DROP: usize = 8 << 20;

const PERIOD: Duration = Duration::from_secs(5);

/// There is one heap, so there is one of these.
static ESTIMATE: Estimate = Estimate::new();

/// About this many bytes are in use until it is dropped.
pub struct InUse(usize);

impl InUse {
    pub fn new(bytes: usize) -> Self {
        ESTIMATE.add(bytes);
        Self(bytes)
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        ESTIMATE.now.fetch_sub(self.0, Relaxed);
    }
}

pub async fn trim_after_peaks() -> Infallible {
    loop {
        sleep(PERIOD).await;
        if ESTIMATE.has_dropped() {
            spawn_blocking(ebb_heap::shed).await.ok();
        }
    }
}

struct Estimate {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl Estimate {
    const fn new() -> Self {
        Self { now: AtomicUsize::new(0), peak: AtomicUsize::new(0) }
    }

    fn add(&self, bytes: usize) {
        self.peak.fetch_max(self.now.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }

    /// True once each time that half of the peak has gone.
    fn has_dropped(&self) -> bool {
        let now = self.now.load(Relaxed);
        let is_over = |peak: usize| peak.saturating_sub(now) >= SMALLEST_DROP.max(now);
        self.peak.fetch_update(Relaxed, Relaxed, |peak| is_over(peak).then_some(now)).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peak_is_over_once_for_each_half_and_a_small_one_is_none() {
        let estimate = Estimate::new();
        let after_falling_to = |mebibytes: usize| {
            estimate.now.store(mebibytes << 20, Relaxed);
            estimate.has_dropped()
        };
        estimate.add(SMALLEST_DROP - 1);
        assert!(!after_falling_to(0));
        estimate.add(200 << 20);
        assert_eq!([101, 100, 100, 1, 0].map(after_falling_to), [false, true, false, true, false]);
    }
}
