//! The Secrets that ebb keeps in its own namespace.

use std::sync::Arc;

use ebb_api::SYSTEM_NAMESPACE;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::Client;

use crate::{CachedApi, Key};

/// `None` for an entry that is missing, empty or not text.
pub fn secret_text(secret: &Secret, entry: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(entry)?.0.clone()).ok().filter(|text| !text.is_empty())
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
        let mut secret = seen.cloned().unwrap_or_default();
        (secret.metadata.namespace, secret.metadata.name) = (Some(SYSTEM_NAMESPACE.into()), Some(self.name.into()));
        secret.data = Some(entries.into_iter().map(|(entry, text)| (entry.into(), ByteString(text.into()))).collect());
        match seen {
            Some(_) => self.cache.replace(&secret).await,
            None => self.cache.create(&secret).await,
        }
    }
}
