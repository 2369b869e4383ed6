//! What a pod's containers can refer to.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};

use crate::Key;

/// The entries of a ConfigMap or a Secret.
pub type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

pub trait PodSources: Sync {
    fn namespace(&self) -> &str;

    /// `None` if the source does not exist.
    fn read(
        &self,
        kind: SourceKind,
        name: &str,
        is_optional: bool,
    ) -> impl Future<Output = anyhow::Result<Option<Arc<Data>>>> + Send;

    /// A `fieldPath` of the downward API.
    fn field(&self, path: &str) -> anyhow::Result<String>;

    /// Called with the size of each variable and file. An error ends the work, since references can multiply a size.
    fn count(&self, _bytes: usize) -> anyhow::Result<()> {
        Ok(())
    }
}

impl SourceKind {
    /// Asks the API. Returns the resource version with the entries.
    pub async fn get(self, client: &Client, key: &Key) -> kube::Result<Option<(String, Data)>> {
        let (client, Key { namespace, name }) = (client.clone(), key);
        let found = match self {
            // The name becomes part of a URL, and no object has an invalid name.
            _ if !is_object_name(name) => None,
            Self::Secret => {
                let secret = Api::<Secret>::namespaced(client, namespace).get_opt(name).await?;
                secret.map(|secret| (secret.metadata, None, secret.data))
            }
            Self::ConfigMap => {
                let map = Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?;
                map.map(|map| (map.metadata, map.data, map.binary_data))
            }
        };
        Ok(found.map(|(metadata, texts, binaries)| {
            let texts = texts.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
            let binaries = binaries.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
            (metadata.resource_version.unwrap_or_default(), texts.chain(binaries).collect())
        }))
    }
}

/// Splits `metadata.labels['app']` into the field and the key.
pub fn split_field_path(path: &str) -> (&str, Option<&str>) {
    let parts = path.strip_suffix("']").and_then(|rest| rest.split_once("['"));
    parts.map_or((path, None), |(field, key)| (field, Some(key)))
}

/// An optional source that does not exist has no entries.
pub async fn entries(
    pod: &impl PodSources,
    kind: SourceKind,
    name: &str,
    optional: Option<bool>,
) -> anyhow::Result<Arc<Data>> {
    let is_optional = optional == Some(true);
    let found = pod.read(kind, name, is_optional).await?.or(is_optional.then(Arc::default));
    found.with_context(|| format!("the {kind:?} {name:?} is not in the namespace {}; create it", pod.namespace()))
}

/// Unlike in a host's name, a part between dots may be of any length.
fn is_object_name(name: &str) -> bool {
    let is_allowed = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-');
    name.len() <= 253 && name.split('.').all(|part| !part.is_empty() && part.chars().all(is_allowed))
}
