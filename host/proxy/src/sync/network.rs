//! Keeps [`Proxy::network`] current.

use std::sync::Arc;

use ebb_kube::{Tasks, config_map};
use kube::Client;
use tokio_util::sync::CancellationToken;

use crate::proxy::Proxy;

/// Starts the watch of `config-network`. The future is ready once the map's values are in force.
pub fn start(client: &Client, proxy: &Arc<Proxy>, tasks: &mut Tasks) -> impl Future<Output = ()> + Send + use<> {
    let (client, proxy, loaded) = (client.clone(), proxy.clone(), CancellationToken::new());
    let is_loaded = loaded.clone().cancelled_owned();
    tasks.spawn("the proxy's watch of config-network", async move {
        config_map::watch(&client, "config-network", |config| {
            proxy.network.send_replace(config.network);
            loaded.cancel();
        })
        .await;
    });
    is_loaded
}
