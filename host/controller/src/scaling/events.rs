//! Tells of a Revision's scaling in Events. They are written apart from the decisions, and dropped when too many wait.

use std::time::Duration;

use ebb_api::serving::Revision;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};

/// A Revision's Events take these many names in turn, which bounds them where nothing expires them.
const KEPT: u32 = 16;
const MAX_WAITING: usize = 256;

/// Lets the start of a pod go first.
const DELAY: Duration = Duration::from_millis(250);

#[derive(Serialize)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Default)]
pub struct Events {
    /// Each with its namespace and name.
    waiting: Mutex<Vec<(String, String, Value)>>,
    added: Notify,
}

impl Events {
    /// `counter` is the Revision's own.
    pub fn add(&self, revision: &Revision, counter: &mut u32, severity: Severity, reason: &str, message: String) {
        *counter = (*counter + 1) % KEPT;
        let (name, now) = (format!("{}.scaling-{counter:x}", revision.name_any()), format!("{:.0}", Timestamp::now()));
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": name, "ownerReferences": [revision.owner_ref(&())]},
            "involvedObject": revision.object_ref(&()), "source": {"component": "ebb"},
            "type": severity, "reason": reason, "message": message,
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_WAITING {
            waiting.push((revision.namespace().unwrap_or_default(), name, event));
            self.added.notify_one();
        }
    }

    pub async fn send(&self, client: &Client) {
        loop {
            self.added.notified().await;
            sleep(DELAY).await;
            let waiting = std::mem::take(&mut *self.waiting.lock());
            for (namespace, name, event) in waiting {
                let (api, owner) =
                    (Api::<Event>::namespaced(client.clone(), &namespace), PatchParams::apply("ebb").force());
                if let Err(error) = api.patch(&name, &owner, &Patch::Apply(event)).await {
                    tracing::debug!("cannot write the Event {namespace}/{name}: {error}");
                }
            }
        }
    }
}
