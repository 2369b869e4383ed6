//! The messages between the controller and a proxy.

use std::time::Duration;

use ebb_responses::Responses;
use serde::{Deserialize, Serialize};

use crate::Instance;

/// A proxy reports this often, with or without load.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// How long a stopping proxy or webhook on a cluster goes on accepting connections, unless the operator sets another time.
/// A cloud's load balancer may send to a pod for tens of seconds after it has left its Service's endpoints.
pub const DEFAULT_DRAIN_TIME: Duration = Duration::from_secs(45);

/// How much longer a stopping proxy accepts connections while they keep coming.
pub const MAX_DRAIN_EXTENSION: Duration = Duration::from_secs(30);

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
    /// The proxy has no request on a stopping instance, and will send it none.
    Drained {
        #[serde(rename = "pod")]
        instance: String,
    },
    Refused(Refused),
    /// Comes before a report, for the revisions that this controller has asked to [`ToProxy::Measure`].
    Responses {
        revisions: Vec<MeasuredResponses>,
    },
    #[serde(other)]
    Unknown,
}

/// A caller that a revision's NetworkPolicies or its Service's annotations do not admit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    pub namespace: String,
    pub revision: String,
    /// `NAMESPACE/SERVICEACCOUNT`, or an address.
    pub caller: String,
    /// What the caller was told.
    pub message: String,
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
    /// The ids of the instances that have a request.
    pub busy: Vec<String>,
    /// The responses that the app has begun since the last report, whatever their status.
    #[serde(default)]
    pub answered: u32,
    /// The requests that have failed since the last report, in the app or for want of it.
    #[serde(default)]
    pub failed: u32,
}

/// A revision's requests that have ended since the last report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeasuredResponses {
    pub namespace: String,
    pub revision: String,
    pub responses: Responses,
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
    #[serde(rename = "pod")]
    Instance(Announcement),
    /// Starts or stops the reports of a revision's responses on this link.
    Measure { namespace: String, revision: String, wanted: bool },
    #[serde(other)]
    Unknown,
}

/// An instance's state, as reported by its helper. The controller has checked that the helper belongs to the instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    pub namespace: String,
    pub revision: String,
    /// Always has an address.
    #[serde(flatten)]
    pub instance: Instance,
    /// Whether the instance takes requests over TLS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not", rename = "tls")]
    pub has_tls: bool,
    /// Whether a proxy needs a hold on the instance before it sends a request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not", rename = "standby")]
    pub can_stand_by: bool,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InstanceState;

    /// During an upgrade, proxies and controllers of two releases are linked.
    #[test]
    fn wire_format_is_fixed() {
        let instance = Instance { id: "uid".into(), address: Some([10, 0, 0, 1].into()), state: InstanceState::Ready };
        let message = ToProxy::Instance(Announcement {
            namespace: "team".into(),
            revision: "app".into(),
            instance,
            has_tls: false,
            can_stand_by: false,
        });
        let line =
            r#"{"type":"pod","namespace":"team","revision":"app","pod":"uid","address":"10.0.0.1","state":"ready"}"#;
        assert_eq!(serde_json::to_string(&message).unwrap(), line);
        assert_eq!(serde_json::from_str::<ToProxy>(line).unwrap(), message);

        let drained = FromProxy::Drained { instance: "uid".into() };
        assert_eq!(serde_json::to_string(&drained).unwrap(), r#"{"type":"drained","pod":"uid"}"#);

        let measure = ToProxy::Measure { namespace: "team".into(), revision: "app".into(), wanted: true };
        let line = r#"{"type":"measure","namespace":"team","revision":"app","wanted":true}"#;
        assert_eq!(serde_json::to_string(&measure).unwrap(), line);
        assert_eq!(serde_json::from_str::<ToProxy>(&line.replace("measure", "later")).unwrap(), ToProxy::Unknown);

        let line = r#"{"type":"responses","revisions":[{"namespace":"team","revision":"app","responses":
            {"queue":{"buckets":[[0,1]],"micros":0},"app":{"buckets":[[5,1]],"micros":5},
            "total":{"buckets":[[5,1]],"micros":5},"statuses":[0,0,1,0,0,0]}}]}"#;
        let mut responses = Responses::default();
        responses.record(Duration::ZERO, Some(Duration::from_micros(5)), Some(200));
        let revisions = vec![MeasuredResponses { namespace: "team".into(), revision: "app".into(), responses }];
        assert_eq!(serde_json::from_str::<FromProxy>(line).unwrap(), FromProxy::Responses { revisions });
    }
}
