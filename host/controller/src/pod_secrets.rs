//! The Secrets that a pod needs to run ebb's own image: its credentials, and the login for that image.

use std::collections::BTreeMap;

use ebb_api::{image, keys};
use ebb_kube::Cluster;
use ebb_link::{Authority, Credentials, Principal, ROOT_LIFE, helper::CREDENTIAL_VARIABLES};
use ebb_registry::Keyring;
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::{Value, json};

/// A running pod cannot take new credentials, so they last as long as the root.
pub fn credentials(
    metadata: ObjectMeta,
    principal: Principal,
    authority: &Authority,
    now: Timestamp,
) -> Result<Secret, ebb_link::Error> {
    let mut credentials = authority.issue(principal, now.into(), ROOT_LIFE)?;
    // The pod would trust a previous root for ever.
    credentials.roots.clone_from(&authority.root);
    let data = credentials.into_entries().map(|(entry, text)| (entry.into(), ByteString(text.into()))).collect();
    // Kubelets do not watch an immutable Secret.
    Ok(Secret { immutable: Some(true), ..labelled_secret(metadata, keys::HELPER_SECRET, data) })
}

/// Not a volume, which would slow the start.
pub fn credential_variables(secret: &str) -> impl Iterator<Item = Value> {
    let variable =
        move |(name, key)| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    CREDENTIAL_VARIABLES.into_iter().zip(Credentials::ENTRIES).map(variable)
}

/// `None` if the pull secrets that the operator shares have no login for the image.
///
/// A tenant can read the copy. So it holds one login, for that image's repository, and nothing else of the original.
pub fn pull_secret(cluster: &Cluster, image: &str, metadata: ObjectMeta) -> Option<Secret> {
    let (mut shared, mut keyring) = (cluster.shared_pull_secrets.all(), Keyring::default());
    if shared.is_empty() {
        return None;
    }
    shared.sort_by_key(|secret| secret.name_any());
    shared.iter().for_each(|secret| keyring.add(&secret.name_any(), Some(secret)));
    let image = image::parse(image).ok()?;
    let login = keyring.logins(&image).matching.into_iter().next()?;
    let repository = format!("{}/{}", image.registry(), image.repository());
    let config = json!({"auths": {repository: {"username": login.username, "password": login.password}}});
    let data = [(".dockerconfigjson".into(), ByteString(config.to_string().into()))].into();
    let secret = labelled_secret(metadata, keys::PULL_SECRET_COPY, data);
    Some(Secret { type_: Some("kubernetes.io/dockerconfigjson".into()), ..secret })
}

/// `label` is the one by which its cache selects it.
fn labelled_secret(mut metadata: ObjectMeta, label: &str, data: BTreeMap<String, ByteString>) -> Secret {
    metadata.labels.get_or_insert_default().insert(label.into(), "true".into());
    Secret { metadata, data: Some(data), ..Secret::default() }
}
