//! Keeps [`Proxy::network`] current, and gives the verifier of tokens its part of those settings.

use std::sync::Arc;

use ebb_kube::{Tasks, config_map};
use ebb_oidc::Verifier;
use kube::Client;
use tokio::sync::{mpsc::UnboundedSender, watch};
use tokio_util::sync::CancellationToken;

use super::event::Event;
use crate::proxy::Proxy;

/// Starts the watch of `config-network`. The future is ready once the map's values are in force.
pub fn start(
    client: &Client,
    proxy: &Arc<Proxy>,
    events: UnboundedSender<Event>,
    tasks: &mut Tasks,
) -> impl Future<Output = ()> + Send + use<> {
    let (client, proxy, loaded) = (client.clone(), proxy.clone(), CancellationToken::new());
    let allowed_lookups = watch::Sender::default();
    proxy.verifier.get_or_init(|| Verifier::new(client.clone(), allowed_lookups.subscribe()));
    let is_loaded = loaded.clone().cancelled_owned();
    tasks.spawn("the proxy's watch of config-network", async move {
        config_map::watch(&client, "config-network", |config| {
            allowed_lookups.send_replace(config.network.allowed_lookup_addresses.clone());
            proxy.network.send_replace(config.network);
            let _ = events.send(Event::Network);
            loaded.cancel();
        })
        .await;
    });
    is_loaded
}
