//! The request path: it matches a host, picks a revision, waits for a pod with a free slot and forwards.
//!
//! It runs no plugin and writes nothing to the API.

mod backend;
mod backpressure;
mod body;
mod connection;
mod descriptors;
mod endpoint;
mod forward;
mod handover;
mod headers;
mod hosts;
mod listener;
mod memory;
mod metrics;
mod origin;
mod passage;
mod refusal;
mod routing;
mod sync;
#[cfg(test)]
mod tests;
mod tls;
mod tunnel;
mod upload;
mod workers;

use std::{
    collections::{HashMap, HashSet},
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use ebb_kube::Key;
use ebb_telemetry::{Telemetry, metrics::Group};
use futures::future::BoxFuture;
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    backend::Backend,
    connection::LargeHeads,
    descriptors::Descriptors,
    forward::QueuedBytes,
    hosts::Hosts,
    listener::{Door, Side},
    metrics::Requests,
    sync::Neighbours,
};

pub struct Options {
    /// On a cluster, the name of this proxy's pod.
    pub name: String,
    pub place: Place,
    pub public: TcpListener,
    /// The public listener for HTTPS, and the port at which clients reach it.
    pub secure: Option<(TcpListener, u16)>,
    /// For clients inside the cluster.
    pub internal: TcpListener,
    /// Cancelled once this proxy knows every Route.
    pub ready: CancellationToken,
    pub telemetry: Arc<Telemetry>,
}

/// Where the proxy runs.
pub enum Place {
    /// In a pod. `peer` is for the other proxies, which all use the same port, and `gateway` for the ingress classes.
    Cluster { peer: TcpListener, gateway: TcpListener },
    /// On one machine with the controller and the apps, each of which has a port of its own.
    Machine { controller: SocketAddr },
}

/// What requests read, and [`sync`] keeps current.
#[derive(Default)]
struct Proxy {
    hosts: RwLock<Hosts>,
    backends: RwLock<HashMap<Key, Arc<Backend>>>,
    peers: RwLock<HashSet<IpAddr>>,
    /// For redirects, unless it is the usual one.
    https_port: Option<u16>,
    /// Cancelled when clients should take their next request elsewhere.
    leaving: CancellationToken,
    /// Connections and tunnels, which a stopping proxy waits for.
    work: TaskTracker,
    descriptors: Arc<Descriptors>,
    queued_bytes: QueuedBytes,
    large_heads: LargeHeads,
    telemetry: Arc<Telemetry>,
    /// The requests that are for no revision.
    others: Arc<Requests>,
}

impl Proxy {
    /// By `NAMESPACE/NAME`.
    fn backend_named(&self, revision: &str) -> Option<Arc<Backend>> {
        let (namespace, name) = revision.split_once('/')?;
        self.backends.read().get(&Key::new(namespace, name)).cloned()
    }
}

/// Serves until `stop`, and then until the last request is done.
///
/// Boxed, because the code of a plain future would be generated in the caller's crate, which is built for size.
pub fn run(client: kube::Client, options: Options, stop: CancellationToken) -> BoxFuture<'static, anyhow::Result<()>> {
    Box::pin(serve(client, options, stop))
}

async fn serve(client: kube::Client, options: Options, stop: CancellationToken) -> anyhow::Result<()> {
    let https_port = options.secure.as_ref().map(|(_, port)| *port).filter(|port| *port != 443);
    // On one machine, a component's end of a connection is in this process too, and so is a call that it makes.
    let per_request = if matches!(options.place, Place::Machine { .. }) { 4 } else { 2 };
    let (limit, _) = rlimit::Resource::NOFILE.get().context("cannot read the limit on open files")?;
    let (descriptors, telemetry) = (Descriptors::new(limit, per_request).into(), options.telemetry);
    let proxy = Arc::new(Proxy { leaving: stop.clone(), https_port, descriptors, telemetry, ..Proxy::default() });
    let measured = proxy.clone();
    proxy.telemetry.collect(Group::Requests, move |snapshot| metrics::collect(&measured, snapshot));
    let synced = options.ready;
    let mut sides = vec![Door::plain(options.public, Side::Public), Door::plain(options.internal, Side::Internal)];
    if let Some((listener, _)) = options.secure {
        sides.push(Door { listener, side: Side::Public, tls: Some(tls::acceptor(&proxy)?) });
    }
    let (neighbours, withdrawal) = match options.place {
        Place::Cluster { peer, gateway } => {
            let peer_port = peer.local_addr()?.port();
            sides.extend([Door::plain(peer, Side::Peer), Door::plain(gateway, Side::Gateway)]);
            (Neighbours::Pods { peer_port }, listener::MAX_WITHDRAWAL)
        }
        Place::Machine { controller } => (Neighbours::Local { controller }, Duration::ZERO),
    };
    let sync = sync::run(client, proxy.clone(), options.name, neighbours, synced.clone());

    let serve = async {
        if stop.run_until_cancelled(synced.cancelled()).await.is_some() {
            tracing::info!("serving");
            listener::serve(&proxy, sides, withdrawal).await.context("cannot start the proxy's threads")?;
        }
        Ok(())
    };
    tokio::select! {
        outcome = serve => outcome,
        () = sync => anyhow::bail!("the proxy stopped following the cluster"),
        never = memory::trim_after_peaks() => match never {},
    }
}
