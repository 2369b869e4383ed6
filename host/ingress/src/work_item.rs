//! The keys of the ingress loop's queue.

use std::fmt;

use ebb_kube::Key;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkItem {
    Ingress(Key),
    /// The Service in this namespace through which gateways reach the proxies.
    ProxyService(String),
}

impl fmt::Display for WorkItem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ingress(key) => write!(formatter, "KIngress {key}"),
            Self::ProxyService(namespace) => write!(formatter, "the gateways' Service in {namespace}"),
        }
    }
}

impl WorkItem {
    /// How the annotation on each of the item's objects names the item.
    pub fn owner(&self) -> String {
        match self {
            Self::Ingress(key) => format!("ingress/{key}"),
            Self::ProxyService(namespace) => format!("gateways/{namespace}"),
        }
    }

    pub fn of_owner(owner: &str) -> Option<Self> {
        match owner.split('/').collect::<Vec<_>>()[..] {
            ["ingress", namespace, name] => Some(Self::Ingress(Key::new(namespace, name))),
            ["gateways", namespace] => Some(Self::ProxyService(namespace.into())),
            _ => None,
        }
    }
}
