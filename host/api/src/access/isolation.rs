//! Applies the ingress rules of NetworkPolicies to a revision, whether or not it has pods.

use std::{collections::HashSet, sync::Arc};

use kube::ResourceExt;

use super::{
    caller::{Caller, Labels},
    policy::{IngressPolicy, Peer},
};
use crate::{
    pod::{APP_PORT_NAME, KSERVE_AGENT_PORT},
    serving::Revision,
};

/// Bounds what one tenant's policies cost the proxy for each revision and each request.
pub const MAX_PEERS: usize = 5000;

/// Bounds the size of a message.
const MAX_NAMED_POLICIES: usize = 5;

/// Who may call a revision that NetworkPolicies close to some callers.
#[derive(Debug)]
pub struct Isolation {
    pub namespace: String,
    /// The policies that select the revision's pods, such as `the NetworkPolicies a, b`.
    pub description: String,
    /// The port on which the pods take requests.
    pub port: u16,
    /// For each rule that covers that port, whom it admits.
    rules: Vec<Arc<[Peer]>>,
}

impl Isolation {
    /// `None` if anyone may call: no policy selects the revision's pods, or one admits everybody.
    pub fn of<'a>(revision: &Revision, policies: impl IntoIterator<Item = &'a IngressPolicy>) -> Option<Self> {
        let mut policies = policies.into_iter().peekable();
        policies.peek()?;
        match revision.expects_kserve_agent() {
            true => Self::of_port(revision, policies, KSERVE_AGENT_PORT, "agent-port"),
            false => Self::of_port(revision, policies, revision.spec.port(), APP_PORT_NAME),
        }
    }

    /// Like [`Self::of`], for any port of the revision's pods.
    pub fn of_port<'a>(
        revision: &Revision,
        policies: impl Iterator<Item = &'a IngressPolicy>,
        port: u16,
        port_name: &str,
    ) -> Option<Self> {
        let (namespace, labels) = (revision.namespace()?, Labels::from(&revision.pod_labels()));
        let selecting = Vec::from_iter(policies.filter(|policy| policy.selects(&namespace, &labels)));
        selecting.first()?;
        let covering = selecting.iter().flat_map(|policy| &policy.rules).filter(|rule| rule.covers(port, port_name));
        let mut rules: Vec<_> = covering.map(|rule| rule.peers.clone()).collect::<Option<_>>()?;
        let mut description = describe(&selecting);
        if rules.iter().map(|peers| peers.len().max(1)).sum::<usize>() > MAX_PEERS {
            rules = Vec::new();
            description += &format!(", since the proxy takes at most {MAX_PEERS} entries of `from` for one revision");
        }
        Some(Self { namespace, description, port, rules })
    }

    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.rules.iter().flat_map(|peers| peers.iter())
    }

    pub fn admits(&self, caller: Caller) -> bool {
        self.peers().any(|peer| match peer {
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

    /// Whether every rule that admits callers to `other` also applies here.
    pub fn admits_all_of(&self, other: &Self) -> bool {
        let own: HashSet<_> = self.rules.iter().map(Arc::as_ptr).collect();
        other.rules.iter().all(|rule| own.contains(&Arc::as_ptr(rule)))
    }
}

fn describe(policies: &[&IngressPolicy]) -> String {
    let mut names = Vec::from_iter(policies.iter().filter_map(|policy| policy.metadata.name.as_deref()));
    names.sort_unstable();
    let kind = if names.len() == 1 { "NetworkPolicy" } else { "NetworkPolicies" };
    let (named, others) = names.split_at(names.len().min(MAX_NAMED_POLICIES));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    format!("the {kind} {}{more}", named.join(", "))
}
