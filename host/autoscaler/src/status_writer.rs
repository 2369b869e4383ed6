//! Writes a PodAutoscaler's status, and then the Events about the change.

use std::sync::Arc;

use ebb_api::{autoscaling::PodAutoscaler, serving::Revision};
use ebb_kube::{Cluster, events::Events};

use crate::plan::StatusUpdate;

/// How many Events of scaling a Revision keeps.
const EVENT_SLOTS: u32 = 16;

pub struct StatusWriter {
    cluster: Arc<Cluster>,
    events: Events,
}

impl StatusWriter {
    pub fn new(cluster: Arc<Cluster>) -> Arc<Self> {
        Arc::new(Self { cluster, events: Events::default() })
    }

    pub async fn write(
        &self,
        autoscaler: &PodAutoscaler,
        revision: &Revision,
        update: StatusUpdate,
        event_slot: &mut u32,
    ) -> anyhow::Result<()> {
        self.cluster.autoscalers.update_status(autoscaler, update.status).await?;
        for event in update.events {
            *event_slot = (*event_slot + 1) % EVENT_SLOTS;
            self.events.add(revision, &format!("scaling-{event_slot:x}"), event.severity, &event.reason, event.message);
        }
        Ok(())
    }

    pub async fn send_events(&self) {
        self.events.send(&self.cluster.client, || false).await;
    }
}
