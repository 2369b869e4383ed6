//! The gateways that a KIngress's status names. The proxies read them there, so they need no controller to know them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    SYSTEM_NAMESPACE,
    ingress::{INTERNAL_SERVICE, IngressStatus, LoadBalancer, REPORTED_FOR},
    names,
};

/// In the status: the gateways in use that its load balancers do not name, such as those of the previous class.
pub const OTHER_GATEWAYS: &str = "ebb.dev/other-gateways";

/// The Service in front of a gateway's pods.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gateway {
    pub namespace: String,
    pub name: String,
    pub role: GatewayRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GatewayRole {
    Public,
    /// For cluster-local hosts.
    Local,
    /// An outside controller configures it, so nothing is known of the forwarding headers that it sends.
    OutsidePublic,
    OutsideLocal,
}

impl IngressStatus {
    pub fn gateways(&self) -> BTreeSet<Gateway> {
        let annotations = &self.common.annotations;
        let roles = match annotations.contains_key(REPORTED_FOR) {
            true => [GatewayRole::Public, GatewayRole::Local],
            false => [GatewayRole::OutsidePublic, GatewayRole::OutsideLocal],
        };
        let balancers = [&self.public_load_balancer, &self.private_load_balancer].into_iter().zip(roles);
        let others = annotations.get(OTHER_GATEWAYS).and_then(|json| serde_json::from_str(json).ok());
        let mut gateways: BTreeSet<_> = others.unwrap_or_default();
        gateways.extend(balancers.filter_map(|(balancer, role)| gateway(balancer.as_ref()?, role)));
        gateways.retain(|gateway| names::is_label(&gateway.namespace) && names::is_label(&gateway.name));
        gateways
    }

    /// Makes [`Self::gateways`] return all of `used`. Set the load balancers first.
    pub fn record_gateways(&mut self, used: &BTreeSet<Gateway>) {
        self.common.annotations.remove(OTHER_GATEWAYS);
        let others = used - &self.gateways();
        if !others.is_empty() {
            self.common.annotations.insert(OTHER_GATEWAYS.into(), serde_json::json!(others).to_string());
        }
    }
}

/// `None` if the load balancer is ebb's proxy itself, or is no Service.
fn gateway(balancer: &LoadBalancer, role: GatewayRole) -> Option<Gateway> {
    let mut labels = balancer.ingress.first()?.domain_internal.split('.');
    let (name, namespace) = labels.next().zip(labels.next())?;
    let is_proxy = namespace == SYSTEM_NAMESPACE && ["ebb", INTERNAL_SERVICE].contains(&name);
    (labels.next() == Some("svc") && !is_proxy).then(|| Gateway {
        namespace: namespace.into(),
        name: name.into(),
        role,
    })
}
