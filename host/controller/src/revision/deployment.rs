//! Writes a Revision's Deployment, and the Secret that its helpers need.

mod credentials;
mod kserve;
mod launcher;
mod limits;
mod manifest;
mod probes;
mod pull_secret;
#[cfg(test)]
mod tests;
pub mod upgrade;
mod wasm;

use std::sync::Arc;

use anyhow::Context as _;
use ebb_api::{
    SYSTEM_NAMESPACE, keys,
    serving::{Revision, RevisionStatus},
    status::Condition,
};
use ebb_autoscaler::ScaleTarget;
use ebb_kube::{
    Cluster, Key,
    children::Child,
    owners::{is_child, is_orphan_of},
};
use futures::future::join4;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Resource, ResourceExt};
use serde_json::json;

use self::manifest::Helper;
use crate::context::{Context, Reconciliation};

/// A Deployment that can be written, since the Secrets for its pods exist.
pub struct Prepared {
    found: Option<Arc<Deployment>>,
    wanted: Deployment,
}

impl Prepared {
    pub async fn apply(self, cluster: &Cluster) -> anyhow::Result<Child<Deployment>> {
        cluster.deployments.apply_child_over(self.found, self.wanted).await
    }
}

/// The Deployment with the right name, whoever owns it.
pub fn find(cluster: &Cluster, revision: &Revision) -> Option<Arc<Deployment>> {
    cluster.deployments.get(&Key::of(revision).sibling(ScaleTarget::name(revision)))
}

/// Deletes the Deployment and the Secrets of its helpers. The pods finish their requests first.
pub async fn delete(Context { cluster, links, .. }: &Context, revision: &Revision) -> anyhow::Result<()> {
    discard_restored(cluster, revision).await?;
    if let Some(found) = find(cluster, revision).filter(|found| is_child(&**found, revision)) {
        let deleted = cluster.deployments.delete(&*found).await;
        deleted.with_context(|| format!("cannot delete the Deployment {:?}", found.name_any()))?;
    }
    let name = links.certificates.authority().map(|authority| credentials::secret_name(revision, &authority));
    if let Some(secret) = name.and_then(|name| cluster.helper_secrets.get(&Key::of(revision).sibling(name))) {
        cluster.helper_secrets.delete(&*secret).await.context("cannot delete the Secret of its helpers")?;
    }
    pull_secret::delete(cluster, revision).await.context("cannot delete the pull secret of its helpers")
}

/// A first pod waits for these calls, so they are made together.
pub async fn prepare(
    pass: &Reconciliation<'_>,
    revision: &Revision,
    status: &RevisionStatus,
    helper_image: String,
) -> anyhow::Result<Result<Prepared, Condition>> {
    let (cluster, config) = (&pass.cluster, pass.cluster.config());
    let authority = pass.links.certificates.authority().context("the certificate authority is not loaded")?;
    let runs_helpers = cluster.environment.capabilities.runs_helpers;
    discard_restored(cluster, revision).await?;
    let (cached, key) = (find(cluster, revision), Key::of(revision).sibling(ScaleTarget::name(revision)));
    let found = cluster.deployments.find_any(&key);
    let (found, image_pull_secrets, demanded) = if runs_helpers {
        // A pod that starts before its Secret exists waits for the kubelet's next try.
        let secret = credentials::create_if_missing(cluster, revision, &authority, pass.now);
        let pull_secrets = pull_secret::apply(cluster, revision, &helper_image);
        let demanded = limits::demanded(cluster, revision, cached.as_deref());
        let (secret, pull_secrets, demanded, found) = join4(secret, pull_secrets, demanded, found).await;
        match secret?.and(pull_secrets?) {
            Ok(names) => (found?, names, demanded?),
            Err(refusal) => return Ok(Err(refusal)),
        }
    } else {
        (found.await?, None, None)
    };
    let controller = cluster.environment.service_host(SYSTEM_NAMESPACE, "ebb-controller");
    let helper = Helper {
        image: helper_image,
        // With the final dot, a new pod does not try each of its DNS search domains first.
        controller: format!("{controller}.:{}", ebb_link::PORT),
        secret: credentials::secret_name(revision, &authority),
        has_launcher: runs_helpers,
        has_tls: runs_helpers && config.network.has_internal_tls,
        image_pull_secrets,
        demanded,
        pull_secrets: match revision.spec.is_wasm() {
            true => {
                ebb_registry::pull_secrets(&cluster.client, &Key::of(revision).namespace, &revision.spec.pod).await?
            }
            false => Vec::new(),
        },
    };
    let wanted = manifest::build(revision, status, &helper, &config.deployment)?;
    Ok(Ok(Prepared { found, wanted }))
}

/// A Deployment from a backup selects pods by the uid that its Revision had then, and a selector cannot change. So this
/// makes that deleted Revision its owner again, and Kubernetes then deletes the Deployment with its pods.
async fn discard_restored(cluster: &Cluster, revision: &Revision) -> anyhow::Result<()> {
    if let Some(found) = find(cluster, revision)
        && is_orphan_of(&*found, revision)
        && let Some(earlier) =
            found.labels().get(keys::REVISION_UID).filter(|uid| Some(*uid) != revision.uid().as_ref())
    {
        let mut owner = json!(revision.owner_ref(&()));
        owner["uid"] = json!(earlier);
        let patched = cluster.deployments.patch(&*found, json!({"metadata": {"ownerReferences": [owner]}}));
        patched.await.with_context(|| format!("cannot replace the Deployment {:?}", found.name_any()))?;
    }
    Ok(())
}
