//! The containers' network, and their way to other Services.
//!
//! A cluster-local name means port 80, which a user may not open on this machine. So one more container, the relay,
//! listens there and passes each connection through a socket file to the proxy.

use std::{
    fs::{self, File, Permissions},
    net::{Ipv4Addr, SocketAddr},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    time::Duration,
};

use anyhow::{Context, ensure};
use bollard::models::NetworkCreateRequest;
use tokio::{
    io::{self, copy_bidirectional},
    net::{TcpStream, UnixListener, UnixStream},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Engine, Mount, Running, is_absent, itself::Errand, plain};

const SOCKET: &str = "relay.sock";
/// How soon a relay that has ended is replaced, while any pod runs.
pub const CHECK_PERIOD: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Network {
    pub(super) name: String,
    pub relay: Option<Relay>,
}

#[derive(Clone)]
pub struct Relay {
    pub address: String,
    /// This machine, as containers see it.
    pub gateway: String,
}

#[derive(Default)]
pub struct Wiring {
    relay: Option<(Running, Relay, AbortOnDropHandle<()>)>,
    has_warned: bool,
    checked: Option<Instant>,
}

impl Engine {
    pub(super) fn network_name(&self) -> String {
        format!("ebb-{}", self.instance)
    }

    /// Sets up whatever is missing. Without the relay, containers still take requests.
    pub async fn network(&self) -> anyhow::Result<Network> {
        let (name, mut wiring) = (self.network_name(), self.wiring.lock().await);
        let is_fresh = wiring.checked.is_some_and(|checked| checked.elapsed() < CHECK_PERIOD / 2);
        if let Some((container, relay, _)) = &wiring.relay
            && (is_fresh || container.is_running().await)
        {
            let relay = Some(relay.clone());
            wiring.checked = wiring.checked.filter(|_| is_fresh).or(Some(Instant::now()));
            return Ok(Network { name, relay });
        }
        if let Err(error) = self.docker.inspect_network(&name, None).await {
            ensure!(is_absent(&error), plain(error));
            let request =
                NetworkCreateRequest { name: name.clone(), labels: Some(self.labels()), ..Default::default() };
            self.docker.create_network(request).await.map_err(plain).context("cannot create a network")?;
        }
        wiring.relay = None;
        match self.start_relay(&name).await {
            Ok(relay) => wiring.relay = Some(relay),
            Err(_) if wiring.has_warned => {}
            Err(error) => {
                wiring.has_warned = true;
                tracing::warn!("containers cannot call Services by their cluster-local names: {error:#}");
            }
        }
        Ok(Network { name, relay: wiring.relay.as_ref().map(|(_, relay, _)| relay.clone()) })
    }

    async fn start_relay(&self, network: &str) -> anyhow::Result<(Running, Relay, AbortOnDropHandle<()>)> {
        ensure!(cfg!(target_os = "linux"), "that needs Linux");
        let socket = self.scratch.join(SOCKET);
        // There is one only if an earlier relay has ended.
        let _ = fs::remove_file(&socket);
        // A socket's path may have about 100 bytes, and the data directory's may have more.
        let folder = File::open(&self.scratch)?;
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))?;
        fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
        let passing = AbortOnDropHandle::new(tokio::spawn(pass_to_proxy(listener, self.internal_listener)));

        let mount = Mount { source: socket, target: format!("/{SOCKET}"), is_writable: true, is_own: false };
        let errand = Errand { name: "relay", command: "relay", mount, network, capability: "NET_BIND_SERVICE" };
        let (container, found) = self.launch_itself(errand).await?;
        let endpoint = found.network_settings.and_then(|settings| settings.networks?.remove(network));
        let endpoint = endpoint.and_then(|endpoint| endpoint.ip_address.zip(endpoint.gateway));
        let (address, gateway) = endpoint.filter(|(address, _)| !address.is_empty()).context("the relay has exited")?;
        Ok((container, Relay { address, gateway }, passing))
    }
}

async fn pass_to_proxy(listener: UnixListener, proxy: SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((near, _)) => drop(tokio::spawn(async move { join(TcpStream::connect(proxy).await?, near).await })),
            Err(_) => sleep(PAUSE).await,
        }
    }
}

/// `ebb relay`, in its container.
pub async fn run_relay() -> anyhow::Result<()> {
    let listener = ebb_net::listen((Ipv4Addr::UNSPECIFIED, 80).into()).context("cannot listen on port 80")?;
    loop {
        match listener.accept().await {
            Ok((near, _)) => {
                drop(tokio::spawn(async { join(near, UnixStream::connect(format!("/{SOCKET}")).await?).await }))
            }
            Err(_) => sleep(PAUSE).await,
        }
    }
}

async fn join(mut tcp: TcpStream, mut unix: UnixStream) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    copy_bidirectional(&mut tcp, &mut unix).await.map(drop)
}
