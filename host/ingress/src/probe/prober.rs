//! Repeats a KIngress's probes in the background, until each has passed once.

use std::{sync::Arc, time::Duration};

use ebb_net::Backoff;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::request::Probe;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(1));

/// A delay adds directly to the time until Ready, so it doubles only after this many rounds.
const ROUNDS_PER_DELAY: u32 = 2;

/// A gateway takes a moment to follow a change, so the failures of the first rounds stay out of the status.
const UNREPORTED_ROUNDS: u32 = 6;

/// Of all KIngresses together.
static CONCURRENT_PROBES: Semaphore = Semaphore::const_new(64);

#[derive(Clone, PartialEq)]
pub enum ProbeState {
    Pending,
    /// With what the first failing probe saw.
    Failing(String),
    Passed,
}

/// Stops probing when it is dropped.
pub struct Prober {
    pub(super) probes: Vec<Probe>,
    state: Arc<Mutex<ProbeState>>,
    _task: AbortOnDropHandle<()>,
}

impl Prober {
    pub(super) fn start(probes: Vec<Probe>, on_change: impl Fn() + Send + 'static) -> Arc<Self> {
        let state = Arc::new(Mutex::new(ProbeState::Pending));
        let task = tokio::spawn(probe_until_passed(probes.clone(), state.clone(), on_change));
        Arc::new(Self { probes, state, _task: AbortOnDropHandle::new(task) })
    }

    pub(super) fn state(&self) -> ProbeState {
        self.state.lock().clone()
    }
}

async fn probe_until_passed(mut remaining: Vec<Probe>, state: Arc<Mutex<ProbeState>>, on_change: impl Fn()) {
    for round in 0.. {
        let failures = join_all(remaining.into_iter().map(async |probe| {
            let _permit = CONCURRENT_PROBES.acquire().await;
            probe.send().await.err().map(|cause| (probe, cause))
        }));
        let causes: Vec<_>;
        (remaining, causes) = failures.await.into_iter().flatten().unzip();
        let new = match causes.into_iter().next() {
            None => ProbeState::Passed,
            Some(_) if round < UNREPORTED_ROUNDS => ProbeState::Pending,
            Some(cause) => ProbeState::Failing(cause),
        };
        let old = std::mem::replace(&mut *state.lock(), new.clone());
        if old != new {
            on_change();
        }
        if remaining.is_empty() {
            return;
        }
        sleep(BACKOFF.delay(round / ROUNDS_PER_DELAY)).await;
    }
}
