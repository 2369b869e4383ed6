//! What decides whether a caller is let in. A proxy keeps this for every pod of the cluster, so it is compact.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::Entries;

/// Labels as one string, `KEY=VALUE,KEY=VALUE`. Kubernetes allows neither separator in a key or a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<str>);

impl From<&Entries> for Labels {
    fn from(entries: &Entries) -> Self {
        Self(Vec::from_iter(entries.iter().map(|(key, value)| format!("{key}={value}"))).join(",").into())
    }
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn contain(&self, wanted: &Entries) -> bool {
        wanted.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    /// An empty selector matches any labels, and one with an unknown operator matches none.
    pub fn satisfy(&self, selector: &LabelSelector) -> bool {
        selector.match_labels.iter().all(|wanted| self.contain(wanted))
            && selector.match_expressions.iter().flatten().all(|requirement| {
                let value = self.get(&requirement.key);
                let is_listed = requirement.values.iter().flatten().any(|listed| Some(&**listed) == value);
                match requirement.operator.as_str() {
                    "In" => is_listed,
                    "NotIn" => !is_listed,
                    "Exists" => value.is_some(),
                    "DoesNotExist" => value.is_none(),
                    _ => false,
                }
            })
    }
}

/// What the replicas of one pod have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Workload {
    pub namespace: Box<str>,
    pub service_account: Box<str>,
    pub labels: Labels,
}

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub address: IpAddr,
    /// With the labels of its namespace. `None` if the address is not known to be one pod's.
    pub pod: Option<(&'a Workload, &'a Labels)>,
}
