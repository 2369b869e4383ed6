//! Which names an instance may look up, and where its sockets may connect.

use std::{
    collections::VecDeque,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use ebb_api::{keys::ALLOWED_HOSTS, wasm::TCP_PREFIX};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime_wasi::{
    WasiCtx,
    sockets::{SocketAddrUse, WasiSocketsCtx},
};

use crate::{
    config::GuestConfig,
    network::{MAX_SOCKETS, Network},
};

/// The address that a lookup gives for a name that [`GuestConfig::resolver`] knows. Such a name has only port 80, which
/// is another port of this machine. Its real address would also open the machine's other ports to the component.
const LOCAL_NAME_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 80, 0, 1));

/// A wildcard entry stands for any number of addresses.
const MAX_GRANTS: usize = 1024;

pub struct Sockets {
    config: Arc<GuestConfig>,
    network: Arc<Network>,
    /// What the instance's lookups have allowed, oldest first.
    grants: VecDeque<Grant>,
    /// For the sockets that count until the instance ends.
    kept: Vec<Arc<OwnedSemaphorePermit>>,
}

#[derive(PartialEq)]
struct Grant {
    name: Arc<str>,
    address: SocketAddr,
    /// Where a connection to `address` goes. `None` if nothing listens there.
    target: Option<SocketAddr>,
}

/// The result of a lookup. It allows nothing until [`Sockets::grant`] has taken it.
pub struct Found {
    addresses: Vec<IpAddr>,
    grants: Vec<Grant>,
}

pub enum ConnectError {
    Denied,
    Refused,
}

pub enum Lifetime {
    /// The socket counts until the component drops it.
    Handle,
    /// The socket counts until the instance ends, because its streams can keep it open without its handle.
    Instance,
}

impl Sockets {
    pub fn new(config: Arc<GuestConfig>, network: Arc<Network>) -> Self {
        Self { config, network, grants: VecDeque::new(), kept: Vec::new() }
    }

    /// The rules for one new socket, unless the revision is at its limit. [`Self::target`] judges where it connects.
    pub fn reserve(&mut self, lifetime: Lifetime) -> Option<WasiSocketsCtx> {
        let Some(permit) = self.network.try_reserve_socket().map(Arc::new) else {
            let limit = *MAX_SOCKETS;
            self.config
                .log_message(format_args!("denied a socket: the revision is at its limit of {limit} open connections"));
            return None;
        };
        if let Lifetime::Instance = lifetime {
            self.kept.push(permit.clone());
        }
        let (config, mut rules) = (self.config.clone(), WasiCtx::builder());
        // The socket owns this closure, and so the permit.
        rules.allow_tcp(true).socket_addr_check(move |address, purpose| {
            let _permit = &permit;
            let is_allowed = match purpose {
                SocketAddrUse::TcpConnect => true,
                // Connecting binds to any address and any port.
                SocketAddrUse::TcpBind => address.ip().is_unspecified() && address.port() == 0,
                _ => false,
            };
            if !is_allowed {
                config.log_message(format_args!("denied listening on {address}; a component can only connect"));
            }
            Box::pin(std::future::ready(is_allowed))
        });
        Some(std::mem::take(rules.build().sockets()))
    }

    pub fn deny_udp(&self) {
        self.config.log_message("denied a UDP socket; a component can only use TCP");
    }

    /// `None` if the lookup is denied. The future gives `None` if the name has no address.
    pub fn look_up(&self, name: String) -> Option<impl Future<Output = Option<Found>> + Send + use<>> {
        let literal = name.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>().ok();
        let ports = self.config.settings.allowed_hosts.tcp_ports(&name);
        if literal.is_none() && ports.is_empty() {
            let name: String = name.escape_debug().take(253).collect();
            self.config.log_message(format_args!(
                "denied a lookup of {name}; to allow it, add {TCP_PREFIX}{name}:PORT to the template's annotation {ALLOWED_HOSTS}"
            ));
            return None;
        }
        let (local, network) = ((self.config.resolver)(name.trim_end_matches('.')), self.network.clone());
        Some(async move {
            let addresses = match (literal, local) {
                (Some(address), _) => return Some(Found { addresses: vec![address], grants: Vec::new() }),
                (None, Some(_)) => vec![LOCAL_NAME_ADDRESS],
                (None, None) => network.look_up(&name).await.ok()?,
            };
            let name = Arc::<str>::from(name);
            let grant = |address: SocketAddr| {
                let target = local.map_or(Some(address), |local| (address.port() == 80).then_some(local));
                Grant { name: name.clone(), address, target }
            };
            let pairs = addresses.iter().flat_map(|ip| ports.iter().map(|port| SocketAddr::new(*ip, *port)));
            Some(Found { grants: pairs.take(MAX_GRANTS).map(grant).collect(), addresses })
        })
    }

    pub fn grant(&mut self, found: Found) -> Vec<IpAddr> {
        self.grants.retain(|grant| !found.grants.contains(grant));
        self.grants.extend(found.grants);
        self.grants.drain(..self.grants.len().saturating_sub(MAX_GRANTS));
        found.addresses
    }

    /// The address to connect to when the component asks for `address`.
    pub fn target(&self, address: SocketAddr) -> Result<SocketAddr, ConnectError> {
        let mut same_host = self.grants.iter().filter(|grant| grant.address.ip() == address.ip());
        if let Some(grant) = same_host.clone().find(|grant| grant.address.port() == address.port()) {
            return grant.target.ok_or(ConnectError::Refused);
        }
        if self.config.settings.allowed_hosts.allow_tcp(address) {
            return Ok(address);
        }
        let host =
            same_host.next_back().map_or(address.to_string(), |grant| format!("{}:{}", grant.name, address.port()));
        self.config.log_message(format_args!(
            "denied a connection to {host}; to allow it, add {TCP_PREFIX}{host} to the template's annotation {ALLOWED_HOSTS}"
        ));
        Err(ConnectError::Denied)
    }
}
