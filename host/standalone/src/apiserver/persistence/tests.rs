use std::{
    io,
    path::Path,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use redb::{BackendError, Database, StorageBackend, backends::FileBackend};

use super::*;
use crate::data_dir::DataDir;

const ONE: Key = ("things", "default", "one");
const OTHER: Key = ("things", "default", "other");

/// Lets `healthy` changes of the file through, and then fails `failing` of them.
#[derive(Debug)]
struct Faults {
    kind: ErrorKind,
    healthy: AtomicU32,
    failing: AtomicU32,
}

impl Faults {
    fn set(&self, healthy: u32, failing: u32) {
        self.healthy.store(healthy, Relaxed);
        self.failing.store(failing, Relaxed);
    }

    fn next(&self) -> Result<(), BackendError> {
        let take = |count: &AtomicU32| count.load(Relaxed) > 0 && count.fetch_sub(1, Relaxed) > 0;
        if !take(&self.healthy) && take(&self.failing) {
            Err(BackendError::Io(io::Error::from(self.kind)))
        } else {
            Ok(())
        }
    }
}

#[derive(Debug)]
struct FaultyFile(FileBackend, Arc<Faults>);

impl StorageBackend for FaultyFile {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.read(offset, out)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.1.next().and_then(|()| self.0.set_len(length))
    }

    /// No test cuts the power, so the real call would only cost time.
    fn sync_data(&self) -> Result<(), BackendError> {
        self.1.next()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.1.next().and_then(|()| self.0.write(offset, data))
    }
}

fn open(folder: &Path, kind: ErrorKind) -> (Persistence, Arc<Faults>) {
    let faults = Arc::new(Faults { kind, healthy: 0.into(), failing: 0.into() });
    let shared = faults.clone();
    let disk = Disk::open_with(
        DataDir::open(folder).unwrap(),
        Box::new(move |file| Database::builder().create_with_backend(FaultyFile(file, shared.clone()))),
    );
    (Persistence::new(disk.unwrap()), faults)
}

fn content(json: Option<&str>) -> Content {
    json.map(|json| Arc::new(Object { metadata: Default::default(), json: json.into() }))
}

/// What a start would find if the process were killed now.
fn after_a_kill(folder: &Path, key: Key) -> Option<String> {
    let (copy, mut found) = (tempfile::tempdir().unwrap(), None);
    std::fs::copy(folder.join("store.redb"), copy.path().join("store.redb")).unwrap();
    let visit = |other: Key, json: &[u8]| {
        if other == key {
            found = Some(str::from_utf8(json)?.to_owned());
        }
        Ok(())
    };
    open(copy.path(), ErrorKind::Other).0.disk.for_each(visit).unwrap();
    found
}

#[test]
fn wherever_the_disk_fails_the_answer_is_true_or_says_that_it_is_unknown() {
    let (mut refused, mut unknown, mut stored_anyway) = (0, 0, 0);
    for (kind, failing) in [(ErrorKind::StorageFull, 1), (ErrorKind::Other, 1), (ErrorKind::StorageFull, u32::MAX)] {
        let folder = tempfile::tempdir().unwrap();
        let (persistence, faults) = open(folder.path(), kind);
        for (old, new) in [(None, Some("1")), (Some("1"), Some("2")), (Some("1"), None)] {
            for healthy in 0.. {
                persistence.write(ONE, None, content(old)).unwrap();
                faults.set(healthy, failing);
                let answer = persistence.write(ONE, content(old), content(new)).map_err(|error| error.message);
                let (has_failed, found) = (faults.failing.load(Relaxed) < failing, after_a_kill(folder.path(), ONE));
                let case = format!("{old:?} to {new:?}, {kind} after {healthy}: {answer:?}");
                match &answer {
                    Ok(()) => {
                        assert_eq!(found.as_deref(), new, "{case}");
                        stored_anyway += u32::from(has_failed);
                    }
                    Err(message) if message.starts_with("nothing was changed") => {
                        assert_eq!(found.as_deref(), old, "{case}");
                        refused += 1;
                    }
                    Err(message) => {
                        assert!(message.starts_with("the outcome is unknown"), "{case}");
                        assert!(persistence.finish_undo().is_err(), "{case}");
                        faults.set(0, 0);
                        persistence.finish_undo().unwrap();
                        assert_eq!(after_a_kill(folder.path(), ONE).as_deref(), old, "{case}");
                        unknown += 1;
                    }
                }
                faults.set(0, 0);
                if !has_failed {
                    break;
                }
            }
        }
    }
    assert!(refused > 0 && unknown > 0 && stored_anyway > 0, "{refused} {unknown} {stored_anyway}");
}

#[tokio::test(start_paused = true)]
async fn ebbs_own_changes_wait_until_the_disk_works() {
    let folder = tempfile::tempdir().unwrap();
    let (persistence, faults) = open(folder.path(), ErrorKind::StorageFull);
    let defer = |json| {
        faults.set(0, u32::MAX);
        persistence.write_or_defer(OTHER, content(Some(json)));
        assert!(persistence.check().is_err() && persistence.write(OTHER, content(Some(json)), None).is_err());
        faults.set(0, 0);
    };
    defer("1");
    persistence.write(ONE, None, content(Some("1"))).unwrap();
    assert_eq!(after_a_kill(folder.path(), OTHER).as_deref(), Some("1"));

    defer("2");
    let persistence = Arc::new(persistence);
    let stored = async {
        while !persistence.backlog.lock().changes.is_empty() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        () = persistence.clone().retry_backlog() => unreachable!("the loop never ends"),
        stored = tokio::time::timeout(Duration::from_secs(60), stored) => stored.unwrap(),
    }
    assert_eq!(after_a_kill(folder.path(), OTHER).as_deref(), Some("2"));
}
