//! Counts the time that a call uses.
//!
//! The count is the thread's processor time: on a busy or throttled host, wall-clock time says little about
//! the plugin.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::Error;

pub struct Deadline {
    limit: Duration,
    /// Read at the first tick, which most calls never see, since reading it is a system call.
    started: Option<Duration>,
    computed: Duration,
    slept: Duration,
}

impl Deadline {
    pub fn new(limit: Duration) -> Self {
        Self { limit, started: None, computed: Duration::ZERO, slept: Duration::ZERO }
    }

    /// Must be called on the thread that runs the plugin.
    pub fn tick(&mut self) -> Result<(), Error> {
        let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        self.computed = now.saturating_sub(*self.started.get_or_insert(now));
        self.check()
    }

    /// Counts a sleep towards the limit, without sleeping.
    pub fn sleep(&mut self, duration: Duration) -> Result<(), Error> {
        self.slept = self.slept.saturating_add(duration);
        self.check()
    }

    pub fn slept(&self) -> Duration {
        self.slept
    }

    fn check(&self) -> Result<(), Error> {
        if self.computed.saturating_add(self.slept) > self.limit {
            return Err(Error::TimedOut { limit: self.limit });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_off_the_processor_is_free() {
        let mut deadline = Deadline::new(Duration::from_millis(100));
        assert_eq!(deadline.tick(), Ok(()));
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(deadline.tick(), Ok(()));
    }

    #[test]
    fn sleeps_add_up() {
        let limit = Duration::from_millis(100);
        let mut deadline = Deadline::new(limit);
        assert_eq!(deadline.sleep(limit), Ok(()));
        assert_eq!(deadline.sleep(Duration::from_nanos(1)), Err(Error::TimedOut { limit }));
        assert_eq!(deadline.sleep(Duration::MAX), Err(Error::TimedOut { limit }));
    }
}
