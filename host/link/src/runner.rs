//! The settings of a shared runner, and its messages.
//!
//! A runner opens no connection to ebb. The leading controller and each proxy connect to it, and begin with a [`Hello`].

use std::{collections::BTreeMap, fmt, net::SocketAddr, time::Duration};

use ebb_api::{keys, pod::Pod, wasm::Settings};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

/// For the controller and the proxies, with mutual TLS.
pub const PORT: u16 = 8013;

/// For the kubelet. The runner is ready once it has loaded all that it was first assigned, except what no runner can load.
pub const HEALTH_PORT: u16 = 8022;
pub const READY_PATH: &str = "/ready";
pub const LIVE_PATH: &str = "/live";

/// The most bytes that the runner's container may use. Its credentials come in [`crate::helper::CREDENTIAL_VARIABLES`].
pub const MEMORY_VARIABLE: &str = "EBB_RUNNER_MEMORY";

/// A volume on disk, for compiled code.
pub const CODE_DIRECTORY: &str = "/code";
/// A volume in memory, for the assignments and their files, which may be secret.
pub const STATE_DIRECTORY: &str = "/state";

/// The most revisions that a runner takes.
pub const MAX_REVISIONS: usize = 10_000;

/// Both ends of a link send something this often.
pub const HEARTBEAT: Duration = Duration::from_secs(2);
/// A link with no message for this long has ended.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

/// The longest message that a runner takes, and the longest that the controller takes from a runner.
pub const MAX_ASSIGNMENT_BYTES: usize = crate::channel::LARGE_MESSAGE_BYTES;
pub const MAX_REPORT_BYTES: usize = 64 << 10;

/// Where a runner's pod listens. One that is being deleted still serves. Only where the pods share an address does an
/// annotation give the port; on a cluster a tenant could set it.
pub fn address(pod: &Pod, pods_share_address: bool) -> Option<SocketAddr> {
    let annotated = || pod.metadata.annotations.as_ref()?.get(keys::HOST_PORT)?.parse().ok();
    let port = if pods_share_address { annotated()? } else { PORT };
    pod.status.ip.filter(|_| !pod.has_ended()).map(|ip| SocketAddr::new(ip, port))
}

/// The client's first message. The runner answers with a [`Welcome`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Hello {
    /// [`FromController`] and [`ToController`] follow. This link replaces an earlier controller's.
    Controller,
    /// [`FromProxy`] and [`ToProxy`] follow.
    Proxy,
    /// HTTP follows, from a proxy. The requests of one instance share its memory and processor limits.
    Requests { revision_uid: String, instance: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Welcome {
    Accepted,
    /// The runner cannot serve that revision.
    #[serde(other)]
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromController {
    /// The private authorities that the controller trusts, in DER, for pulls. Components do not trust them.
    Authorities {
        for_all_hosts: Vec<ByteString>,
        for_local_hosts: Vec<ByteString>,
    },
    /// Adds a revision, or replaces its assignment. The same assignment again changes nothing.
    Assign(Box<Assignment>),
    Remove {
        revision_uid: String,
    },
    /// The controller cannot work out this revision's assignment. A runner that has one keeps it, and another does not
    /// wait for it.
    Keep {
        revision_uid: String,
    },
    /// Every revision that the runner should have, whether or not it has been assigned yet. The runner removes the
    /// others. A new runner is not ready before it has had this message, and an assignment for each revision that is
    /// in it and has not been removed since.
    Retain {
        revision_uids: Vec<String>,
        /// Those that a runner serves now. A new runner is not ready while it fails to load one of them, so that a
        /// rollout does not end the runner that has it.
        served_uids: Vec<String>,
    },
    /// No runner serves this revision any more.
    Unserved {
        revision_uid: String,
    },
    /// Whether the revision's policy wants an instance. If so, its code stays in memory and is compiled first.
    Active {
        revision_uid: String,
        is_active: bool,
    },
    /// Asks for [`ToController::Measured`]. The first in a while only starts the measuring, and gets no answer.
    Measure {
        revision_uid: String,
    },
    #[serde(other)]
    Heartbeat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToController {
    /// Sent for each revision when the link opens, and at each change.
    Revision { revision_uid: String, state: LoadState },
    /// The runner's heartbeat. The first follows the states with which the link opens.
    Usage(Usage),
    /// The answer to [`FromController::Measure`].
    Measured { revision_uid: String, usage: RevisionUsage },
    #[serde(other)]
    Unknown,
}

/// How far a runner is with one revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum LoadState {
    /// Waiting for its turn, being pulled, or being compiled.
    Loading,
    /// The last attempt has failed, as a pull may, and the runner keeps trying.
    Retrying {
        message: String,
    },
    /// The component cannot run, however often it is tried.
    Invalid {
        message: String,
    },
    Ready,
}

/// Since the last report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// The share of time in which its threads were running components, from 0 to 1. Compiling does not count.
    pub busy: f32,
    /// The share of the memory for components that is in use, from 0 to 1. It is 1 for a while after memory was refused.
    pub memory: f32,
}

/// What the requests of one revision use in one runner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RevisionUsage {
    /// The average since the last question.
    pub cpu_cores: f64,
    /// What the requests that are running hold.
    pub memory_bytes: u64,
}

/// All that a runner needs to serve one revision.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub revision_uid: String,
    pub revision: String,
    /// Empty if the Revision belongs to no Service.
    pub service: String,
    pub settings: Settings,
    pub environment: Vec<(String, String)>,
    /// By the path at which each is mounted.
    pub volumes: BTreeMap<String, Files>,
    /// Each one's name, and its entries if it exists.
    pub pull_secrets: Vec<(String, Option<Files>)>,
}

/// By relative path.
pub type Files = BTreeMap<String, ByteString>;

impl Assignment {
    /// The bytes of its variables and files.
    pub fn size(&self) -> usize {
        let files = self.volumes.values().chain(self.pull_secrets.iter().flat_map(|(_, files)| files)).flatten();
        let variables = self.environment.iter().map(|(name, value)| name.len() + value.len());
        files.map(|(path, content)| path.len() + content.0.len()).chain(variables).sum()
    }
}

/// Shows no secret.
impl fmt::Debug for Assignment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Assignment").field("revision", &self.revision).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromProxy {
    /// Requests wait for this revision, so it is compiled first.
    Wanted { revision_uid: String },
    /// The proxy has no request on this stopping runner, and will send it none.
    Released,
    #[serde(other)]
    Heartbeat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToProxy {
    /// Every revision that the runner can serve. It is the first message.
    All {
        revision_uids: Vec<String>,
    },
    Added {
        revision_uid: String,
    },
    Removed {
        revision_uid: String,
    },
    /// The runner ends once every proxy has released it.
    Stopping,
    #[serde(other)]
    Heartbeat,
}
