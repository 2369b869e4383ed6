//! Counts, traces and logs a request when it ends, however it ends.

mod detail;

use std::sync::Arc;

pub use detail::Detail;
use http::Response;
use tokio::time::Instant;

use crate::{backend::Backend, body::Body, connection::Client, listener::Side, metrics::Requests};

/// Stands for the status of a request whose client left before it had one, as in nginx.
const CLIENT_LEFT: u16 = 499;

pub struct Passage {
    pub arrived: Instant,
    pub backend: Option<Arc<Backend>>,
    /// Only for a request that is traced or logged.
    pub detail: Option<Box<Detail>>,
    /// A gateway's probe, which the proxy has answered itself.
    pub is_probe: bool,
    /// Of the response's body.
    pub bytes: u64,
    /// Where it counts if it is for no revision.
    others: Option<Arc<Requests>>,
    is_counted: bool,
    code: u16,
}

impl Passage {
    pub fn begin(client: &Client, request: &http::request::Parts) -> Self {
        // The proxy that a request came to first accounts for it.
        let switches = (client.side != Side::Peer).then_some(&client.proxy.telemetry.switches);
        Self {
            arrived: Instant::now(),
            backend: None,
            detail: switches.and_then(|switches| Detail::new(switches.taps()?, client, request)),
            is_probe: false,
            bytes: 0,
            others: None,
            is_counted: switches.is_some_and(|switches| switches.counts_requests()),
            code: CLIENT_LEFT,
        }
    }

    /// A response that is still on its way takes the passage along.
    pub fn answer(mut self, client: &Client, response: &mut Response<Body>) {
        self.code = response.status().as_u16();
        self.others = self.backend.is_none().then(|| client.proxy.others.clone());
        match response.body_mut() {
            Body::Whole(bytes) => self.bytes = bytes.len() as u64,
            Body::Streamed(_, passage) => *passage = Some(self),
        }
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        let requests = self.backend.as_ref().map(|backend| &backend.requests).or(self.others.as_deref());
        if let Some(requests) = requests.filter(|_| self.is_counted && !self.is_probe) {
            requests.count(self.code, self.arrived.elapsed());
        }
        if let Some(detail) = self.detail.take() {
            detail.finish(self);
        }
    }
}
