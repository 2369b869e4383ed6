//! Keeps each image that a Revision is pinned to by its id, for as long as that Revision exists.
//!
//! With the containerd image store, Docker deletes an image when a build takes over its last name, and with any
//! engine `image prune` does. So ebb gives such an image a name of its own.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use ebb_api::serving::Revision;
use ebb_net::Backoff;
use kube::{Api, Client};
use tokio::sync::{Mutex, Notify};

use crate::node::engine::{LazyEngine, is_image_id};

/// An image cannot be removed until the pods of its deleted Revision have stopped.
const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

#[derive(Default)]
pub struct PinnedImages {
    /// Each image's name and id, from when it is pinned until a Revision's status has the id.
    pending: Mutex<HashSet<(String, String)>>,
    outdated: Notify,
}

impl PinnedImages {
    /// The image's id, or `None` if the engine does not have the image.
    pub async fn pin(&self, engine: &LazyEngine, image: &str) -> anyhow::Result<Option<String>> {
        let engine = engine.get().await?;
        let mut pending = self.pending.lock().await;
        let Some(id) = engine.client.image_id(image).await? else { return Ok(None) };
        // The engine's store may be read-only or full, and the image runs all the same.
        if let Err(error) = engine.client.keep_image(&id).await {
            tracing::warn!("cannot tag {image}, so the engine may remove it once it is rebuilt: {error:#}");
        }
        pending.insert((image.into(), id.clone()));
        Ok(Some(id))
    }

    /// For a Revision with containers.
    pub fn on_revision_deleted(&self) {
        self.outdated.notify_one();
    }

    /// Corrects the tags now and after each deletion, for ever.
    pub async fn run(&self, engine: &LazyEngine, client: &Client) {
        let mut backoff = RETRY_BACKOFF;
        loop {
            match self.sync(engine, client).await {
                Ok(()) => self.outdated.notified().await,
                Err(error) => {
                    tracing::debug!("cannot update the tags of pinned images yet: {error:#}");
                    tokio::select! {
                        () = backoff.wait() => continue,
                        () = self.outdated.notified() => {}
                    }
                }
            }
            backoff.reset();
        }
    }

    async fn sync(&self, engine: &LazyEngine, client: &Client) -> anyhow::Result<()> {
        // With no engine there is nothing to correct.
        let Ok(engine) = engine.get().await else { return Ok(()) };
        let mut pending = self.pending.lock().await;
        // A cache could still lack a Revision whose image has just been pinned.
        let revisions = Api::<Revision>::all(client.clone()).list(&Default::default()).await?;
        let (wanted, kept) = (wanted_ids(&revisions.items, &mut pending), engine.client.kept_images().await?);
        let mut outcome = Ok(());
        for id in wanted.difference(&kept) {
            outcome = outcome.and(engine.client.keep_image(id).await);
        }
        for id in kept.difference(&wanted) {
            outcome = outcome.and(engine.client.release_image(id).await);
        }
        outcome
    }
}

/// Also removes from `pending` what no Revision waits for.
fn wanted_ids(revisions: &[Revision], pending: &mut HashSet<(String, String)>) -> BTreeSet<String> {
    let (mut wanted, mut unresolved) = (BTreeSet::new(), HashSet::new());
    for Revision { spec, status, .. } in revisions {
        match status.as_ref().filter(|status| !status.container_statuses.is_empty()) {
            Some(status) => {
                let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
                wanted.extend(containers.filter_map(|one| one.image_digest.clone()).filter(|image| is_image_id(image)));
            }
            None => {
                let containers = spec.pod.containers.iter().chain(spec.pod.init_containers.iter().flatten());
                unresolved.extend(containers.flat_map(|container| &container.image));
            }
        }
    }
    pending.retain(|(image, _)| unresolved.contains(image));
    wanted.extend(pending.iter().map(|(_, id)| id.clone()));
    wanted
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn image_is_wanted_from_its_lookup_until_its_last_revision_is_gone() {
        let revision = |image: &str, digest: Option<&str>| {
            let statuses = Value::from_iter(digest.map(|digest| json!({"name": "app", "imageDigest": digest})));
            let spec = json!({"containers": [{"image": image}]});
            serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": {"containerStatuses": statuses}}))
                .unwrap()
        };
        let revisions =
            [revision("old", Some("sha256:1")), revision("new", None), revision("far", Some("far@sha256:4"))];
        let pins = [("old", "sha256:1"), ("new", "sha256:2"), ("deleted", "sha256:3")];
        let mut pending = pins.map(|(image, id)| (image.into(), id.into())).into();
        assert_eq!(Vec::from_iter(wanted_ids(&revisions, &mut pending)), ["sha256:1", "sha256:2"]);
        assert_eq!(pending.len(), 1);
    }
}
