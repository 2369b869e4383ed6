//! The store's file.
//!
//! Format 1 is a redb database with two tables. `meta` holds the format. `objects` holds each object as JSON, under
//! its resource (`services.serving.knative.dev`), namespace and name.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use redb::{Builder, Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};

const FORMAT: u64 = 1;
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const OBJECTS: TableDefinition<Key, &[u8]> = TableDefinition::new("objects");

/// What else `ebb up` keeps in the folder, and overwrites or clears out.
const ENTRIES: [&str; 5] = ["cache", "components", "kubeconfig", "plugins", "run"];

/// The most data that a ConfigMap or a Secret has. With less room than this, the disk counts as full.
const ROOM_BYTES: usize = 1 << 20;

/// A command that asks whether `ebb up` runs holds the lock for an instant.
const LOCK_RETRY: Duration = Duration::from_millis(200);

pub type Key<'a> = (&'a str, &'a str, &'a str);

/// An object's new JSON. `None` removes it.
pub type Entry<'a> = (Key<'a>, Option<&'a [u8]>);

/// Opens the file. Tests put faults below it.
type Opener = Box<dyn Fn(&Path) -> Result<Database, DatabaseError> + Send + Sync>;

#[derive(Debug)]
pub enum WriteError {
    /// Nothing has changed.
    Aborted(anyhow::Error),
    /// Either all of the changes have been made, or none.
    InCommit(anyhow::Error),
}

pub struct Disk {
    path: PathBuf,
    /// redb refuses all work after a failed write, so it is then closed, and opened again for the next.
    database: Mutex<Option<Database>>,
    opener: Opener,
    _lock: File,
}

impl Disk {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        Self::open_with(folder, Box::new(|path| builder().open(path)))
    }

    pub fn open_with(folder: &Path, opener: Opener) -> anyhow::Result<Self> {
        let unusable = || format!("cannot use {} as the data directory", folder.display());
        DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(unusable)?;
        let path = folder.join("store.redb");
        let is_new = || path.try_exists().map(|exists| !exists).with_context(unusable);
        if let Some(entry) = ENTRIES.iter().find(|entry| folder.join(entry).exists())
            && is_new()?
        {
            bail!("{} has {entry:?}, which ebb would replace; choose an empty --data-dir", folder.display());
        }
        let lock = File::options().append(true).create(true).open(folder.join("lock")).with_context(unusable)?;
        let again = |_| {
            thread::sleep(LOCK_RETRY);
            lock.try_lock()
        };
        match lock.try_lock().or_else(again) {
            Err(TryLockError::WouldBlock) => {
                bail!("another `ebb up` is using {}; stop it, or choose another --data-dir", folder.display())
            }
            outcome => outcome.with_context(unusable)?,
        }

        if is_new()? {
            create(folder, &path).with_context(unusable)?;
        }
        let unreadable =
            || format!("cannot read the store {} (restore a backup, or choose another --data-dir)", path.display());
        let database = opener(&path).with_context(unreadable)?;
        let format = format_of(&database).with_context(unreadable)?;
        ensure!(
            format <= FORMAT,
            "{} is from a newer ebb (format {format}; this one reads {FORMAT}); upgrade, or choose another --data-dir",
            path.display()
        );
        Ok(Self { path, database: Mutex::new(Some(database)), opener, _lock: lock })
    }

    pub fn each(&self, mut visit: impl FnMut(Key, &[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let outcome = self.with(|database| {
            for entry in database.begin_read()?.open_table(OBJECTS)?.iter()? {
                let (key, json) = entry?;
                visit(key.value(), json.value())?;
            }
            Ok(())
        });
        outcome.with_context(|| format!("cannot read the store {}", self.path.display()))
    }

    /// Returns once the changes would outlast a loss of power.
    pub fn write(&self, changes: &[Entry]) -> Result<(), WriteError> {
        let mut is_committing = false;
        let outcome = self.with(|database| {
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(OBJECTS)?;
            for (key, json) in changes {
                match json {
                    Some(json) => table.insert(key, json)?,
                    None => table.remove(key)?,
                };
            }
            drop(table);
            is_committing = true;
            Ok(transaction.commit()?)
        });
        let outcome = outcome.with_context(|| format!("cannot write to {}", self.path.display()));
        outcome.map_err(if is_committing { WriteError::InCommit } else { WriteError::Aborted })
    }

    /// Whether these changes have been made. Opening the file after a failed commit keeps or drops that for good.
    pub fn holds(&self, changes: &[Entry]) -> anyhow::Result<bool> {
        self.with(|database| {
            let table = database.begin_read()?.open_table(OBJECTS)?;
            for (key, json) in changes {
                if table.get(key)?.as_ref().map(|stored| stored.value()) != *json {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    /// Writes a file with no name, which also meets any quota.
    pub fn check_room(&self) -> anyhow::Result<()> {
        // The trial must not take the last room from a real write.
        let _no_writes = self.database.lock();
        let folder = self.path.parent().unwrap_or(&self.path);
        let written = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&vec![1; ROOM_BYTES]));
        written.with_context(|| format!("cannot write {} MiB in {}", ROOM_BYTES >> 20, folder.display()))
    }

    fn with<T>(&self, work: impl FnOnce(&Database) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let mut slot = self.database.lock();
        let database = slot.take().map_or_else(|| (self.opener)(&self.path), Ok)?;
        let result = work(&database)?;
        *slot = Some(database);
        Ok(result)
    }
}

/// Every object is in memory too, so the cache only has to serve writes.
fn builder() -> Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(256 << 10);
    builder
}

/// The file gets its name once it is whole.
fn create(folder: &Path, path: &Path) -> anyhow::Result<()> {
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    let database = builder().create(draft.path())?;
    let transaction = database.begin_write()?;
    transaction.open_table(META)?.insert("format", FORMAT)?;
    transaction.open_table(OBJECTS)?;
    transaction.commit()?;
    drop(database);
    draft.persist(path)?;
    Ok(File::open(folder)?.sync_all()?)
}

fn format_of(database: &Database) -> anyhow::Result<u64> {
    Ok(database.begin_read()?.open_table(META)?.get("format")?.context("it names no format")?.value())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_store_is_refused_and_kept() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::open(folder.path()).unwrap();
        disk.write(&[(("things", "default", "one"), Some(b"{}"))]).unwrap();
        disk.with(|database| {
            let transaction = database.begin_write()?;
            transaction.open_table(META)?.insert("format", FORMAT + 1)?;
            Ok(transaction.commit()?)
        })
        .unwrap();
        drop(disk);

        let error = Disk::open(folder.path()).err().unwrap().to_string();
        assert!(error.contains("is from a newer ebb (format 2; this one reads 1)"), "{error}");
        let database = builder().open(folder.path().join("store.redb")).unwrap();
        let objects = database.begin_read().unwrap().open_table(OBJECTS).unwrap();
        assert_eq!(objects.get(("things", "default", "one")).unwrap().unwrap().value(), b"{}");
    }
}
