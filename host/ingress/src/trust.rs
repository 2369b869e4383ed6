//! The addresses of the gateways that are in use, whose forwarding headers the proxies trust.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

use ebb_api::config::Network;
use ebb_kube::Key;
use ebb_link::proxy::Trust;
use parking_lot::Mutex;

/// By Service, and by whether it serves the cluster-local hosts.
#[derive(Default)]
pub struct TrustedGateways(Mutex<HashMap<(Key, bool), Gateway>>);

#[derive(Default)]
struct Gateway {
    addresses: BTreeSet<IpAddr>,
    /// The KIngresses that use it. Only their reconciliations keep the addresses current, so an unused gateway is dropped.
    users: HashSet<Key>,
}

impl TrustedGateways {
    /// Replaces the gateways of one KIngress. Returns whether any address has come or gone.
    pub fn set(&self, ingress: &Key, used: Vec<((Key, bool), BTreeSet<IpAddr>)>) -> bool {
        let (mut gateways, mut is_changed) = (self.0.lock(), false);
        gateways.values_mut().for_each(|gateway| _ = gateway.users.remove(ingress));
        for (service, addresses) in used {
            let gateway = gateways.entry(service).or_default();
            gateway.users.insert(ingress.clone());
            is_changed |= gateway.addresses != addresses;
            gateway.addresses = addresses;
        }
        gateways.extract_if(|_, gateway| gateway.users.is_empty()).count() > 0 || is_changed
    }

    pub fn trust(&self, network: &Network) -> Trust {
        let mut trust = Trust { networks: network.trusted_proxies.clone(), ..Trust::default() };
        for ((_, is_local), gateway) in &*self.0.lock() {
            trust.gateways.extend(&gateway.addresses);
            trust.local_gateways.extend(gateway.addresses.iter().filter(|_| *is_local));
        }
        trust
    }
}
