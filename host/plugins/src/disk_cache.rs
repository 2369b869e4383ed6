//! Keeps each Plugin's last good component on disk, so that a restart does not depend on the source.

use std::{fs, io, path::PathBuf};

use tokio::task::spawn_blocking;

pub struct DiskCache {
    /// `None` keeps nothing.
    folder: Option<PathBuf>,
}

impl DiskCache {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder }
    }

    /// The component, if it has this digest.
    pub async fn read(&self, name: &str, digest: Option<&str>) -> Option<Vec<u8>> {
        let (file, digest) = (self.file(name)?, digest?.to_owned());
        spawn_blocking(move || fs::read(file).ok().filter(|bytes| ebb_registry::digest(bytes) == digest)).await.ok()?
    }

    pub async fn write(&self, name: &str, bytes: Vec<u8>) {
        let Some((folder, file)) = self.folder.clone().zip(self.file(name)) else { return };
        let write = move || {
            if fs::read(&file).is_ok_and(|kept| kept == bytes) {
                return Ok(());
            }
            let temporary = file.with_extension("new");
            fs::create_dir_all(folder)?;
            fs::write(&temporary, bytes)?;
            fs::rename(temporary, file)
        };
        if let Err(error) = spawn_blocking(write).await.unwrap_or_else(|error| Err(io::Error::other(error))) {
            tracing::warn!("cannot keep a copy of the Plugin {name}: {error}");
        }
    }

    pub fn remove(&self, name: &str) {
        let _ = self.file(name).map(fs::remove_file);
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{name}.wasm")))
    }
}
