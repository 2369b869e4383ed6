//! Holds every object in memory. All changes go through [`Store::commit`].

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::Context;
use ebb_api::yaml::MAX_OBJECT_BYTES;
use http::StatusCode;
use serde_json::Value;
use tokio::sync::Notify;

use crate::{
    apiserver::{
        collection::{Collection, Objects, WriteGuard},
        disk::Disk,
        error::{ApiError, ApiResult},
        kinds::{self, Kind},
        object::Object,
        persistence::Persistence,
    },
    data_dir::DataDir,
};

/// Who asks for a write.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// A part of ebb. Its writes skip admission, and take effect even if the disk is full.
    System,
    User,
}

pub struct Store {
    pub collections: Vec<Arc<Collection>>,
    pub persistence: Arc<Persistence>,
    version: AtomicU64,
    gc_request: Notify,
}

impl Store {
    pub fn open(data_dir: Arc<DataDir>) -> anyhow::Result<Self> {
        let disk = Disk::open(data_dir)?;
        let mut stored: BTreeMap<String, Objects> = BTreeMap::new();
        // The last run also gave versions to objects that it kept only in memory. Starting from the clock stays above
        // them.
        let mut version = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        disk.for_each(|(resource, namespace, name), json| {
            let object = Object::parse(str::from_utf8(json)?.into());
            let object = object.with_context(|| format!("{resource} {namespace}/{name}"))?;
            version = version.max(object.metadata.resource_version.as_deref().unwrap_or("0").parse()?);
            stored.entry(resource.into()).or_default().insert(object.key(), Arc::new(object));
            Ok(())
        })?;
        let collections = kinds::all().into_iter().map(|kind| {
            let objects = stored.remove(&kind.resource()).unwrap_or_default();
            Arc::new(Collection::new(kind, objects, version))
        });
        Ok(Self {
            collections: collections.collect(),
            persistence: Arc::new(Persistence::new(disk)),
            version: version.into(),
            gc_request: Notify::new(),
        })
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.collections.iter().map(|collection| &collection.kind)
    }

    /// Grows by one with each write.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Relaxed)
    }

    pub fn request_gc(&self) {
        self.gc_request.notify_one();
    }

    pub async fn gc_requested(&self) {
        self.gc_request.notified().await;
    }

    pub fn core(&self, plural: &str) -> &Arc<Collection> {
        self.collections.iter().find(|collection| collection.kind.is_core(plural)).expect("this core kind is served")
    }

    /// Gives `object` the next version, stores or removes it, and notifies the watches. Blocks on the disk.
    pub fn commit(
        &self,
        guard: &WriteGuard,
        caller: Caller,
        mut object: Value,
        is_removal: bool,
    ) -> ApiResult<Arc<Object>> {
        let version = self.version.fetch_add(1, Ordering::Relaxed) + 1;
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let object = Arc::new(Object::parse(object.to_string()).map_err(ApiError::bad_request)?);
        if object.json.len() > MAX_OBJECT_BYTES && object.metadata.deletion_timestamp.is_none() && !is_removal {
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "the object would be larger than 3 MiB"));
        }
        let kind = &guard.collection.kind;
        if kind.is_persistent {
            let (resource, new) = (kind.resource(), (!is_removal).then(|| object.clone()));
            let key = (resource.as_str(), object.namespace(), object.name());
            match caller {
                Caller::User => {
                    self.persistence.write(key, guard.collection.get(object.namespace(), object.name()), new)?
                }
                Caller::System => self.persistence.write_or_defer(key, new),
            }
        }
        guard.collection.publish(version, object.clone(), is_removal);
        Ok(object)
    }
}
