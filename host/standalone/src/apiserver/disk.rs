//! The store's file.
//!
//! Format 1 is a redb database with two tables. `meta` holds the format. `objects` holds each object as JSON, under
//! its resource (`services.serving.knative.dev`), namespace and name.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, ensure};
use cap_std::fs::OpenOptions;
use parking_lot::Mutex;
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, backends::FileBackend};

use crate::data_dir::{self, DataDir, STORE};

const FORMAT: u64 = 1;
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const OBJECTS: TableDefinition<Key, &[u8]> = TableDefinition::new("objects");

/// The most data that a ConfigMap or a Secret can hold. With less free space than this, the disk counts as full.
const MIN_FREE_BYTES: usize = 1 << 20;

/// A resource, a namespace and a name.
pub type Key<'a> = (&'a str, &'a str, &'a str);

/// An object's new JSON. `None` removes it.
pub type Entry<'a> = (Key<'a>, Option<&'a [u8]>);

/// Opens the database in a file. Tests use it to inject faults.
type Opener = Box<dyn Fn(FileBackend) -> Result<Database, DatabaseError> + Send + Sync>;

#[derive(Debug)]
pub enum WriteError {
    /// Nothing has changed.
    Aborted(anyhow::Error),
    /// Either all of the changes have been made, or none.
    InCommit(anyhow::Error),
}

pub struct Disk {
    /// redb refuses all work after a failed write, so the database is then closed, and reopened when next needed.
    database: Mutex<Option<Database>>,
    opener: Opener,
    data_dir: Arc<DataDir>,
}

impl Disk {
    pub fn open(data_dir: Arc<DataDir>) -> anyhow::Result<Self> {
        Self::open_with(data_dir, Box::new(open_database))
    }

    pub fn open_with(data_dir: Arc<DataDir>, opener: Opener) -> anyhow::Result<Self> {
        let unusable = || data_dir::unusable(data_dir.path());
        if !data_dir.try_exists(STORE).with_context(unusable)? {
            create(&data_dir).with_context(unusable)?;
        }
        let disk = Self { database: Mutex::default(), opener, data_dir };
        let path = disk.path();
        let format = disk.with_database(format_of).with_context(|| {
            format!("cannot read the store {} (restore a backup, or choose another --data-dir)", path.display())
        })?;
        ensure!(
            format <= FORMAT,
            "{} is from a newer ebb (format {format}; this one reads {FORMAT}); upgrade, or choose another --data-dir",
            path.display()
        );
        Ok(disk)
    }

    pub fn for_each(&self, mut visit: impl FnMut(Key, &[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let result = self.with_database(|database| {
            for entry in database.begin_read()?.open_table(OBJECTS)?.iter()? {
                let (key, json) = entry?;
                visit(key.value(), json.value())?;
            }
            Ok(())
        });
        result.with_context(|| format!("cannot read the store {}", self.path().display()))
    }

    /// Returns once the changes would survive a loss of power.
    pub fn write(&self, changes: &[Entry]) -> Result<(), WriteError> {
        let mut is_committing = false;
        let result = self.with_database(|database| {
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
        let result = result.with_context(|| format!("cannot write to {}", self.path().display()));
        result.map_err(if is_committing { WriteError::InCommit } else { WriteError::Aborted })
    }

    /// Whether these changes have been made. Reopening the file after a failed commit settles for good whether the
    /// commit counts.
    pub fn contains(&self, changes: &[Entry]) -> anyhow::Result<bool> {
        self.with_database(|database| {
            let table = database.begin_read()?.open_table(OBJECTS)?;
            for (key, json) in changes {
                if table.get(key)?.as_ref().map(|stored| stored.value()) != *json {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    /// Writes a temporary file, because the file system's count of free space knows nothing of quotas.
    pub fn check_free_space(&self) -> anyhow::Result<()> {
        // The temporary file must not take the last free space from a real write.
        let _no_writes = self.database.lock();
        let written = self.data_dir.unnamed_file().and_then(|mut file| file.write_all(&vec![1; MIN_FREE_BYTES]));
        written
            .with_context(|| format!("cannot write {} MiB in {}", MIN_FREE_BYTES >> 20, self.data_dir.path().display()))
    }

    fn path(&self) -> PathBuf {
        self.data_dir.path().join(STORE)
    }

    fn with_database<T>(&self, work: impl FnOnce(&Database) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let mut slot = self.database.lock();
        let database = slot.take().map_or_else(|| self.reopen(), Ok)?;
        let result = work(&database)?;
        *slot = Some(database);
        Ok(result)
    }

    fn reopen(&self) -> anyhow::Result<Database> {
        let file = self.data_dir.open_with(STORE, OpenOptions::new().read(true).write(true))?;
        // redb would start a new database in an empty file, and so hide that the data is lost.
        ensure!(file.metadata()?.len() > 0, "the file is empty");
        Ok((self.opener)(FileBackend::new(file.into_std()))?)
    }
}

fn open_database(file: FileBackend) -> Result<Database, DatabaseError> {
    // Every object is in memory too, so the cache only has to serve writes.
    Database::builder().set_cache_size(256 << 10).create_with_backend(file)
}

/// The file gets its name only once it is complete, so that a crash leaves no half-made store.
fn create(data_dir: &DataDir) -> io::Result<()> {
    let initialize = |file: File| {
        let database = open_database(FileBackend::new(file))?;
        let transaction = database.begin_write()?;
        transaction.open_table(META)?.insert("format", FORMAT)?;
        transaction.open_table(OBJECTS)?;
        anyhow::Ok(transaction.commit()?)
    };
    data_dir.replace(STORE, 0o600, |file| initialize(file.try_clone()?).map_err(io::Error::other))?;
    data_dir.sync()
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
        let disk = Disk::open(DataDir::open(folder.path()).unwrap()).unwrap();
        disk.write(&[(("things", "default", "one"), Some(b"{}"))]).unwrap();
        disk.with_database(|database| {
            let transaction = database.begin_write()?;
            transaction.open_table(META)?.insert("format", FORMAT + 1)?;
            Ok(transaction.commit()?)
        })
        .unwrap();
        drop(disk);

        let error = Disk::open(DataDir::open(folder.path()).unwrap()).err().unwrap().to_string();
        assert!(error.contains("is from a newer ebb (format 2; this one reads 1)"), "{error}");
        let database = Database::open(folder.path().join("store.redb")).unwrap();
        let objects = database.begin_read().unwrap().open_table(OBJECTS).unwrap();
        assert_eq!(objects.get(("things", "default", "one")).unwrap().unwrap().value(), b"{}");
    }

    #[test]
    fn an_empty_store_is_refused_and_kept() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(STORE), "").unwrap();
        let error = Disk::open(DataDir::open(folder.path()).unwrap()).err().unwrap().to_string();
        assert!(error.contains("restore a backup"), "{error}");
        assert_eq!(std::fs::read(folder.path().join(STORE)).unwrap(), b"");
    }
}
