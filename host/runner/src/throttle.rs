//! Enforces `resources.limits.cpu` for one instance of a revision.

use std::time::Duration;

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

/// An idle instance saves up its allowance for this long, which is the period that the kernel uses for a container.
const BURST: Duration = Duration::from_millis(100);

pub struct Throttle {
    millis: u32,
    /// One for each core that the instance may use. Requests wait for these in order.
    cores: Semaphore,
    /// When the allowance will cover all the time that has been used.
    paid_at: Mutex<Option<Instant>>,
}

impl Throttle {
    /// `millis` is in thousandths of a core.
    pub fn new(millis: u32) -> Self {
        let millis = millis.max(1);
        Self { millis, cores: Semaphore::new(millis.div_ceil(1000) as usize), paid_at: Mutex::default() }
    }

    /// Waits until the instance may run. Keep the result until [`Self::charge`].
    pub async fn wait(&self) -> Option<SemaphorePermit<'_>> {
        let core = self.cores.acquire().await.ok();
        while let Some(paid_at) = self.debt() {
            sleep_until(paid_at).await;
        }
        core
    }

    fn debt(&self) -> Option<Instant> {
        self.paid_at.lock().filter(|paid_at| *paid_at > Instant::now())
    }

    pub fn charge(&self, used: Duration) {
        let (mut paid_at, now) = (self.paid_at.lock(), Instant::now());
        let earliest = now.checked_sub(BURST).unwrap_or(now);
        *paid_at = Some(paid_at.map_or(earliest, |paid_at| paid_at.max(earliest)) + used * 1000 / self.millis);
    }
}

/// Unlike the clock's time, it does not count what other processes take.
pub fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_instance_gets_its_share_of_a_core_and_saves_up_only_a_burst() {
        let throttle = Throttle::new(250);
        for _ in 0..2 {
            let start = Instant::now();
            for _ in 0..100 {
                let _core = throttle.wait().await;
                throttle.charge(Duration::from_millis(5));
            }
            drop(throttle.wait().await);
            assert_eq!(start.elapsed(), Duration::from_secs(2) - BURST);
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
    }
}
