//! One running copy of a revision, which takes requests.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    /// For a pod, its uid.
    #[serde(rename = "pod")]
    pub id: String,
    /// `None` until the instance has one.
    pub address: Option<IpAddr>,
    pub state: InstanceState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InstanceState {
    /// The helper does not know, so the pod's Ready condition applies.
    Unknown,
    Ready,
    Unready,
    /// The instance takes no new requests, and waits for the proxies to drain it.
    Stopping,
}

impl InstanceState {
    pub fn is_ready(self) -> Option<bool> {
        (self != Self::Unknown).then_some(self == Self::Ready)
    }
}
