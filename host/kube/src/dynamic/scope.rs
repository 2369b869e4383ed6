//! What an informer watches, which of its objects a caller asks for, and why it may have none.

use ebb_api::{access::IndexKey, status::Condition};

use crate::Key;

/// An `apiVersion` and a `kind`.
pub type KindName = (String, String);

/// What one watch covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct WatchScope {
    pub api_version: String,
    pub kind: String,
    /// `None` for all.
    pub namespace: Option<String>,
    pub labels: &'static str,
    pub fields: &'static str,
}

impl WatchScope {
    pub fn of(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), ..Self::default() }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }
}

/// Some of the objects of one watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selector {
    /// Also every object of cluster scope, under the empty name.
    Namespace(String),
    Object(Key),
    /// The EndpointSlices of this Service.
    Service(Key),
    /// What has this build's label.
    Build(Key),
    /// What was written for this owner: see [`crate::managed`].
    Owner(String),
    /// The NetworkPolicies that may concern the pods with this namespace and label.
    Pods(IndexKey),
}

/// Why a kind cannot be watched.
#[derive(Clone, Debug, PartialEq)]
pub enum Unavailable {
    NotInstalled(WatchScope),
    Forbidden(WatchScope),
}

impl From<Unavailable> for Condition {
    fn from(unavailable: Unavailable) -> Self {
        match unavailable {
            Unavailable::NotInstalled(WatchScope { api_version, kind, .. }) => Self::failed(
                "KindNotInstalled",
                format!(
                    "The CustomResourceDefinition of {kind} ({api_version}) is not installed. Check the spelling, \
                     or install what serves it."
                ),
            ),
            Unavailable::Forbidden(WatchScope { api_version, kind, .. }) => Self::failed(
                "Forbidden",
                format!(
                    "The service account ebb-controller may not list and watch {kind} ({api_version}). Give it a role."
                ),
            ),
        }
    }
}
