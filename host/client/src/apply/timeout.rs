//! How long `ebb apply` waits. A build has its own timeout, so by default its time does not count.

use std::time::Duration;

use anyhow::bail;
use tokio::{sync::watch, time::timeout};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct WaitTimeout {
    /// A limit that the user has set holds whatever happens.
    requested: Option<Duration>,
    /// How many builds run.
    pauses: watch::Sender<usize>,
}

/// Suspends the timeout until it is dropped, and the timeout then starts from zero.
pub struct Pause<'a>(&'a WaitTimeout);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.pauses.send_modify(|count| *count -= 1);
    }
}

impl WaitTimeout {
    pub fn new(requested: Option<Duration>) -> Self {
        Self { requested, pauses: watch::Sender::new(0) }
    }

    pub fn pause(&self) -> Pause<'_> {
        self.pauses.send_modify(|count| *count += 1);
        Pause(self)
    }

    pub async fn limit<T>(&self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        let (time, mut pauses) = (self.requested.unwrap_or(DEFAULT_TIMEOUT), self.pauses.subscribe());
        let is_paused = |count: &usize| *count > 0 && self.requested.is_none();
        let expiry = async {
            while timeout(time, pauses.wait_for(is_paused)).await.is_ok() {
                drop(pauses.wait_for(|count| *count == 0).await);
            }
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = expiry => bail!("not ready after {time:?}; ebb goes on trying, and `ebb status` says how"),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_build_counts_only_against_a_limit_that_was_asked_for() {
        for (requested, deploying, is_in_time) in [(None, 599, true), (None, 601, false), (Some(600), 0, false)] {
            let wait_timeout = WaitTimeout::new(requested.map(Duration::from_secs));
            let work = async {
                let pause = wait_timeout.pause();
                sleep(Duration::from_secs(3000)).await;
                drop(pause);
                sleep(Duration::from_secs(deploying)).await;
            };
            assert_eq!(wait_timeout.limit(work).await.is_ok(), is_in_time, "{requested:?} {deploying}");
        }
    }
}
