//! The request path: it matches a host, picks a revision, waits for a pod with a free slot and forwards.
//!
//! It runs no plugin and writes nothing to the API.

mod backend;
mod body;
mod endpoint;
mod forward;
mod headers;
mod hosts;
mod listener;
mod refusal;
mod sync;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
};

use ebb_cache::Key;
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{backend::Backend, hosts::Hosts, listener::Side};

pub struct Options {
    /// The name of this proxy's pod.
    pub name: String,
    /// The port on which every controller takes links.
    pub link_port: u16,
    pub public: TcpListener,
    /// For clients inside the cluster.
    pub internal: TcpListener,
    /// For other proxies, which all use the same port.
    pub peer: TcpListener,
    /// Cancelled once this proxy knows every Route.
    pub ready: CancellationToken,
}

/// What requests read, and [`sync`] keeps current.
#[derive(Default)]
struct Proxy {
    hosts: RwLock<Hosts>,
    backends: RwLock<HashMap<Key, Arc<Backend>>>,
    peers: RwLock<HashSet<IpAddr>>,
    /// Cancelled when clients should take their next request elsewhere.
    leaving: CancellationToken,
    /// Connections and tunnels, which a stopping proxy waits for.
    work: TaskTracker,
}

/// Serves until `stop`, and then until the last request is done.
pub async fn run(client: kube::Client, options: Options, stop: CancellationToken) -> anyhow::Result<()> {
    let proxy = Arc::new(Proxy { leaving: stop.clone(), ..Proxy::default() });
    let synced = options.ready;
    let ports = sync::Ports { link: options.link_port, peer: options.peer.local_addr()?.port() };
    let sync = sync::run(client, proxy.clone(), options.name, ports, synced.clone());

    let serve = async {
        if stop.run_until_cancelled(synced.cancelled()).await.is_some() {
            tracing::info!("serving");
            let sides =
                [(options.public, Side::Public), (options.internal, Side::Internal), (options.peer, Side::Peer)];
            listener::serve(&proxy, sides).await;
        }
    };
    tokio::select! {
        () = serve => Ok(()),
        () = sync => anyhow::bail!("the proxy stopped following the cluster"),
    }
}
