//! The Secret with which a Revision's helpers prove whose they are. Someone who may only view a pod cannot read it.

use ebb_api::{keys, names, serving::Revision};
use ebb_kube::{Cluster, Key, children::Child, owners::child_of, secrets::HelperSecret};
use ebb_link::{Authority, Principal};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::pod_secrets;

/// A running helper cannot take new credentials. So the name changes with the root, and that replaces the pods. It also
/// changes with the uid, so that a Secret from a backup is not mistaken for this one.
pub fn secret_name(revision: &Revision, authority: &Authority) -> String {
    let hash = names::hash(format!("{} {}", revision.uid().unwrap_or_default(), authority.id()));
    format!("{}-helper-{}", revision.name_any(), &hash[..10])
}

pub async fn create_if_missing(
    cluster: &Cluster,
    revision: &Revision,
    authority: &Authority,
    now: Timestamp,
) -> anyhow::Result<Child<HelperSecret>> {
    let (name, uid) = (secret_name(revision, authority), revision.uid().unwrap_or_default());
    if let Some(found) = cluster.helper_secrets.get(&Key::of(revision).sibling(&name)) {
        return Ok(Ok(found));
    }
    let metadata = child_of(revision, &name, [(keys::REVISION.into(), revision.name_any())].into(), Default::default());
    let secret = pod_secrets::credentials(metadata, Principal::Revision(&uid), authority, now)?;
    cluster.helper_secrets.create_from(&secret).await
}
