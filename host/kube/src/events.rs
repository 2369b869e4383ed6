//! Writes Kubernetes Events. A task of their own writes them, and drops them when too many wait.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};

use crate::{
    Kind,
    apply::{Apply, MANAGER},
};

const MAX_WAITING: usize = 256;

/// Lets the writes that start a pod reach the API server first.
const DELAY: Duration = Duration::from_millis(250);

/// How many times that delay is repeated while reconciles are waiting.
const MAX_DELAYS: u32 = 60;

#[derive(Debug, PartialEq, Serialize)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Default)]
pub struct Events {
    /// Each with its namespace and name. `None` while nothing sends them, as in a replica that does not lead.
    waiting: Mutex<Option<Vec<(String, String, Value)>>>,
    added: Notify,
}

struct Sending<'a>(&'a Events);

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        *self.0.waiting.lock() = None;
    }
}

impl Events {
    /// Replaces the object's last Event in the same `slot`. That bounds their number under `ebb up`, where none expires.
    pub fn add(&self, object: &impl Kind, slot: &str, severity: Severity, reason: &str, message: String) {
        let mut waiting = self.waiting.lock();
        let room = if severity == Severity::Normal { MAX_WAITING / 2 } else { MAX_WAITING };
        let Some(waiting) = waiting.as_mut().filter(|waiting| waiting.len() < room) else { return };
        let (name, now) = (format!("{}.{slot}", object.name_any()), format!("{:.0}", Timestamp::now()));
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": name, "ownerReferences": [object.owner_ref(&())]},
            "involvedObject": object.object_ref(&()), "source": {"component": "ebb"},
            "type": severity, "reason": reason, "message": message,
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        waiting.push((object.namespace().unwrap_or_default(), name, event));
        self.added.notify_one();
    }

    pub async fn send(&self, client: &Client, has_backlog: impl Fn() -> bool) {
        *self.waiting.lock() = Some(Vec::new());
        let _sending = Sending(self);
        loop {
            self.added.notified().await;
            for _ in 0..MAX_DELAYS {
                sleep(DELAY).await;
                if !has_backlog() {
                    break;
                }
            }
            let waiting = self.waiting.lock().replace(Vec::new());
            for (namespace, name, event) in waiting.unwrap_or_default() {
                let api = Api::<Event>::namespaced(client.clone(), &namespace);
                if let Err(error) = Apply::by(MANAGER).send(&api, &name, &Value::Null, event).await {
                    tracing::debug!("cannot write the Event {namespace}/{name}: {error}");
                }
            }
        }
    }
}
