//! Which addresses a lookup may reach when a tenant chose its URL.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

/// The metadata and credential services of AWS and Google Cloud, whose IPv6 addresses are not link-local.
const METADATA_SERVICES: [Ipv6Addr; 3] = [
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254),
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23),
    Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guard {
    /// The operator's `allowed-lookup-addresses`.
    pub allowed: Vec<IpNet>,
    /// Whether the tenant owns this machine, and so may name its loopback addresses.
    pub allows_loopback: bool,
    /// Whether plain HTTP may go only to `allowed`.
    pub requires_https: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{address} is {reason}; an operator can add it to allowed-lookup-addresses in config-network")]
pub struct Refused {
    address: IpAddr,
    reason: &'static str,
}

impl Guard {
    /// For a URL that the operator chose, or the user of a command.
    pub fn unrestricted() -> Self {
        Self { allowed: vec![Ipv4Net::default().into(), Ipv6Net::default().into()], ..Self::default() }
    }

    pub fn check(&self, address: IpAddr, is_https: bool) -> Result<(), Refused> {
        let address = embedded_ipv4(address).map_or(address, IpAddr::V4);
        let reason = match address {
            _ if self.allowed.iter().any(|network| network.contains(&address)) => return Ok(()),
            _ if address.is_loopback() && self.allows_loopback => return Ok(()),
            _ if address.is_loopback() => "a loopback address",
            // A connection to the unspecified address reaches this machine.
            IpAddr::V4(v4) if v4.octets()[0] == 0 => "an unspecified address",
            IpAddr::V6(v6) if v6.is_unspecified() => "an unspecified address",
            IpAddr::V4(v4) if v4.is_link_local() => "a link-local address",
            IpAddr::V6(v6) if v6.is_unicast_link_local() => "a link-local address",
            IpAddr::V6(v6) if METADATA_SERVICES.contains(&v6) => "a cloud's metadata address",
            _ if self.requires_https && !is_https => "not allowed for plain HTTP",
            _ => return Ok(()),
        };
        Err(Refused { address, reason })
    }
}

/// The IPv4 address that an IPv6 address stands for, in the mapped, the compatible or the NAT64 form.
fn embedded_ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => None,
        [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => Some((address.to_bits() as u32).into()),
        _ => None,
    }
}
