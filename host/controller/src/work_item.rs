//! The items of the reconcile queue.

use std::fmt;

use ebb_kube::Key;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkItem {
    Service(Key),
    Configuration(Key),
    Revision(Key),
    Route(Key),
    DomainMapping(Key),
    /// A namespace's shared runner, by the key of its Deployment.
    Runner(Key),
}

impl WorkItem {
    /// A KIngress has the name of its owner, and only a DomainMapping has dots in its name.
    pub fn owner_of_ingress(ingress: Key) -> Self {
        if ingress.name.contains('.') { Self::DomainMapping(ingress) } else { Self::Route(ingress) }
    }

    pub fn kind_and_key(&self) -> (&'static str, &Key) {
        match self {
            Self::Service(key) => ("Service", key),
            Self::Configuration(key) => ("Configuration", key),
            Self::Revision(key) => ("Revision", key),
            Self::Route(key) => ("Route", key),
            Self::DomainMapping(key) => ("DomainMapping", key),
            Self::Runner(key) => ("Runner", key),
        }
    }
}

impl fmt::Display for WorkItem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (kind, key) = self.kind_and_key();
        write!(formatter, "{kind} {key}")
    }
}
