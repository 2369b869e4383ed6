//! What the controller and a proxy say to each other.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::InstanceState;

/// A proxy reports this often, with or without load.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum FromProxy {
    /// Every revision that had load since the last report.
    Report {
        loads: Vec<Load>,
    },
    /// A revision's queue has grown.
    Demand(Demand),
    Serving(Serving),
    /// The proxy has no request on a stopping pod, and will send it none.
    Drained {
        pod: String,
    },
    #[serde(other)]
    Unknown,
}

/// The requests that a revision has now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Demand {
    pub namespace: String,
    pub revision: String,
    pub in_flight: u32,
    pub queued: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    pub now: Demand,
    /// The average since the last report, of running and queued requests.
    pub concurrency: f32,
    /// Arrivals a second.
    pub requests: f32,
    /// The uids of the pods that have a request.
    pub busy: Vec<String>,
    /// The responses that the app has begun since the last report, whatever their status.
    #[serde(default)]
    pub answered: u32,
}

/// Which version of a KIngress a proxy serves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Serving {
    pub namespace: String,
    pub name: String,
    /// `None` while a certificate is missing, and once the KIngress is gone.
    pub fingerprint: Option<String>,
    /// Why some host of that version is not served.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToProxy {
    Pod(Announcement),
    Trust(Trust),
    #[serde(other)]
    Unknown,
}

/// The hops whose forwarding headers are believed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trust {
    /// The gateways' pods, on every listener but the public one.
    pub gateways: BTreeSet<IpAddr>,
    /// Those of them that serve cluster-local hosts.
    #[serde(default)]
    pub local_gateways: BTreeSet<IpAddr>,
    /// `trusted-proxies`.
    pub networks: Vec<IpNet>,
}

/// What a pod's helper says of it. The controller has checked that the helper speaks for this pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    pub namespace: String,
    pub revision: String,
    /// The pod's uid.
    pub pod: String,
    pub address: IpAddr,
    pub state: InstanceState,
}
