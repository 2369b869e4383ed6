//! One kind's cache together with the writes to that kind. The answer to each write goes into the cache.

use std::{ops::Deref, sync::Arc};

use ebb_api::status::HasConditions;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::watcher,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Cache, Kind, Tasks,
    apply::{self, MANAGER},
    kind::ApiScope,
};

pub struct CachedApi<K> {
    pub(crate) client: Client,
    cache: Arc<Cache<K>>,
    /// `None` for all.
    namespace: Option<&'static str>,
    selection: watcher::Config,
}

impl<K> Deref for CachedApi<K> {
    type Target = Cache<K>;

    fn deref(&self) -> &Cache<K> {
        &self.cache
    }
}

impl<K: Kind> CachedApi<K> {
    /// For every object of the kind.
    pub fn all_of(client: &Client) -> Self {
        Self::with_cache(client, Cache::default())
    }

    pub fn with_cache(client: &Client, cache: Cache<K>) -> Self {
        Self { client: client.clone(), cache: Arc::new(cache), namespace: None, selection: watcher::Config::default() }
    }

    pub fn in_namespace(self, namespace: &'static str) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self { selection: self.selection.labels(selector), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { selection: self.selection.fields(&format!("metadata.name={name}")), ..self }
    }

    /// Starts the watch, as one of `tasks`. The future is ready once the first list is in the cache.
    pub fn start(&self, tasks: &mut Tasks) -> impl Future<Output = ()> + Send + use<K> {
        let (cache, client) = (self.cache.clone(), self.client.clone());
        let (namespace, selection) = (self.namespace, self.selection.clone());
        tasks.spawn(format!("the watch of {}", K::plural(&())), async move {
            match namespace {
                Some(namespace) => cache.watch_in(&client, namespace, selection).await,
                None => cache.watch(&client, selection).await,
            }
        });
        let cache = self.cache.clone();
        async move { cache.synced().await }
    }

    /// For the namespace that `object` is in.
    pub fn api(&self, object: &K) -> Api<K> {
        K::Scope::api(self.client.clone(), object.meta().namespace.as_deref().unwrap_or_default())
    }

    pub async fn create(&self, object: &K) -> kube::Result<Arc<K>>
    where
        K: Serialize,
    {
        Ok(self.insert(self.api(object).create(&post_params(), object).await?))
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, object: &K, mut patch: Value) -> kube::Result<Arc<K>> {
        // The API server refuses to change a uid, so this cannot hit a later object of the same name.
        patch["metadata"]["uid"] = json!(object.uid());
        Ok(self.insert(self.api(object).patch(&object.name_any(), &patch_params(), &Patch::Merge(patch)).await?))
    }

    /// Writes nothing if `object` has this status already, or has been deleted.
    pub async fn update_status(&self, object: &K, status: K::Status) -> anyhow::Result<()>
    where
        K: HasConditions,
    {
        if object.status() == Some(&status) {
            return Ok(());
        }
        let patch = serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        match self.api(object).patch_status(&object.name_any(), &patch_params(), &Patch::Json::<()>(patch)).await {
            Ok(object) => drop(self.insert(object)),
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub async fn delete(&self, object: &K) -> kube::Result<()> {
        apply::delete(&self.api(object), &object.name_any(), object.uid()).await
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

pub(crate) fn post_params() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), dry_run: false }
}
