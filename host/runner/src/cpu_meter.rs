//! Counts a revision's processor time, but only while somebody asks for it, since reading that clock is a system call.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// The counting ends when nobody has asked for this long.
const MAX_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct CpuMeter {
    /// Whether there is a period, for those who would rather not lock.
    is_on: AtomicBool,
    period: Mutex<Option<Period>>,
}

struct Period {
    start: Instant,
    used: Duration,
}

impl CpuMeter {
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn charge(&self, used: Duration) {
        if !self.is_on() {
            return;
        }
        let mut period = self.period.lock();
        match &mut *period {
            Some(period) if period.start.elapsed() <= MAX_PERIOD => period.used += used,
            _ => {
                *period = None;
                self.is_on.store(false, Relaxed);
            }
        }
    }

    /// The average number of cores since the last call. `None` if this call starts the counting.
    pub fn take(&self) -> Option<f64> {
        let mut period = self.period.lock();
        self.is_on.store(true, Relaxed);
        let ended = period.replace(Period { start: Instant::now(), used: Duration::ZERO })?;
        let length = ended.start.elapsed();
        (!length.is_zero() && length <= MAX_PERIOD).then(|| ended.used.div_duration_f64(length))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn counts_from_the_first_question_until_a_minute_after_the_last() {
        let (meter, second) = (CpuMeter::default(), Duration::from_secs(1));
        meter.charge(second);
        assert_eq!((meter.is_on(), meter.take(), meter.is_on()), (false, None, true));
        for (used, cores) in [(2, 0.5), (0, 0.0)] {
            meter.charge(used * second);
            sleep(4 * second).await;
            assert_eq!(meter.take(), Some(cores));
        }
        sleep(MAX_PERIOD + second).await;
        meter.charge(second);
        assert_eq!((meter.is_on(), meter.take()), (false, None));
    }
}
