//! Keeps the disk in step with memory, also when the disk refuses a write.
//!
//! A user's change is answered only once it is known whether the disk has it. A change that ebb makes itself, such as a
//! status, takes effect anyway and waits in a backlog, so that Services still scale and report. Every transaction
//! includes the whole backlog, so the disk always holds a state that memory once had.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, io::ErrorKind, sync::Arc, time::Duration};

use ebb_net::Backoff;
use parking_lot::Mutex;
use redb::{CommitError, StorageError};
use tokio::{sync::Notify, task::spawn_blocking};

use crate::apiserver::{
    disk::{Disk, Key, WriteError},
    error::{ApiError, ApiResult},
    object::Object,
};

/// Nothing reports that a disk has room again, so the backlog is retried.
const FLUSH_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(16));

/// `None` stands for an object's absence.
type Content = Option<Arc<Object>>;

pub struct Persistence {
    disk: Disk,
    backlog: Mutex<Backlog>,
    has_backlog: Notify,
}

#[derive(Default)]
struct Backlog {
    changes: BTreeMap<(String, String, String), Content>,
    /// Whether one of the changes undoes a user's change that may have reached the disk.
    has_undo: bool,
}

impl Backlog {
    fn add(&mut self, (resource, namespace, name): Key, content: Content) {
        self.changes.insert((resource.into(), namespace.into(), name.into()), content);
    }

    fn entries(&self) -> impl Iterator<Item = (Key<'_>, Option<&[u8]>)> {
        self.changes
            .iter()
            .map(|((resource, namespace, name), content)| ((&**resource, &**namespace, &**name), json(content)))
    }
}

impl Persistence {
    pub fn new(disk: Disk) -> Self {
        Self { disk, backlog: Mutex::default(), has_backlog: Notify::new() }
    }

    /// For a user's change. After a failure the object must stay `old` in memory.
    pub fn write(&self, key: Key, old: Content, new: Content) -> ApiResult<()> {
        let mut backlog = self.backlog.lock();
        let others = backlog.entries().filter(|(other, _)| *other != key);
        let changes = Vec::from_iter(others.chain([(key, json(&new))]));
        let error = match self.disk.write(&changes) {
            Ok(()) => None,
            Err(WriteError::Aborted(error)) => return Err(unchanged_error(&error)),
            Err(WriteError::InCommit(error)) => match self.disk.contains(&changes) {
                Ok(false) => return Err(unchanged_error(&error)),
                // After any other error, what can be read back may not survive a loss of power.
                Ok(true) if is_out_of_space(&error) => None,
                Ok(true) | Err(_) => Some(error),
            },
        };
        let Some(error) = error else {
            *backlog = Backlog::default();
            return Ok(());
        };
        backlog.add(key, old);
        backlog.has_undo = true;
        if self.flush_locked(&mut backlog).is_ok() {
            return Err(unchanged_error(&error));
        }
        self.has_backlog.notify_one();
        Err(ApiError::internal(format_args!(
            "the outcome is unknown: the change is not in effect now, but may be after a restart that comes before \
             the disk works again: {error:#}"
        )))
    }

    /// For a change that ebb makes itself.
    pub fn write_or_defer(&self, key: Key, new: Content) {
        let mut backlog = self.backlog.lock();
        // With a backlog the disk has just failed. Do not try it for each change, because redb then checks the whole
        // file.
        let is_first = backlog.changes.is_empty();
        backlog.add(key, new);
        if is_first && let Err(error) = self.flush_locked(&mut backlog) {
            tracing::warn!(
                "{error:#}; Services go on, and ebb keeps its own changes in memory until it can store them"
            );
            self.has_backlog.notify_one();
        }
    }

    /// While a restart could bring back a refused change, even an answer of "unchanged" or "not found" may be false.
    pub fn finish_undo(&self) -> ApiResult<()> {
        let mut backlog = self.backlog.lock();
        if backlog.has_undo { self.flush_locked(&mut backlog).map_err(|error| unchanged_error(&error)) } else { Ok(()) }
    }

    pub fn flush(&self) -> anyhow::Result<()> {
        self.flush_locked(&mut self.backlog.lock())
    }

    /// Fails if a change could not be stored now.
    pub fn check(&self) -> anyhow::Result<()> {
        self.flush()?;
        self.disk.check_free_space()
    }

    /// Stores the backlog once the disk works again.
    pub async fn retry_backlog(self: Arc<Self>) {
        loop {
            self.has_backlog.notified().await;
            let mut backoff = FLUSH_BACKOFF;
            loop {
                backoff.wait().await;
                let this = self.clone();
                if matches!(spawn_blocking(move || this.flush()).await, Ok(Ok(()))) {
                    break;
                }
            }
        }
    }

    fn flush_locked(&self, backlog: &mut Backlog) -> anyhow::Result<()> {
        if !backlog.changes.is_empty() {
            let written = self.disk.write(&Vec::from_iter(backlog.entries()));
            written.map_err(|(WriteError::Aborted(error) | WriteError::InCommit(error))| error)?;
        }
        *backlog = Backlog::default();
        Ok(())
    }
}

fn json(content: &Content) -> Option<&[u8]> {
    content.as_ref().map(|object| object.json.as_bytes())
}

fn unchanged_error(error: &anyhow::Error) -> ApiError {
    ApiError::internal(format_args!("nothing was changed: {error:#}"))
}

fn is_out_of_space(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(CommitError::Storage(StorageError::Io(cause)))
            if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    )
}
