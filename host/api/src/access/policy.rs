//! The ingress rules of one NetworkPolicy, parsed once and shared by the revisions that it selects.

use std::sync::Arc;

use ipnet::IpNet;
use k8s_openapi::{
    api::networking::v1::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::Deserialize;

use super::caller::Labels;
use crate::{keys, names, wasm::runner};

#[derive(Resource, Clone, Debug, Deserialize)]
#[resource(inherit = NetworkPolicy)]
#[serde(from = "NetworkPolicy")]
pub struct IngressPolicy {
    pub metadata: ObjectMeta,
    /// `None` if the proxy leaves the policy out: it is only about egress, or ebb has written it.
    selector: Option<LabelSelector>,
    pub rules: Vec<IngressRule>,
}

#[derive(Clone, Debug)]
pub struct IngressRule {
    ports: Vec<NetworkPolicyPort>,
    /// `None` admits everybody.
    pub peers: Option<Arc<[Peer]>>,
}

#[derive(Debug, PartialEq)]
pub enum Peer {
    /// With no `namespaces`, only pods of the policy's own namespace.
    Pods {
        namespaces: Option<LabelSelector>,
        pods: LabelSelector,
    },
    Addresses {
        range: IpNet,
        except: Vec<IpNet>,
    },
}

impl From<NetworkPolicy> for IngressPolicy {
    fn from(policy: NetworkPolicy) -> Self {
        let is_ebbs = is_written_by_ebb(&policy);
        let spec = policy.spec.unwrap_or_default();
        let types = spec.policy_types.unwrap_or_default();
        let isolates = types.is_empty() || types.iter().any(|direction| direction == "Ingress");
        let rules = spec.ingress.into_iter().flatten().map(|rule| IngressRule {
            ports: rule.ports.unwrap_or_default(),
            peers: rule
                .from
                .filter(|from| !from.is_empty())
                .map(|from| from.into_iter().filter_map(Peer::read).collect()),
        });
        Self {
            metadata: ObjectMeta { annotations: None, ..policy.metadata },
            selector: (isolates && !is_ebbs).then(|| spec.pod_selector.unwrap_or_default()),
            rules: rules.collect(),
        }
    }
}

impl IngressPolicy {
    pub fn selects(&self, namespace: &str, pod: &Labels) -> bool {
        self.metadata.namespace.as_deref() == Some(namespace)
            && self.selector.as_ref().is_some_and(|selector| pod.satisfy(selector))
    }
}

impl IngressRule {
    pub fn covers(&self, port: u16, port_name: &str) -> bool {
        let covers = |listed: &NetworkPolicyPort| match &listed.port {
            _ if listed.protocol.as_deref().is_some_and(|protocol| protocol != "TCP") => false,
            None => true,
            Some(IntOrString::String(name)) => name == port_name,
            Some(IntOrString::Int(first)) => (*first..=listed.end_port.unwrap_or(*first)).contains(&port.into()),
        };
        self.ports.is_empty() || self.ports.iter().any(covers)
    }
}

impl Peer {
    /// `None` for a peer that cannot be understood, which so admits nobody.
    fn read(peer: NetworkPolicyPeer) -> Option<Self> {
        if let Some(block) = peer.ip_block {
            let except = block.except.iter().flatten().map(|range| range.parse().ok()).collect::<Option<_>>()?;
            return Some(Self::Addresses { range: block.cidr.parse().ok()?, except });
        }
        let (namespaces, pods) = (peer.namespace_selector, peer.pod_selector);
        (namespaces.is_some() || pods.is_some()).then(|| Self::Pods { namespaces, pods: pods.unwrap_or_default() })
    }
}

/// The name of the NetworkPolicy by which ebb keeps all but the proxies from a Service's pods.
pub fn policy_name(service: &str) -> String {
    names::child(service, "-ebb-proxy-only")
}

/// It takes the name as well as the label, so that a copy which a tenant has renamed is the tenant's.
pub fn is_written_by_ebb(policy: &impl Resource) -> bool {
    policy.labels().get(keys::SERVICE).is_some_and(|service| policy_name(service) == policy.name_any())
        || (policy.labels().contains_key(keys::RUNNER) && policy.name_any() == runner::NAME)
}
