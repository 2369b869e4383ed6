//! Follows the Revisions, so that what the node keeps for each lasts as long as the Revision.

use std::sync::Arc;

use ebb_api::{serving::Revision, status::HasConditions};
use ebb_kube::Summaries;
use kube::runtime::watcher::Config;
use tokio::sync::mpsc;

use crate::node::{context::Context, pinned_images::PinnedImages};

#[derive(Clone, PartialEq)]
enum Workload {
    Containers,
    /// With its pinned image, once a shared runner serves it.
    Component(Option<String>),
}

fn workload(revision: &Revision) -> Workload {
    let served = revision.status.as_ref().filter(|_| revision.is_shared() && revision.is_ready());
    match revision.spec.is_wasm() {
        true => Workload::Component(served.and_then(|status| status.container_statuses.first()?.image_digest.clone())),
        false => Workload::Containers,
    }
}

/// Never returns.
pub async fn follow(node: Arc<Context>, pinned_images: Arc<PinnedImages>) {
    let (logs, (sender, mut served)) = (node.logs.clone(), mpsc::unbounded_channel());
    let revisions = Summaries::new(workload).on_change(move |key, old, new| match (old, new) {
        (_, Some(Workload::Component(Some(image)))) => drop(sender.send((key.clone(), image.clone()))),
        (Some(Workload::Containers), _) => pinned_images.on_revision_deleted(),
        (_, None) => logs.remove_revision(key),
        _ => {}
    });
    let keep_copies = async {
        while let Some((key, image)) = served.recv().await {
            if let Err(error) = node.components.ensure_copy(&key, &image).await {
                tracing::warn!("{key} runs from its compiled code, but its component has no copy: {error:#}");
            }
        }
    };
    tokio::join!(revisions.watch(&node.client, Config::default()), keep_copies);
}
