//! The Secrets that ebb keeps: in its own namespace, and beside each Revision.

use std::{collections::BTreeMap, sync::Arc};

use ebb_api::SYSTEM_NAMESPACE;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Client, Resource, ResourceExt, api::ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{CachedApi, Key};

/// `None` for an entry that is missing, empty or not text.
pub fn secret_text(secret: &Secret, entry: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(entry)?.0.clone()).ok().filter(|text| !text.is_empty())
}

/// A Secret of a Revision's helpers, without its content.
#[derive(Resource, Clone, Debug, Deserialize)]
#[resource(inherit = Secret)]
pub struct HelperSecret {
    pub metadata: ObjectMeta,
}

/// One Secret, with a watch of its own.
pub struct SystemSecret {
    pub cache: CachedApi<Secret>,
    name: &'static str,
}

impl SystemSecret {
    pub fn new(client: &Client, name: &'static str) -> Self {
        Self { cache: CachedApi::all_of(client).in_namespace(SYSTEM_NAMESPACE).named(name), name }
    }

    pub fn get(&self) -> Option<Arc<Secret>> {
        self.cache.get(&Key::new(SYSTEM_NAMESPACE, self.name))
    }

    /// Replaces all of its entries. Fails if another replica has changed it since the caller read `seen`.
    pub async fn write(
        &self,
        seen: Option<&Secret>,
        entries: impl IntoIterator<Item = (&str, String)>,
    ) -> kube::Result<Arc<Secret>> {
        let data = BTreeMap::from_iter(entries.into_iter().map(|(name, text)| (name.into(), ByteString(text.into()))));
        let Some(seen) = seen else {
            let (namespace, name) = (Some(SYSTEM_NAMESPACE.into()), Some(self.name.into()));
            let metadata = ObjectMeta { namespace, name, ..ObjectMeta::default() };
            return self.cache.create(&Secret { metadata, data: Some(data), ..Secret::default() }).await;
        };
        // A patch keeps the labels and annotations that others have added.
        let mut changes = Value::from_iter(seen.data.iter().flatten().map(|(name, _)| (name, Value::Null)));
        data.into_iter().for_each(|(name, bytes)| changes[name] = json!(bytes));
        self.cache.patch(seen, json!({"metadata": {"resourceVersion": seen.resource_version()}, "data": changes})).await
    }
}
