//! A runner's credentials, and the pull secret for its image.

use ebb_api::{names, status::Condition, wasm::runner::NAME};
use ebb_kube::{Cluster, Key, children::NOT_OWNED, owners::is_child};
use ebb_link::{Authority, Principal};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::PodSpec};
use kube::api::ObjectMeta;

use super::manifest::child_metadata;
use crate::{context::Reconciliation, pod_secrets};

const PULL_SECRET: &str = "ebb-runner-pull";

/// The name of the credentials. It changes with the root, and that replaces the pods.
pub fn name(authority: &Authority) -> String {
    format!("{NAME}-{}", &names::hash(authority.id())[..10])
}

/// Kubernetes adds the service account's pull secrets only to a pod that names none.
pub async fn pull_secret_names(cluster: &Cluster, key: &Key) -> anyhow::Result<Vec<String>> {
    if pod_secrets::pull_secret(cluster, &cluster.environment.helper_image, ObjectMeta::default()).is_none() {
        return Ok(Vec::new());
    }
    let mut names = ebb_registry::pull_secrets(&cluster.client, &key.namespace, &PodSpec::default()).await?;
    names.push(PULL_SECRET.into());
    // Server-side apply refuses a list that repeats a name.
    names.sort();
    names.dedup();
    Ok(names)
}

/// The inner error is why a pod could not start yet.
pub async fn apply(
    pass: &Reconciliation<'_>,
    deployment: &Deployment,
    authority: &Authority,
) -> anyhow::Result<Result<(), Condition>> {
    let (cluster, key) = (&pass.cluster, Key::of(deployment).sibling(name(authority)));
    let credentials = match cluster.helper_secrets.get(&key) {
        Some(found) if is_child(&*found, deployment) => Ok(()),
        // An earlier Deployment's would be deleted under the new pods, and one from a backup would outlive them.
        Some(found) => {
            cluster.helper_secrets.delete(&found).await?;
            Err(Condition::waiting(NOT_OWNED, format!("Waiting for the earlier Secret {:?} to be deleted.", key.name)))
        }
        None => {
            let (metadata, principal) = (child_metadata(deployment, &key.name), Principal::Runner(&key.namespace));
            let secret = pod_secrets::credentials(metadata, principal, authority, pass.now)?;
            cluster.helper_secrets.create_from(&secret).await?.map(drop)
        }
    };
    let metadata = child_metadata(deployment, PULL_SECRET);
    if let Some(copy) = pod_secrets::pull_secret(cluster, &cluster.environment.helper_image, metadata) {
        return Ok(credentials.and(cluster.pull_secret_copies.apply_child(copy).await?.map(drop)));
    }
    if let Some(copy) =
        cluster.pull_secret_copies.get(&key.sibling(PULL_SECRET)).filter(|it| is_child(&**it, deployment))
    {
        cluster.pull_secret_copies.delete(&copy).await?;
    }
    Ok(credentials)
}
