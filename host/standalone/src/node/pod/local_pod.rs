//! A pod that this node runs.

use std::{io, sync::Arc, time::Duration};

use ebb_kube::Key;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, ObjectMeta},
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    host_dir::HostDir,
    node::{
        context::Context,
        pod::{status::StatusWriter, template::Template},
    },
};

/// The time between the stop signal and SIGKILL for a container that is to restart, or when the node stops.
pub const SHORT_GRACE_PERIOD: Duration = Duration::from_secs(5);

pub struct LocalPod {
    pub node: Arc<Context>,
    pub template: Arc<Template>,
    pub metadata: ObjectMeta,
    pub key: Key,
    /// Cancelled when the pod is deleted, or the node stops.
    pub terminating: CancellationToken,
    pub status: StatusWriter,
}

impl LocalPod {
    pub fn new(
        node: Arc<Context>,
        template: Arc<Template>,
        metadata: ObjectMeta,
        terminating: CancellationToken,
    ) -> Self {
        let key = Key::new(metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default());
        Self {
            status: StatusWriter::new(&node.client, &key, &template.spec),
            node,
            template,
            metadata,
            key,
            terminating,
        }
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// The directory of the pod's files. It is made on first use and not kept open, since most pods have no files.
    pub fn dir(&self) -> io::Result<HostDir> {
        self.node.run_dir.ensure_subdir(self.uid(), 0o755)
    }

    pub async fn remove_dir(&self) {
        self.node.remove_pod_dir(self.uid().as_ref()).await;
    }

    /// Ends when a container that has just been sent its stop signal is to be killed.
    pub async fn grace_period(&self) {
        match self.terminating.is_cancelled() {
            true => self.full_grace_period().await,
            false => sleep(SHORT_GRACE_PERIOD.min(self.template.grace_period())).await,
        }
    }

    /// The pod's own grace period, unless the node stops meanwhile.
    pub async fn full_grace_period(&self) {
        let full = self.template.grace_period();
        self.node.stopping.run_until_cancelled(sleep(full.saturating_sub(SHORT_GRACE_PERIOD))).await;
        sleep(SHORT_GRACE_PERIOD.min(full)).await;
    }

    /// Removes the pod's logs, and the Pod from the API.
    pub async fn finish_deletion(self) {
        self.node.logs.remove(&self.key);
        if !self.node.stopping.is_cancelled() {
            let api = Api::<Pod>::namespaced(self.node.client.clone(), &self.key.namespace);
            // The Pod is gone already if it was deleted with no grace period.
            let _ = api.delete(&self.key.name, &DeleteParams::default().grace_period(0)).await;
        }
    }
}
