//! The containers' network, and their way to other Services.
//!
//! A cluster-local name means port 80, which a user may not open on this machine. So one more container, the relay,
//! listens there and passes each connection through a socket file to the proxy. It runs this very program, mounted
//! into an empty image with the libraries that it has loaded.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions},
    net::{Ipv4Addr, SocketAddr},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::Path,
    time::Duration,
};

use anyhow::{Context, ensure};
use bollard::{
    models::{ContainerCreateBody, HostConfig, NetworkCreateRequest},
    query_parameters::CreateImageOptions,
};
use futures::TryStreamExt;
use tokio::{
    io::{self, copy_bidirectional},
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Engine, Mount, Running, is_absent, order::ulimits, plain};

const EMPTY_IMAGE: &str = "localhost/ebb-relay";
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
        if self.image_id(EMPTY_IMAGE).await?.is_none() {
            let (from_src, repo) = (Some("-".into()), Some(EMPTY_IMAGE.into()));
            let options = CreateImageOptions { from_src, repo, tag: Some("latest".into()), ..Default::default() };
            // A tar archive of no files.
            let archive = bollard::body_full(vec![0; 1024].into());
            self.docker
                .create_image(Some(options), Some(archive), None)
                .try_for_each(async |_| Ok(()))
                .await
                .map_err(plain)?;
        }

        let socket = self.scratch.join(SOCKET);
        // There is one only if an earlier relay has ended.
        let _ = fs::remove_file(&socket);
        // A socket's path may have about 100 bytes, and the data directory's may have more.
        let folder = File::open(&self.scratch)?;
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))?;
        fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
        let passing = AbortOnDropHandle::new(tokio::spawn(pass_to_proxy(listener, self.internal_listener)));

        // The file that this process came from may have been replaced since.
        let program = self.scratch.join("relay");
        if !program.exists() {
            let draft = program.with_extension("draft");
            tokio::fs::copy("/proc/self/exe", &draft).await.and_then(|_| fs::rename(draft, &program))?;
        }
        let (command, mut mounts) = run_in_container(&program)?;
        mounts.push(Mount { source: socket, target: format!("/{SOCKET}"), is_writable: true, is_own: false });
        let host_config = HostConfig {
            binds: Some(mounts.iter().map(Mount::bind).collect::<Result<_, _>>()?),
            network_mode: Some(network.into()),
            cap_drop: Some(vec!["ALL".into()]),
            // The second lets it run a program that only its owner may read.
            cap_add: Some(vec!["NET_BIND_SERVICE".into(), "DAC_OVERRIDE".into()]),
            security_opt: Some(vec!["label=disable".into(), "no-new-privileges".into()]),
            ulimits: ulimits(),
            ..HostConfig::default()
        };
        let (image, entrypoint) = (Some(EMPTY_IMAGE.into()), Some(command));
        let body = ContainerCreateBody { image, entrypoint, host_config: Some(host_config), ..Default::default() };
        let (container, found) = self.launch("relay", body).await?;
        let endpoint = found.network_settings.and_then(|settings| settings.networks?.remove(network));
        let endpoint = endpoint.and_then(|endpoint| endpoint.ip_address.zip(endpoint.gateway));
        let (address, gateway) = endpoint.filter(|(address, _)| !address.is_empty()).context("the relay has exited")?;
        Ok((container, Relay { address, gateway }, passing))
    }
}

/// The command that runs `ebb relay` in an empty container, and the mounts that it needs.
fn run_in_container(program: &Path) -> anyhow::Result<(Vec<String>, Vec<Mount>)> {
    let mount = |source: &Path, target| Mount { source: source.into(), target, is_writable: false, is_own: false };
    let (maps, mut mounts) = (fs::read_to_string("/proc/self/maps")?, vec![mount(program, "/ebb".into())]);
    let files = maps.lines().filter_map(|line| line.find('/').map(|start| Path::new(&line[start..])));
    let libraries: BTreeSet<_> =
        files.filter(|file| file.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"))).collect();
    let inside = |path: &Path| format!("/host{}", path.display());
    let folders: BTreeSet<_> = libraries.iter().filter_map(|library| library.parent()).collect();
    mounts.extend(folders.iter().map(|folder| mount(folder, inside(folder))));

    let loader = libraries
        .iter()
        .find(|library| library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-")));
    let search = folders.into_iter().map(inside).collect::<Vec<_>>().join(":");
    let loading = loader.map(|loader| [inside(loader), "--library-path".into(), search]);
    Ok((loading.into_iter().flatten().chain(["/ebb".into(), "relay".into()]).collect(), mounts))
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
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 80)).await.context("cannot listen on port 80")?;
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
