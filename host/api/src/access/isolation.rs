//! Applies the ingress rules of NetworkPolicies to a revision, whether or not it has pods.

use ipnet::IpNet;
use k8s_openapi::{
    api::networking::v1::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::ResourceExt;

use super::caller::{Caller, Labels};
use crate::{
    keys, names,
    pod::{APP_PORT_NAME, KSERVE_AGENT_PORT},
    serving::Revision,
};

/// Who may call a revision that NetworkPolicies close to some callers.
#[derive(Debug, PartialEq)]
pub struct Isolation {
    pub namespace: String,
    /// The names of the policies that select the revision's pods, in order.
    pub policies: Vec<String>,
    /// The port on which the pods take requests.
    pub port: u16,
    /// Whom any of the policies admits to that port.
    pub peers: Vec<Peer>,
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

impl Isolation {
    /// `None` if anyone may call: no policy selects the revision's pods, or one admits everybody.
    pub fn of<'a>(revision: &Revision, policies: impl IntoIterator<Item = &'a NetworkPolicy>) -> Option<Self> {
        let mut policies = policies.into_iter().peekable();
        policies.peek()?;
        let (namespace, labels) = (revision.namespace()?, Labels::from(&revision.pod_labels()));
        let (port, port_name) = match revision.expects_kserve_agent() {
            true => (KSERVE_AGENT_PORT, "agent-port"),
            false => (revision.spec.port(), APP_PORT_NAME),
        };
        let mut selecting = Vec::from_iter(policies.filter_map(|policy| {
            let counts = policy.metadata.namespace.as_ref() == Some(&namespace) && !is_written_by_ebb(policy);
            Some((policy.name_any(), policy.spec.as_ref().filter(|spec| counts && isolates(spec, &labels))?))
        }));
        selecting.sort_by(|(one, _), (other, _)| one.cmp(other));

        let mut peers = Vec::new();
        for rule in selecting.iter().flat_map(|(_, spec)| spec.ingress.iter().flatten()) {
            let ports = rule.ports.as_deref().unwrap_or_default();
            if ports.is_empty() || ports.iter().any(|listed| covers(listed, port, port_name)) {
                // A rule with no `from` admits everybody.
                peers.extend(rule.from.as_ref().filter(|from| !from.is_empty())?.iter().filter_map(Peer::read));
            }
        }
        let policies = Vec::from_iter(selecting.into_iter().map(|(name, _)| name));
        (!policies.is_empty()).then_some(Self { namespace, policies, port, peers })
    }

    pub fn admits(&self, caller: Caller) -> bool {
        self.peers.iter().any(|peer| match peer {
            Peer::Addresses { range, except } => {
                range.contains(&caller.address) && !except.iter().any(|range| range.contains(&caller.address))
            }
            Peer::Pods { namespaces, pods } => caller.pod.is_some_and(|(workload, namespace_labels)| {
                let is_own = || *workload.namespace == self.namespace;
                namespaces.as_ref().map_or_else(is_own, |selector| namespace_labels.satisfy(selector))
                    && workload.labels.satisfy(pods)
            }),
        })
    }

    /// Whether this has every peer that `other` has. Both must be of one namespace.
    pub fn admits_all_of(&self, other: &Self) -> bool {
        other.peers.iter().all(|peer| self.peers.contains(peer))
    }

    /// Such as `the NetworkPolicies a, b`.
    pub fn describe_policies(&self) -> String {
        /// Bounds the size of a message.
        const MAX_NAMED: usize = 5;

        let kind = if self.policies.len() == 1 { "NetworkPolicy" } else { "NetworkPolicies" };
        let (named, others) = self.policies.split_at(self.policies.len().min(MAX_NAMED));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        format!("the {kind} {}{more}", named.join(", "))
    }
}

impl Peer {
    /// `None` for a peer that cannot be understood, which so admits nobody.
    fn read(peer: &NetworkPolicyPeer) -> Option<Self> {
        if let Some(block) = &peer.ip_block {
            let except = block.except.iter().flatten().map(|range| range.parse().ok()).collect::<Option<_>>()?;
            return Some(Self::Addresses { range: block.cidr.parse().ok()?, except });
        }
        let (namespaces, pods) = (peer.namespace_selector.clone(), peer.pod_selector.clone());
        (namespaces.is_some() || pods.is_some()).then(|| Self::Pods { namespaces, pods: pods.unwrap_or_default() })
    }
}

fn isolates(spec: &NetworkPolicySpec, pod: &Labels) -> bool {
    let types = spec.policy_types.as_deref().unwrap_or_default();
    (types.is_empty() || types.iter().any(|direction| direction == "Ingress"))
        && spec.pod_selector.iter().all(|selector| pod.satisfy(selector))
}

fn covers(listed: &NetworkPolicyPort, port: u16, port_name: &str) -> bool {
    listed.protocol.as_deref().is_none_or(|protocol| protocol == "TCP")
        && match &listed.port {
            None => true,
            Some(IntOrString::String(name)) => name == port_name,
            Some(IntOrString::Int(first)) => (*first..=listed.end_port.unwrap_or(*first)).contains(&port.into()),
        }
}

/// The name of the NetworkPolicy by which ebb keeps all but the proxies from a Service's pods.
pub fn policy_name(service: &str) -> String {
    names::child(service, "-ebb-proxy-only")
}

/// It takes the name as well as the label, so that a copy which a tenant has renamed is the tenant's.
pub fn is_written_by_ebb(policy: &NetworkPolicy) -> bool {
    policy.labels().get(keys::SERVICE).is_some_and(|service| policy_name(service) == policy.name_any())
}
