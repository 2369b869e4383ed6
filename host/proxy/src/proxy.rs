//! The state that all requests share. The sync loop keeps it current.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use ebb_api::config::{Config, Network};
use ebb_kube::Key;
use ebb_link::MutualTls;
use ebb_oidc::Verifier;
use ebb_telemetry::Telemetry;
use parking_lot::RwLock;
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    backend::Backend,
    counters::RequestCounters,
    descriptors::Descriptors,
    hosts::HostTable,
    queue_budget::{QueuedBytes, SenderShares},
    rate_limit::RateLimiter,
    refusals::Refusals,
};

/// How many connections at once may be reading a large request head. The others wait.
const MAX_LARGE_HEADS: usize = 64;

#[derive(Default)]
pub struct Proxy {
    pub hosts: RwLock<HostTable>,
    /// By revision.
    pub backends: RwLock<HashMap<Key, Arc<Backend>>>,
    pub network: NetworkConfig,
    /// For the controllers, the other proxies and the pods' helpers.
    pub tls: MutualTls,
    /// For redirects to HTTPS. `None` for 443.
    pub https_port: Option<u16>,
    /// Cancelled when clients should send their next request to another proxy.
    pub stopping: CancellationToken,
    /// The clients' connections and tunnels, which a stopping proxy waits for.
    pub connections: TaskTracker,
    pub descriptors: Arc<Descriptors>,
    pub queued_bytes: QueuedBytes,
    /// What the requests hold that wait for their access check.
    pub unchecked_bytes: QueuedBytes,
    pub sender_shares: SenderShares,
    pub refusals: Refusals,
    pub rate_limiter: RateLimiter,
    /// Set by the sync loop's start.
    pub verifier: OnceLock<Verifier>,
    pub large_heads: LargeHeadPermits,
    pub telemetry: Arc<Telemetry>,
    /// Counts the requests that are for no revision.
    pub unrouted: Arc<RequestCounters>,
}

impl Proxy {
    /// By `NAMESPACE/NAME`.
    pub fn backend_named(&self, revision: &str) -> Option<Arc<Backend>> {
        let (namespace, name) = revision.split_once('/')?;
        self.backends.read().get(&Key::new(namespace, name)).cloned()
    }
}

/// The values of `config-network`. The proxy serves only once it has read them.
pub struct NetworkConfig(watch::Sender<Network>);

impl Default for NetworkConfig {
    fn default() -> Self {
        Self(watch::Sender::new(Config::default().network))
    }
}

impl Deref for NetworkConfig {
    type Target = watch::Sender<Network>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub struct LargeHeadPermits(pub Arc<Semaphore>);

impl Default for LargeHeadPermits {
    fn default() -> Self {
        Self(Semaphore::new(MAX_LARGE_HEADS).into())
    }
}
