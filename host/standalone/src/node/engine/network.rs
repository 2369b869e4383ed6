//! The network that ebb's containers share.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, ensure};
use bollard::models::NetworkCreateRequest;
use tokio::sync::Mutex;

use crate::{
    host_dir::HostDir,
    node::engine::{
        client::EngineClient,
        errors::{engine_error, is_not_found},
        relay::Relay,
        system_container::SystemContainers,
    },
};

pub struct Network {
    pub name: String,
    /// Without a relay, containers take requests but cannot call Services by their cluster-local names.
    pub relay: Option<Arc<Relay>>,
}

pub struct NetworkManager {
    client: EngineClient,
    name: String,
    run_dir: Arc<HostDir>,
    proxy_address: SocketAddr,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    relay: Option<Arc<Relay>>,
    has_warned: bool,
}

impl NetworkManager {
    pub fn new(client: EngineClient, run_dir: Arc<HostDir>, proxy_address: SocketAddr) -> Self {
        Self { name: format!("ebb-{}", client.instance), client, run_dir, proxy_address, state: Mutex::default() }
    }

    pub async fn ensure(&self, containers: &SystemContainers) -> anyhow::Result<Network> {
        let mut state = self.state.lock().await;
        // A running relay is on the network, which therefore exists.
        if state.relay.as_ref().is_none_or(|relay| relay.has_exited()) {
            self.create_if_missing().await?;
            state.relay = None;
            match Relay::start(containers, &self.run_dir, &self.name, self.proxy_address).await {
                Ok(relay) => state.relay = Some(relay.into()),
                Err(_) if state.has_warned => {}
                Err(error) => {
                    state.has_warned = true;
                    tracing::warn!("containers cannot call Services by their cluster-local names: {error:#}");
                }
            }
        }
        Ok(Network { name: self.name.clone(), relay: state.relay.clone() })
    }

    pub async fn remove(&self) {
        // There is no network if no container has run.
        let _ = self.client.docker.remove_network(&self.name).await;
    }

    async fn create_if_missing(&self) -> anyhow::Result<()> {
        let Err(error) = self.client.docker.inspect_network(&self.name, None).await else { return Ok(()) };
        ensure!(is_not_found(&error), engine_error(error));
        let (name, labels) = (self.name.clone(), Some(self.client.labels()));
        let created =
            self.client.docker.create_network(NetworkCreateRequest { name, labels, ..Default::default() }).await;
        created.map(drop).map_err(engine_error).context("cannot create a network")
    }
}
