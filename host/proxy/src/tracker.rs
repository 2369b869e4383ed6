//! Counts, traces and logs a request when it ends, however it ends.

mod detail;
mod timing;

use std::{sync::Arc, time::Duration};

use detail::Completion;
pub use detail::RequestDetail;
use http::StatusCode;
pub use timing::Timing;
use tokio::time::Instant;

use crate::{backend::Backend, client::Client, counters::RequestCounters, listener_role::ListenerRole};

/// Stands for the status of a request whose client left before it had one, as in nginx.
const CLIENT_LEFT: u16 = 499;

/// A shorter wait for a pod is never the cause of a timeout.
const MIN_STARVING_WAIT: Duration = Duration::from_secs(1);

/// The request ends when this is dropped.
pub struct RequestTracker {
    pub arrived: Instant,
    pub backend: Option<Arc<Backend>>,
    pub timing: Timing,
    /// Only for a request that is traced or logged.
    pub detail: Option<Box<RequestDetail>>,
    /// A gateway's probe, or a health check.
    pub is_probe: bool,
    pub response_bytes: u64,
    /// The counters for a request that is for no revision.
    unrouted: Option<Arc<RequestCounters>>,
    is_counted: bool,
    status: Option<StatusCode>,
}

impl RequestTracker {
    pub fn begin(client: &Client, request: &http::request::Parts) -> Self {
        // The proxy that a request came to first accounts for it.
        let switches = (client.role != ListenerRole::Peer).then_some(&client.proxy.telemetry.switches);
        Self {
            arrived: Instant::now(),
            backend: None,
            timing: Timing::NotAdmitted,
            detail: switches.and_then(|switches| RequestDetail::new(switches.sinks()?, client, request)),
            is_probe: false,
            response_bytes: 0,
            unrouted: None,
            is_counted: switches.is_some_and(|switches| switches.counts_requests()),
            status: None,
        }
    }

    pub fn set_status(&mut self, client: &Client, status: StatusCode) {
        self.status = Some(status);
        self.unrouted = self.backend.is_none().then(|| client.proxy.unrouted.clone());
    }
}

impl Drop for RequestTracker {
    fn drop(&mut self) {
        let status = self.status.map(|status| status.as_u16());
        if let Some(backend) = self.backend.as_ref().filter(|backend| backend.responses.is_on())
            && let Some((queue, app)) = self.timing.end()
        {
            backend.responses.record(queue, app, status, is_starved(self.arrived.elapsed(), app, status));
        }
        if let Some(backend) = self.backend.as_ref().filter(|_| status >= Some(500) && self.timing.end().is_some()) {
            backend.responses.count_failure();
        }
        let code = status.unwrap_or(CLIENT_LEFT);
        let counters = self.backend.as_ref().map(|backend| &backend.counters).or(self.unrouted.as_deref());
        if let Some(counters) = counters.filter(|_| self.is_counted && !self.is_probe) {
            counters.count(code, self.arrived.elapsed());
        }
        if let Some(detail) = self.detail.take() {
            detail.finish(Completion {
                code,
                response_bytes: self.response_bytes,
                duration: self.arrived.elapsed(),
                labels: self.backend.as_ref().map(|backend| backend.labels.clone()).unwrap_or_default(),
                is_probe: self.is_probe,
            });
        }
    }
}

/// Whether a request failed or was abandoned for want of a pod. `total` includes any wait for another revision.
fn is_starved(total: Duration, app: Option<Duration>, status: Option<u16>) -> bool {
    match (status, app) {
        (None | Some(500..), None) => true,
        (None | Some(504), Some(app)) => total.saturating_sub(app) >= MIN_STARVING_WAIT.max(app / 4),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeout_after_a_long_wait_is_not_the_apps_fault() {
        for (total, app, status, expected) in [
            (30, None, Some(504), true),
            (30, Some(8), Some(504), true),
            (3, Some(1), None, true),
            (30, Some(29), Some(504), false),
            (3, Some(3), None, false),
            (30, Some(1), Some(500), false),
            (30, Some(1), Some(200), false),
        ] {
            let found = is_starved(Duration::from_secs(total), app.map(Duration::from_secs), status);
            assert_eq!(found, expected, "{total} {app:?} {status:?}");
        }
    }
}
