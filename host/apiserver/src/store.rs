//! Every object in memory, each kind's recent changes, and the one way in which they change.

use std::{
    collections::{BTreeMap, VecDeque},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::Context;
use ebb_api::yaml::MAX_OBJECT_BYTES;
use http::StatusCode;
use kube::api::ObjectMeta;
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, OwnedMutexGuard, broadcast};

use crate::{
    catalog::{self, Kind},
    disk::Disk,
    failure::{Failure, Outcome},
    persistence::Persistence,
    request::Caller,
};

/// How much of a kind's past a watch can ask for.
const HISTORY_BYTES: usize = 256 << 10;
/// How many changes a watch can fall behind.
const BACKLOG: usize = 1024;

pub struct Object {
    /// Without the annotations and managed fields, which are large.
    pub metadata: ObjectMeta,
    pub json: Box<str>,
}

impl Object {
    fn read(json: String) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: ObjectMeta,
        }
        let Head { metadata } = serde_json::from_str(&json)?;
        Ok(Self { metadata: ObjectMeta { annotations: None, managed_fields: None, ..metadata }, json: json.into() })
    }

    pub fn value(&self) -> Value {
        // `read` has parsed it once.
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    fn key(&self) -> (String, String) {
        (self.namespace().into(), self.name().into())
    }
}

pub struct Change {
    pub version: u64,
    pub old: Option<Arc<Object>>,
    /// For a removal, the last state.
    pub new: Arc<Object>,
    pub is_removal: bool,
}

/// The objects of one kind. Kinds are written independently, so that a pod never waits for the disk.
pub struct Shelf {
    pub kind: Kind,
    contents: RwLock<Contents>,
    changes: broadcast::Sender<Arc<Change>>,
    writer: Arc<Mutex<()>>,
}

#[derive(Default)]
struct Contents {
    objects: BTreeMap<(String, String), Arc<Object>>,
    version: u64,
    history: VecDeque<Arc<Change>>,
    history_bytes: usize,
    /// `history` has every change after this version.
    history_from: u64,
}

/// The sole right to change one shelf.
pub struct Turn {
    pub shelf: Arc<Shelf>,
    _guard: OwnedMutexGuard<()>,
}

/// Where a watch starts, and all that follows with no gap.
pub struct Subscription<T> {
    pub past: Vec<Arc<T>>,
    pub version: u64,
    pub changes: broadcast::Receiver<Arc<Change>>,
}

impl Shelf {
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Object>> {
        self.contents.read().objects.get(&(namespace.into(), name.into())).cloned()
    }

    pub fn find(&self, namespace: &str, name: &str) -> Outcome<Arc<Object>> {
        self.get(namespace, name).ok_or_else(|| Failure::not_found(&self.kind, name))
    }

    pub fn snapshot(&self) -> Subscription<Object> {
        let contents = self.contents.read();
        let past = contents.objects.values().cloned().collect();
        Subscription { past, version: contents.version, changes: self.changes.subscribe() }
    }

    /// `None` if `version` is too old, or from another run.
    pub fn since(&self, version: u64) -> Option<Subscription<Change>> {
        let contents = self.contents.read();
        (contents.history_from..=contents.version).contains(&version).then(|| Subscription {
            past: contents.history.iter().filter(|change| change.version > version).cloned().collect(),
            version,
            changes: self.changes.subscribe(),
        })
    }

    pub async fn turn(self: &Arc<Self>) -> Turn {
        Turn { shelf: self.clone(), _guard: self.writer.clone().lock_owned().await }
    }

    /// `None` while another has it.
    pub fn turn_now(self: &Arc<Self>) -> Option<Turn> {
        Some(Turn { shelf: self.clone(), _guard: self.writer.clone().try_lock_owned().ok()? })
    }

    fn publish(&self, version: u64, new: Arc<Object>, is_removal: bool) {
        let contents = &mut *self.contents.write();
        let old = match is_removal {
            true => contents.objects.remove(&new.key()),
            false => contents.objects.insert(new.key(), new.clone()),
        };
        while contents.history_bytes > HISTORY_BYTES
            && let Some(forgotten) = contents.history.pop_front()
        {
            contents.history_bytes -= forgotten.new.json.len();
            contents.history_from = forgotten.version;
        }
        let change = Arc::new(Change { version, old, new, is_removal });
        contents.version = version;
        contents.history_bytes += change.new.json.len();
        contents.history.push_back(change.clone());
        // Nobody may be watching.
        let _ = self.changes.send(change);
    }
}

pub struct Store {
    pub shelves: Vec<Arc<Shelf>>,
    pub persistence: Arc<Persistence>,
    version: AtomicU64,
}

impl Store {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let disk = Disk::open(folder)?;
        let mut stock: BTreeMap<String, Contents> = BTreeMap::new();
        // The clock puts this run's versions above those that the last run gave to objects that it did not store.
        let mut version = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        disk.each(|(resource, namespace, name), json| {
            let object = Object::read(str::from_utf8(json)?.into());
            let object = object.with_context(|| format!("{resource} {namespace}/{name}"))?;
            version = version.max(object.metadata.resource_version.as_deref().unwrap_or("0").parse()?);
            stock.entry(resource.into()).or_default().objects.insert(object.key(), Arc::new(object));
            Ok(())
        })?;
        let shelves = catalog::all().into_iter().map(|kind| {
            let contents = stock.remove(&kind.resource()).unwrap_or_default();
            let contents = RwLock::new(Contents { version, history_from: version, ..contents });
            Arc::new(Shelf { kind, contents, changes: broadcast::Sender::new(BACKLOG), writer: Arc::default() })
        });
        Ok(Self { shelves: shelves.collect(), persistence: Arc::new(Persistence::new(disk)), version: version.into() })
    }

    pub fn core(&self, plural: &str) -> &Arc<Shelf> {
        self.shelves.iter().find(|shelf| shelf.kind.is_core(plural)).expect("the catalog has this kind")
    }

    /// Gives `object` the next version, stores or removes it, and tells the watches. Blocks on the disk.
    pub fn commit(&self, turn: &Turn, caller: Caller, mut object: Value, is_removal: bool) -> Outcome<Arc<Object>> {
        let version = self.version.fetch_add(1, Ordering::Relaxed) + 1;
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let object = Arc::new(Object::read(object.to_string()).map_err(Failure::bad_request)?);
        if object.json.len() > MAX_OBJECT_BYTES && object.metadata.deletion_timestamp.is_none() && !is_removal {
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "the object would be larger than 3 MiB"));
        }
        let kind = &turn.shelf.kind;
        if kind.is_durable {
            let (resource, new) = (kind.resource(), (!is_removal).then(|| object.clone()));
            let key = (resource.as_str(), object.namespace(), object.name());
            match caller {
                Caller::User => self.persistence.write(key, turn.shelf.get(object.namespace(), object.name()), new)?,
                Caller::System => self.persistence.write_or_defer(key, new),
            }
        }
        turn.shelf.publish(version, object.clone(), is_removal);
        Ok(object)
    }
}
