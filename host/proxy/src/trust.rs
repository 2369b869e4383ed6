//! The hops that the proxy trusts: the gateways' pods, and the addresses that `config-network` lists.

use std::{collections::HashMap, net::IpAddr};

use ebb_api::{Entries, access::GatewayRole};
use ipnet::IpNet;

use crate::pod_index::PodIndex;

/// The pods that a gateway's Service selects.
#[derive(PartialEq)]
pub struct GatewayPods {
    pub namespace: String,
    pub selector: Entries,
    pub role: GatewayRole,
}

#[derive(Default)]
pub struct Trust {
    /// The setting `trusted-proxies`.
    pub proxies: Vec<IpNet>,
    /// The addresses and ranges in the setting `allowed-gateways`.
    pub allowed_gateways: Vec<IpNet>,
    /// Whether the Service of some gateway has yet to be read, so that any pod may turn out to be a gateway.
    pub is_incomplete: bool,
    selections: Vec<GatewayPods>,
    roles: HashMap<IpAddr, Vec<GatewayRole>>,
}

impl Trust {
    pub fn set_gateways(&mut self, selections: Vec<GatewayPods>, pods: &PodIndex) {
        if selections != self.selections {
            self.selections = selections;
            self.refresh_all(pods);
        }
    }

    pub fn refresh_all(&mut self, pods: &PodIndex) {
        self.roles.clear();
        self.refresh(pods.addresses(), pods);
    }

    /// Call this with the addresses of each pod that has changed.
    pub fn refresh(&mut self, addresses: impl IntoIterator<Item = IpAddr>, pods: &PodIndex) {
        for address in addresses {
            let selecting = self.selections.iter().filter(|gateway| {
                let mut workloads = pods.senders_at(address).map(|pod| &pod.workload);
                workloads.any(|it| *it.namespace == gateway.namespace && it.labels.contain(&gateway.selector))
            });
            let roles = Vec::from_iter(selecting.map(|gateway| gateway.role));
            match roles.is_empty() {
                true => self.roles.remove(&address),
                false => self.roles.insert(address, roles),
            };
        }
    }

    pub fn has_role(&self, address: IpAddr, role: GatewayRole) -> bool {
        self.roles_of(address).contains(&role)
    }

    /// Whether this is a gateway that ebb configures, which therefore adds its client to `X-Forwarded-For`.
    pub fn is_configured_gateway(&self, address: IpAddr) -> bool {
        self.roles_of(address).iter().any(|role| matches!(role, GatewayRole::Public | GatewayRole::Local))
    }

    pub fn may_use_gateway_port(&self, address: IpAddr) -> bool {
        self.roles_of(address).iter().any(|role| matches!(role, GatewayRole::Public | GatewayRole::OutsidePublic))
            || self.allowed_gateways.iter().any(|network| network.contains(&address))
    }

    fn roles_of(&self, address: IpAddr) -> &[GatewayRole] {
        self.roles.get(&address).map_or(&[], Vec::as_slice)
    }

    #[cfg(test)]
    pub fn of(gateways: impl IntoIterator<Item = (IpAddr, GatewayRole)>) -> Self {
        Self { roles: gateways.into_iter().map(|(address, role)| (address, vec![role])).collect(), ..Self::default() }
    }
}
