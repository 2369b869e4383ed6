//! Keeps compiled code in a folder, from one process to the next.
//!
//! An entry is native code, so a damaged one could do anything. Each begins with a SHA-256 checksum, which wasmtime's
//! own cache lacks.

use std::{
    cmp::Reverse,
    hash::{Hash, Hasher},
    io,
    time::SystemTime,
};

use cap_std::fs::Dir;
use ring::digest::{Context, Digest, SHA256, SHA256_OUTPUT_LEN};
use wasmtime::{Engine, InstanceAllocationStrategy, component::Component};

use crate::CacheDir;

/// Past this, the entries that have gone unused longest are removed.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct CodeCache {
    folder: CacheDir,
}

impl CodeCache {
    /// `folder` must hold nothing else, since whatever is in it may be removed.
    pub fn new(folder: CacheDir) -> Self {
        Self { folder }
    }

    /// Compiles unless there is a valid entry. A cache that cannot be read or written costs only time.
    pub(crate) fn load(&self, engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Component> {
        let key = key(engine, wasm);
        let name = hex::encode(key);
        match self.folder.open().and_then(|folder| read(engine, &folder, &name, key)) {
            Ok(component) => return Ok(component),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => tracing::warn!("compiling again, since {}/{name} is unusable: {error}", self.folder),
        }
        let (component, code) = compile(engine, wasm)?;
        if let Err(error) = self.write(&name, key, &code) {
            tracing::warn!("cannot keep compiled code in {}: {error}", self.folder);
        }
        Ok(component)
    }

    /// An entry that a crash leaves incomplete fails its checksum, so nothing waits for the disk.
    fn write(&self, name: &str, key: Digest, code: &[u8]) -> io::Result<()> {
        if let Ok(folder) = self.folder.open() {
            prune(&folder, MAX_BYTES.saturating_sub(code.len() as u64))?;
        }
        self.folder.write(name, &[checksum(key, code).as_ref(), code])
    }
}

/// Returns the component and its code. A second engine compiles it, since an engine keeps its compiler's memory for ever.
#[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
pub(crate) fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<(Component, Vec<u8>)> {
    let mut config = engine.config().clone();
    let code =
        Engine::new(config.allocation_strategy(InstanceAllocationStrategy::OnDemand))?.precompile_component(wasm)?;
    // SAFETY: wasmtime has just made these bytes.
    Ok((unsafe { Component::deserialize(engine, &code) }?, code))
}

#[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
fn read(engine: &Engine, folder: &Dir, name: &str, key: Digest) -> io::Result<Component> {
    let entry = folder.read(name)?;
    let parts = entry.split_at_checked(SHA256_OUTPUT_LEN).filter(|(sum, code)| *sum == checksum(key, code).as_ref());
    let (_, code) = parts.ok_or_else(|| io::Error::other("its checksum is wrong"))?;
    // The time of the last use only decides what is pruned first.
    let _ = folder.open(name).and_then(|file| file.into_std().set_modified(SystemTime::now()));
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
fn prune(folder: &Dir, mut room: u64) -> io::Result<()> {
    let entries = folder.entries()?.flatten();
    let mut entries = Vec::from_iter(entries.filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?))));
    entries.sort_by_key(|(_, metadata)| Reverse(metadata.modified().ok()));
    for (name, metadata) in entries {
        match room.checked_sub(metadata.len()) {
            _ if metadata.is_dir() => drop(folder.remove_dir_all(name)),
            Some(left) => room = left,
            None => drop(folder.remove_file(name)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{
        fs::{self, File},
        os::unix::fs::{MetadataExt, symlink},
        sync::Arc,
        time::Duration,
    };

    use super::*;

    const EMPTY: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn a_valid_entry_is_used_and_any_other_is_replaced() {
        let (folder, engine) = (tempfile::tempdir().unwrap(), Engine::default());
        let cache = CodeCache::new(folder.path().to_owned().into());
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
        CodeCache::new(in_the_way.path().to_owned().into()).load(&Engine::default(), EMPTY).unwrap();
    }

    #[test]
    fn a_link_is_followed_only_inside_the_parent() {
        let root = tempfile::tempdir().unwrap();
        let data = root.path().join("data");
        for (link, target, is_used) in [("in", "inside", true), ("out", "../outside", false)] {
            fs::create_dir_all(data.join(target).join("folder")).unwrap();
            symlink(target, data.join(link)).unwrap();
            let parent = Arc::new(CacheDir::from(data.clone()).open().unwrap());
            let engine = Engine::default();
            CodeCache::new(CacheDir::inside(parent, &data, link)).load(&engine, EMPTY).unwrap();
            assert_eq!(data.join(target).join(hex::encode(key(&engine, EMPTY))).exists(), is_used);
            assert_eq!(data.join(target).join("folder").exists(), !is_used);
        }
    }

    #[test]
    fn the_entries_that_were_used_last_stay() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("newest", 1), ("oldest", 3), ("newer", 2)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).and_then(|()| file.set_modified(SystemTime::now() - Duration::from_secs(age))).unwrap();
        }
        prune(&CacheDir::from(folder.path().to_owned()).open().unwrap(), 29).unwrap();
        assert_eq!(["newest", "newer", "oldest"].map(|name| folder.path().join(name).exists()), [true, true, false]);
    }
}
