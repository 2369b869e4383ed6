//! The container engine: Docker or Podman, through Docker's API.

mod cleanup;
mod client;
mod config;
mod container;
mod errors;
mod mount_table;
mod network;
mod relay;
mod socket;
mod stats;
mod system_container;
mod tags;
mod user;

use std::{net::SocketAddr, path::Path, sync::Arc};

use anyhow::{Context, anyhow};
use tokio::sync::Mutex;

pub use self::{
    cleanup::run_cleanup,
    config::{ContainerConfig, Mount},
    container::{EngineContainer, OutputStream},
    mount_table::{FileId, MountAccess, MountLease, MountTable},
    network::Network,
    relay::run_relay,
    stats::ContainerStats,
    tags::is_image_id,
};
use self::{client::EngineClient, network::NetworkManager, system_container::SystemContainers};
use crate::host_dir::HostDir;

const NO_ENGINE_HINT: &str = "Install Docker or Podman and start its socket (`systemctl --user enable --now \
                              podman.socket`), or set DOCKER_HOST. A Service with runtimeClassName: wasm needs neither";

/// Connects when the engine is first needed, because the engine may be started after ebb.
pub struct LazyEngine {
    instance: String,
    run_dir: Arc<HostDir>,
    proxy_address: SocketAddr,
    connected: Mutex<Option<Arc<Engine>>>,
}

pub struct Engine {
    pub client: EngineClient,
    system_containers: SystemContainers,
    network: NetworkManager,
}

impl LazyEngine {
    pub fn new(data_dir: &Path, run_dir: Arc<HostDir>, proxy_address: SocketAddr) -> Self {
        let data_dir = data_dir.canonicalize().unwrap_or_else(|_| data_dir.into());
        let instance = ebb_api::names::hash(data_dir.as_os_str().as_encoded_bytes())[..8].into();
        Self { instance, run_dir, proxy_address, connected: Mutex::default() }
    }

    pub async fn get(&self) -> anyhow::Result<Arc<Engine>> {
        let mut connected = self.connected.lock().await;
        if let Some(engine) = &*connected {
            return Ok(engine.clone());
        }
        let client = EngineClient::connect(self.instance.clone()).await;
        let client = client.map_err(|error| anyhow!("{error:#}. {NO_ENGINE_HINT}"))?;
        client.remove_all_containers().await.context("cannot remove the containers of an earlier run")?;
        let engine = Engine {
            system_containers: SystemContainers::new(client.clone(), self.run_dir.clone()),
            network: NetworkManager::new(client.clone(), self.run_dir.clone(), self.proxy_address),
            client,
        };
        Ok(connected.insert(engine.into()).clone())
    }

    /// Removes ebb's containers and network.
    pub async fn close(&self) {
        let Some(engine) = self.connected.lock().await.take() else { return };
        if let Err(error) = engine.client.remove_all_containers().await {
            tracing::warn!("cannot remove ebb's containers: {error}");
        }
        engine.network.remove().await;
    }
}

impl Engine {
    /// Creates the network and starts the relay, if either is missing.
    pub async fn ensure_network(&self) -> anyhow::Result<Network> {
        self.network.ensure(&self.system_containers).await
    }

    /// Removes everything in a directory, whichever user owns it.
    pub async fn clear_dir(&self, dir: &Path) -> anyhow::Result<()> {
        cleanup::clear_dir(&self.system_containers, dir).await
    }
}
