//! Lets containers call Services by their cluster-local names.
//!
//! A cluster-local name means port 80, which a user may not open on this machine. So one more container, the relay,
//! listens on that port and passes each connection through a Unix socket to the proxy.

use std::{
    fs::{self, Permissions},
    net::{Ipv4Addr, SocketAddr},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
};

use anyhow::{Context, ensure};
use tokio::{
    io::{self, copy_bidirectional},
    net::{TcpStream, UnixListener, UnixStream},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    host_dir::HostDir,
    node::engine::{
        config::Mount,
        system_container::{SystemContainer, SystemContainers},
    },
};

const SOCKET: &str = "relay.sock";

pub struct Relay {
    /// The relay's IP address in the containers' network.
    pub address: String,
    /// The IP address of this machine in that network.
    pub gateway: String,
    exited: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub(super) async fn start(
        containers: &SystemContainers,
        run_dir: &HostDir,
        network: &str,
        proxy_address: SocketAddr,
    ) -> anyhow::Result<Self> {
        ensure!(cfg!(target_os = "linux"), "that needs Linux");
        let listener = bind(run_dir)?;
        let source = run_dir.path().join(SOCKET);
        let mount = Mount { source, target: format!("/{SOCKET}"), is_writable: true, relabel: false };
        let spec =
            SystemContainer { name: "relay", subcommand: "relay", mount, network, capability: "NET_BIND_SERVICE" };
        let (container, output, found) = containers.start(spec).await?;
        let endpoint = found.network_settings.and_then(|settings| settings.networks?.remove(network));
        let endpoint = endpoint.and_then(|endpoint| endpoint.ip_address.zip(endpoint.gateway));
        let (address, gateway) = endpoint.filter(|(address, _)| !address.is_empty()).context("the relay has exited")?;

        let exited = CancellationToken::new();
        let on_exit = exited.clone().drop_guard();
        let task = tokio::spawn(async move {
            let _on_exit = on_exit;
            tokio::select! {
                _ = container.wait(container.forward_output(output, |_| {})) => {}
                () = forward_to_proxy(listener, proxy_address) => {}
            }
        });
        Ok(Self { address, gateway, exited, _task: AbortOnDropHandle::new(task) })
    }

    pub fn has_exited(&self) -> bool {
        self.exited.is_cancelled()
    }

    pub async fn exited(&self) {
        self.exited.cancelled().await;
    }
}

fn bind(run_dir: &HostDir) -> io::Result<UnixListener> {
    // The file exists only if an earlier relay has exited.
    let _ = run_dir.remove_file(SOCKET);
    // cap-std cannot bind a socket. This path is also short enough: a socket's path may have only about 100 bytes.
    let path = format!("/proc/self/fd/{}/{SOCKET}", run_dir.as_raw_fd());
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

async fn forward_to_proxy(listener: UnixListener, proxy_address: SocketAddr) {
    loop {
        let (mut relay, _) = ebb_net::retry_accept(|| listener.accept()).await;
        tokio::spawn(async move {
            let mut proxy = TcpStream::connect(proxy_address).await?;
            proxy.set_nodelay(true)?;
            copy_bidirectional(&mut proxy, &mut relay).await
        });
    }
}

/// `ebb relay`, which runs in the container.
pub async fn run_relay() -> anyhow::Result<()> {
    let listener = ebb_net::listen((Ipv4Addr::UNSPECIFIED, 80).into()).context("cannot listen on port 80")?;
    loop {
        let (mut client, _) = ebb_net::accept(&listener).await;
        tokio::spawn(async move {
            copy_bidirectional(&mut client, &mut UnixStream::connect(format!("/{SOCKET}")).await?).await
        });
    }
}
