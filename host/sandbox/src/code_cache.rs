//! Keeps compiled code in a folder, from one process to the next.
//!
//! An entry is native code, so a damaged one could do anything. Each begins with a SHA-256 checksum, which wasmtime's
//! own cache lacks.

use std::{
    cmp::Reverse,
    fs::{self, File},
    hash::{Hash, Hasher},
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use ring::digest::{Context, Digest, SHA256, SHA256_OUTPUT_LEN};
use wasmtime::{Engine, component::Component};

/// Past this, the entries that have gone unused longest are removed.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct CodeCache {
    folder: PathBuf,
}

impl CodeCache {
    /// `folder` must hold nothing else, since whatever is in it may be removed.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    /// Compiles unless there is a valid entry. A cache that cannot be read or written costs only time.
    pub(crate) fn load(&self, engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Component> {
        let key = key(engine, wasm);
        let file = self.folder.join(hex::encode(key));
        match read(engine, &file, key) {
            Ok(component) => return Ok(component),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => tracing::warn!("compiling again, since {} is unusable: {error}", file.display()),
        }
        let component = Component::from_binary(engine, wasm)?;
        if let Err(error) = self.write(&file, key, &component) {
            tracing::warn!("cannot keep compiled code in {}: {error}", self.folder.display());
        }
        Ok(component)
    }

    /// An entry that a crash leaves incomplete fails its checksum, so nothing waits for the disk.
    fn write(&self, file: &Path, key: Digest, component: &Component) -> io::Result<()> {
        let code = component.serialize().map_err(|error| io::Error::other(error.to_string()))?;
        fs::create_dir_all(&self.folder)?;
        prune(&self.folder, MAX_BYTES.saturating_sub(code.len() as u64))?;
        let mut temporary = tempfile::NamedTempFile::new_in(&self.folder)?;
        temporary.write_all(checksum(key, &code).as_ref())?;
        temporary.write_all(&code)?;
        temporary.persist(file)?;
        Ok(())
    }
}

#[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
fn read(engine: &Engine, file: &Path, key: Digest) -> io::Result<Component> {
    let entry = fs::read(file)?;
    let parts = entry.split_at_checked(SHA256_OUTPUT_LEN).filter(|(sum, code)| *sum == checksum(key, code).as_ref());
    let (_, code) = parts.ok_or_else(|| io::Error::other("its checksum is wrong"))?;
    // The time of the last use only decides what is pruned first.
    let _ = File::open(file).and_then(|file| file.set_modified(SystemTime::now()));
    // SAFETY: the checksum shows that these bytes, which are in memory and cannot change, are what `Component::serialize`
    // gave for this key. Whoever can write to the folder is trusted as the binary is.
    unsafe { Component::deserialize(engine, code) }.map_err(|error| io::Error::other(error.to_string()))
}

/// Covers the component, the processor, wasmtime's version and its settings.
fn key(engine: &Engine, wasm: &[u8]) -> Digest {
    struct Sha256(Context);
    impl Hasher for Sha256 {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            self.0.clone().finish().as_ref().first_chunk().copied().map_or(0, u64::from_le_bytes)
        }
    }
    let mut hasher = Sha256(Context::new(&SHA256));
    (engine.precompile_compatibility_hash(), wasm).hash(&mut hasher);
    hasher.0.finish()
}

/// Covers the key too, so that an entry that is stored under the wrong name fails.
fn checksum(key: Digest, code: &[u8]) -> Digest {
    let mut context = Context::new(&SHA256);
    context.update(key.as_ref());
    context.update(code);
    context.finish()
}

/// Keeps the files that were used last, up to `room` bytes. Another process may be removing them too.
fn prune(folder: &Path, mut room: u64) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut entries = Vec::from_iter(entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))));
    entries.sort_by_key(|(_, metadata)| Reverse(metadata.modified().ok()));
    for (path, metadata) in entries {
        match room.checked_sub(metadata.len()) {
            _ if metadata.is_dir() => drop(fs::remove_dir_all(path)),
            Some(left) => room = left,
            None => drop(fs::remove_file(path)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::MetadataExt, time::Duration};

    use super::*;

    const EMPTY: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn a_valid_entry_is_used_and_any_other_is_replaced() {
        let (folder, engine) = (tempfile::tempdir().unwrap(), Engine::default());
        let cache = CodeCache::new(folder.path());
        let entry_of = |wasm| {
            cache.load(&engine, wasm).unwrap();
            folder.path().join(hex::encode(key(&engine, wasm)))
        };
        let file = entry_of(EMPTY);
        let (valid, inode) = (fs::read(&file).unwrap(), fs::metadata(&file).unwrap().ino());
        assert_eq!(fs::metadata(entry_of(EMPTY)).unwrap().ino(), inode);

        let flipped = (0..valid.len()).step_by(31).map(|index| {
            let mut entry = valid.clone();
            entry[index] ^= 1 << (index % 8);
            entry
        });
        let cut = [0, 31, 32, valid.len() / 2, valid.len() - 1].map(|length| valid[..length].to_vec());
        let with_custom_section = [EMPTY, b"\0\x02\x01a"].concat();
        let misplaced = fs::read(entry_of(&with_custom_section)).unwrap();
        for damaged in flipped.chain(cut).chain([misplaced]) {
            fs::write(&file, damaged).unwrap();
            assert!(fs::read(entry_of(EMPTY)).unwrap() == valid);
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_stops_nothing() {
        let in_the_way = tempfile::NamedTempFile::new().unwrap();
        CodeCache::new(in_the_way.path()).load(&Engine::default(), EMPTY).unwrap();
    }

    #[test]
    fn the_entries_that_were_used_last_stay() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("newest", 1), ("oldest", 3), ("newer", 2)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).and_then(|()| file.set_modified(SystemTime::now() - Duration::from_secs(age))).unwrap();
        }
        prune(folder.path(), 29).unwrap();
        assert_eq!(["newest", "newer", "oldest"].map(|name| folder.path().join(name).exists()), [true, true, false]);
    }
}
