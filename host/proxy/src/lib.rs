//! The request path: it matches a host, picks a revision, waits for an instance with a free slot and forwards.
//!
//! A request passes through `listener`, `connection`, `forward`, `routing`, `access`, `backend` and `endpoint`, and its
//! response returns through `relay` or `tunnel`. `sync` keeps the state that they read in step with the cluster.
//!
//! The proxy runs no plugin and writes nothing to the API.

mod access;
mod affinity;
mod backend;
mod backpressure;
mod body;
mod certificate;
mod client;
mod connection;
mod connection_state;
mod counters;
mod default_certificate;
mod descriptors;
mod endpoint;
mod error;
mod forward;
mod grpc;
mod handover;
mod hashing;
mod headers;
mod hosts;
mod listener;
mod listener_role;
mod memory;
mod metrics;
mod options;
mod origin;
mod pod_index;
mod proxy;
mod proxy_protocol;
mod queue_budget;
mod rate_limit;
mod refusals;
mod relay;
mod response_guard;
mod route_rules;
mod routing;
mod sync;
#[cfg(test)]
mod tests;
mod tls;
mod tracker;
mod trust;
mod tunnel;
mod upload;
mod workers;
mod write_batch;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use ebb_kube::Tasks;
use ebb_telemetry::metrics::Group;
use futures::future::{BoxFuture, join};
use tokio_util::sync::CancellationToken;

pub use crate::options::{Mode, Options};
use crate::{
    default_certificate::DefaultCertificate,
    descriptors::Descriptors,
    listener::{Listener, Security},
    listener_role::ListenerRole,
    proxy::Proxy,
    sync::Discovery,
};

/// Serves until `stop`, and then until the last request is done. Fails with the cause if one of its loops dies.
///
/// Boxed, because the code of a plain future would be generated in the caller's crate, which is built for size.
pub fn run(client: kube::Client, options: Options, stop: CancellationToken) -> BoxFuture<'static, anyhow::Result<()>> {
    Box::pin(serve(client, options, stop))
}

async fn serve(client: kube::Client, options: Options, stop: CancellationToken) -> anyhow::Result<()> {
    let https_port = options.secure.as_ref().map(|(_, port)| *port).filter(|port| *port != 443);
    // On one machine, Wasm apps run in this process. So do their ends of the connections, and their outbound calls.
    let descriptors_per_request = if matches!(options.mode, Mode::Standalone { .. }) { 4 } else { 2 };
    let (limit, _) = rlimit::Resource::NOFILE.get().context("cannot read the limit on open files")?;
    let (descriptors, telemetry) = (Descriptors::new(limit, descriptors_per_request).into(), options.telemetry);
    let mut tasks = Tasks::default();
    let tls = match &options.mode {
        Mode::Kubernetes { .. } => {
            ebb_kube::trust_bundles::start(&client, &mut tasks);
            certificate::watch(&client, &mut tasks)
        }
        Mode::Standalone { tls, .. } => tls.clone(),
    };
    let proxy = Arc::new(Proxy { stopping: stop.clone(), tls, https_port, descriptors, telemetry, ..Proxy::default() });
    let measured = proxy.clone();
    proxy.telemetry.collect(Group::Requests, move |snapshot| metrics::collect(&measured, snapshot));

    let mut listeners = vec![
        Listener::plain(options.public, ListenerRole::Public),
        Listener::plain(options.internal, ListenerRole::Internal),
    ];
    let secure = [
        (options.secure.map(|(socket, _)| socket), ListenerRole::Public),
        (options.internal_secure, ListenerRole::Internal),
    ];
    for (socket, role) in secure.into_iter().filter_map(|(socket, role)| Some((socket?, role))) {
        let default = (role == ListenerRole::Public).then(|| DefaultCertificate::watch(&client, &mut tasks));
        let acceptor = tls::acceptor(&proxy, role, default.transpose()?)?;
        listeners.push(Listener { socket, role, security: Security::Tls(acceptor) });
    }
    let (discovery, drain_time) = match options.mode {
        Mode::Kubernetes { peer, gateway, drain_time } => {
            let peer_port = peer.local_addr()?.port();
            listeners.push(Listener::for_peers(peer));
            listeners.push(Listener::plain(gateway, ListenerRole::Gateway));
            (Discovery::Pods { peer_port }, drain_time)
        }
        Mode::Standalone { controller, .. } => (Discovery::Local { controller }, Duration::ZERO),
    };

    let synced = CancellationToken::new();
    sync::start(&client, proxy.clone(), options.name, discovery, synced.clone(), &mut tasks);
    tasks.spawn("the proxy's heap trimming", memory::trim_after_peaks());
    let serve = async {
        if stop.run_until_cancelled(join(synced.cancelled(), proxy.tls.loaded())).await.is_some() {
            options.ready.cancel();
            tracing::info!("serving");
            listener::serve(&proxy, listeners, drain_time).await.context("cannot start the proxy's threads")?;
        }
        Ok(())
    };
    tasks.run_until(serve).await?
}
