//! The messages by which an app sleeps and wakes.
//!
//! The controller orders an app to sleep, but it does so only once no proxy has a hold on it. A hold is a connection from
//! a proxy to the pod's helper, and a proxy sends an app requests only while it has one. Opening a hold wakes the app.

use serde::{Deserialize, Serialize};

/// The port at which a helper takes holds. NetworkPolicies that were written for Knative admit it.
pub const PORT: u16 = 8012;

/// What the scaling loop wants of a revision's apps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    #[default]
    Wake,
    /// `since` tells one decision from the next.
    Sleep { since: i64 },
}

#[cfg(feature = "kubernetes")]
impl Order {
    /// From a PodAutoscaler's count, and the start of its standby. There is no order for a pod that is about to be
    /// deleted, so that a stopped app is not started for that.
    pub fn of(
        count: Option<i32>,
        since: Option<&k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime>,
    ) -> Option<Self> {
        let sleep = since.map(|since| Self::Sleep { since: since.0.as_microsecond() });
        sleep.or((count > Some(0)).then_some(Self::Wake))
    }
}

/// What a helper sends on a hold. The proxy sends nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToHolder {
    /// The app takes requests, and stays awake until the hold is closed. `has_woken` says that it was asleep.
    Awake { has_woken: bool },
    /// Asks the proxy to close the hold, unless it has a request for the app. It is repeated.
    Release,
    #[serde(other)]
    Unknown,
}
