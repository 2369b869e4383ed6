//! When a helper or a proxy opens its link again.

use std::{convert::Infallible, time::Duration};

use ebb_net::Backoff;
use tokio::time::Instant;

pub struct Reconnect {
    backoff: Backoff,
    max_delay: Duration,
    /// A link that lasts this long resets the backoff.
    stable_after: Duration,
}

impl Reconnect {
    pub const fn new(first_delay: Duration, max_delay: Duration, stable_after: Duration) -> Self {
        Self { backoff: Backoff::new(first_delay, max_delay), max_delay, stable_after }
    }

    /// Runs `link` until it fails, and returns how long to wait before the next attempt.
    ///
    /// A controller's restart is not worth a warning, so `warn` is called once for each outage, when the delay is about
    /// to reach its maximum.
    pub async fn attempt<E>(
        &mut self,
        link: impl Future<Output = Result<Infallible, E>>,
        warn: impl FnOnce(E),
    ) -> Duration {
        let started = Instant::now();
        let Err(error) = link.await;
        if started.elapsed() > self.stable_after {
            self.backoff.reset();
        }
        let delay = self.backoff.next_delay();
        if delay < self.max_delay && delay * 2 >= self.max_delay {
            warn(error);
        }
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn warns_once_for_each_outage_and_starts_over_after_a_stable_link() {
        let seconds = Duration::from_secs;
        let (mut reconnect, mut outcomes) = (Reconnect::new(seconds(1), seconds(4), seconds(10)), Vec::new());
        for lifetime in [0, 0, 0, 0, 11, 0] {
            let link = async {
                tokio::time::sleep(seconds(lifetime)).await;
                Err(())
            };
            let mut has_warned = false;
            let delay = reconnect.attempt(link, |()| has_warned = true).await;
            outcomes.push((delay.as_secs(), has_warned));
        }
        assert_eq!(outcomes, [(1, false), (2, true), (4, false), (4, false), (1, false), (2, true)]);
    }
}
