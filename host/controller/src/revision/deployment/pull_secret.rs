//! Gives a Revision's pods the login for the helper's image, from the pull secrets that the operator shares.

use std::collections::BTreeMap;

use ebb_api::{keys, names, serving::Revision, status::Condition};
use ebb_kube::{
    Cluster, Key,
    owners::{child_of, is_child},
};
use kube::ResourceExt;

use crate::pod_secrets;

/// Returns all the pull secrets that the pods must name, or `None` if the helper adds none.
pub async fn apply(
    cluster: &Cluster,
    revision: &Revision,
    helper_image: &str,
) -> anyhow::Result<Result<Option<Vec<String>>, Condition>> {
    let (key, name) = (Key::of(revision), copy_name(revision));
    let metadata = child_of(revision, &name, [(keys::REVISION.into(), revision.name_any())].into(), BTreeMap::new());
    let Some(copy) = pod_secrets::pull_secret(cluster, helper_image, metadata) else {
        delete(cluster, revision).await?;
        return Ok(Ok(None));
    };
    if let Err(refusal) = cluster.pull_secret_copies.apply_child(copy).await? {
        return Ok(Err(refusal));
    }
    // Kubernetes adds the service account's pull secrets only to a pod that names none.
    let mut names = match revision.spec.pod.image_pull_secrets.as_deref() {
        None | Some([]) => ebb_registry::pull_secrets(&cluster.client, &key.namespace, &revision.spec.pod).await?,
        Some(own) => own.iter().map(|secret| secret.name.clone()).collect(),
    };
    names.push(name);
    // Server-side apply refuses a list that repeats a name.
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(Ok(Some(names)))
}

pub async fn delete(cluster: &Cluster, revision: &Revision) -> kube::Result<()> {
    let copy = cluster.pull_secret_copies.get(&Key::of(revision).sibling(copy_name(revision)));
    match copy.filter(|copy| is_child(&**copy, revision)) {
        Some(copy) => cluster.pull_secret_copies.delete(&copy).await,
        None => Ok(()),
    }
}

fn copy_name(revision: &Revision) -> String {
    names::child(&revision.name_any(), "-helper-pull")
}
