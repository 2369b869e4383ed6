//! Keeps compiled code in files that can be mapped, from one process to the next.
//!
//! A file is named by its [`Key`]. It holds wasmtime's code, one byte of flags and a SHA-256 checksum. It is native code,
//! so a damaged one could do anything. The checksum is checked when a process first opens the file, and again whenever the
//! file has changed. A second, small file for each pinned image holds the key of its code.

mod mapping;
mod prune;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    hash::{Hash, Hasher},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt},
    sync::Arc,
    time::SystemTime,
};

use ebb_sandbox::CacheDir;
use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use rustix::io::Errno;
use wasmtime::{Engine, component::Component};

use self::mapping::{InMemory, map};
use crate::{
    budget::{Allocation, Budget, Share},
    load_error::LoadError,
};

/// Covers the component, the processor, wasmtime's version and its settings.
pub type Key = [u8; SHA256_OUTPUT_LEN];

const TRAILER_BYTES: u64 = 1 + SHA256_OUTPUT_LEN as u64;
const SOURCE_PREFIX: &str = "image-";

/// Past this, the unused code that was used longest ago is removed.
pub const MAX_UNUSED_BYTES: u64 = 1 << 30;

/// Code that the disk has no room for may take this part of the budget.
const IN_MEMORY_DIVISOR: u64 = 4;

pub struct CodeStore {
    directory: Option<CacheDir>,
    /// Has hashed the engine's part of a key.
    engine: Context,
    memory: Arc<Share>,
}

/// Code that is known to be intact.
#[derive(Clone)]
pub struct Entry {
    place: Place,
    pub fits_pool: bool,
}

#[derive(Clone)]
enum Place {
    Disk(Version),
    Memory(Arc<(InMemory, Allocation)>),
}

/// Changes whenever a file is written or replaced.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    inode: u64,
    bytes: u64,
    changed: (i64, i64),
}

impl Version {
    fn of(file: &File) -> io::Result<Self> {
        let file = file.metadata()?;
        Ok(Self { inode: file.ino(), bytes: file.len(), changed: (file.ctime(), file.ctime_nsec()) })
    }
}

impl CodeStore {
    pub fn new(directory: Option<CacheDir>, engine: &Engine, budget: &Arc<Budget>) -> Self {
        let mut hasher = Sha256(Context::new(&SHA256));
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { directory, engine: hasher.0, memory: budget.share() }
    }

    pub fn key(&self, wasm: &[u8]) -> Key {
        let mut context = self.engine.clone();
        context.update(wasm);
        finish(context)
    }

    /// Where the disk refuses the code, it first removes all that is unused, and then keeps the code in memory.
    pub fn write(
        &self,
        key: Key,
        code: &[u8],
        fits_pool: bool,
        is_used: impl Fn(&Key) -> bool,
    ) -> Result<Entry, LoadError> {
        let refusal = match &self.directory {
            Some(directory) => {
                let (flags, mut checksum) = ([u8::from(fits_pool)], checksum_for(key));
                checksum.update(code);
                checksum.update(&flags);
                let checksum = finish(checksum);
                // A file that a crash leaves incomplete fails its checksum, so nothing waits for the disk.
                let write = || {
                    directory.write(&hex::encode(key), &[code, &flags, &checksum])?;
                    Version::of(&self.open(key)?)
                };
                let written = write().or_else(|_| {
                    self.prune(0, is_used);
                    write()
                });
                match written {
                    Ok(version) => return Ok(Entry { place: Place::Disk(version), fits_pool }),
                    Err(error) => format!("cannot keep compiled code in {directory}: {error}"),
                }
            }
            None => "there is no directory for compiled code".into(),
        };
        let (mut allocation, bytes) = (self.memory.allocation(), code.len() as u64);
        if self.memory.used() + bytes > self.memory.budget().total() / IN_MEMORY_DIVISOR || !allocation.grow(bytes) {
            return Err(LoadError::Unavailable(format!("{refusal}, and no more of it fits in memory")));
        }
        let code = InMemory::new(code).map_err(|error| LoadError::Unavailable(format!("{refusal}; {error}")))?;
        if self.directory.is_some() {
            tracing::warn!("{refusal}; it stays in memory");
        }
        Ok(Entry { place: Place::Memory(Arc::new((code, allocation))), fits_pool })
    }

    /// Maps the code. `known` saves checking it again. `None` if it is missing or damaged.
    pub fn load(
        &self,
        engine: &Engine,
        key: Key,
        known: Option<Entry>,
    ) -> Result<Option<(Component, Entry)>, LoadError> {
        let unavailable = |error: String| LoadError::Unavailable(format!("cannot load compiled code: {error}"));
        let (component, entry) = match known {
            Some(ref entry @ Entry { place: Place::Memory(ref code), .. }) => (code.0.load(engine), entry.clone()),
            known => match self.open_intact(key, known) {
                Ok((file, entry)) => (map(engine, &file), entry),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                Err(error)
                    if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)) =>
                {
                    return Err(unavailable(error.to_string()));
                }
                Err(error) => {
                    tracing::warn!("the compiled code {} is unusable: {error}", hex::encode(key));
                    return Ok(None);
                }
            },
        };
        Ok(Some((component.map_err(|error| unavailable(format!("{error:#}")))?, entry)))
    }

    fn open_intact(&self, key: Key, known: Option<Entry>) -> io::Result<(File, Entry)> {
        let file = self.open(key)?;
        let version = Version::of(&file)?;
        if let Some(known) = known.filter(|known| matches!(known.place, Place::Disk(checked) if checked == version)) {
            return Ok((file, known));
        }
        // This time only decides what is pruned first.
        let _ = file.set_modified(SystemTime::now());
        let version = Version::of(&file)?;
        let fits_pool = verify(&file, key, version.bytes)?;
        Ok((file, Entry { place: Place::Disk(version), fits_pool }))
    }

    fn open(&self, key: Key) -> io::Result<File> {
        let directory = self.directory.as_ref().ok_or(io::ErrorKind::NotFound)?;
        Ok(directory.open()?.open(hex::encode(key))?.into_std())
    }

    /// Tells the kernel that the code is idle. Linux before 5.4 refuses, which does no harm.
    pub fn deactivate(&self, key: Key) {
        let _ = self.open(key).and_then(|file| mapping::deactivate(&file));
    }

    /// Without this record, the next process only has to pull the image again.
    pub fn remember(&self, source: &str, key: Key) {
        if let Some((directory, name)) = self.source_file(source).filter(|_| self.recall(source) != Some(key)) {
            let _ = directory.write(&name, &[&key]);
        }
    }

    pub fn recall(&self, source: &str) -> Option<Key> {
        let (directory, name) = self.source_file(source)?;
        directory.open().ok()?.read(name).ok()?.try_into().ok()
    }

    /// `None` for a tag, which may move.
    fn source_file(&self, source: &str) -> Option<(&CacheDir, String)> {
        let directory = self.directory.as_ref().filter(|_| source.contains("@sha256:"))?;
        Some((directory, format!("{SOURCE_PREFIX}{}", hex::encode(self.key(source.as_bytes())))))
    }

    /// Keeps all code that is in use, and `room` bytes of the rest.
    pub fn prune(&self, room: u64, is_used: impl Fn(&Key) -> bool) {
        if let Some(Ok(directory)) = self.directory.as_ref().map(CacheDir::open) {
            prune::prune(&directory, SOURCE_PREFIX, room, is_used);
        }
    }
}

/// Returns the flag.
fn verify(file: &File, key: Key, bytes: u64) -> io::Result<bool> {
    let damaged = || io::Error::other("its checksum is wrong");
    let code_bytes = bytes.checked_sub(TRAILER_BYTES).ok_or_else(damaged)?;
    let (mut hasher, mut trailer) = (Sha256(checksum_for(key)), [0; TRAILER_BYTES as usize]);
    io::copy(&mut io::BufReader::with_capacity(64 << 10, file.take(code_bytes + 1)), &mut hasher)?;
    file.read_exact_at(&mut trailer, code_bytes)?;
    if trailer[1..] == finish(hasher.0) { Ok(trailer[0] == 1) } else { Err(damaged()) }
}

/// Covers the key too, so that code which is stored under the wrong name fails.
fn checksum_for(key: Key) -> Context {
    let mut context = Context::new(&SHA256);
    context.update(&key);
    context
}

fn finish(context: Context) -> Key {
    let digest = context.finish();
    std::array::from_fn(|index| digest.as_ref()[index])
}

struct Sha256(Context);

impl Hasher for Sha256 {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        finish(self.0.clone()).first_chunk().copied().map_or(0, u64::from_le_bytes)
    }
}

impl io::Write for Sha256 {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
