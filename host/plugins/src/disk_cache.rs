//! Keeps each Plugin's last good component on disk, so that a restart does not depend on the source.

use std::io;

use ebb_sandbox::CacheDir;
use tokio::task::spawn_blocking;

/// `None` keeps nothing.
pub struct DiskCache(pub Option<CacheDir>);

impl DiskCache {
    /// The component, if it has this digest.
    pub async fn read(&self, name: &str, digest: Option<&str>) -> Option<Vec<u8>> {
        let (folder, file, digest) = (self.0.clone()?, file_name(name), digest?.to_owned());
        let read = move || folder.open().ok()?.read(file).ok().filter(|bytes| ebb_registry::digest(bytes) == digest);
        spawn_blocking(read).await.ok()?
    }

    pub async fn write(&self, name: &str, bytes: Vec<u8>) {
        let (Some(folder), file) = (self.0.clone(), file_name(name)) else { return };
        let write = move || match folder.open().and_then(|folder| folder.read(&file)) {
            Ok(kept) if kept == bytes => Ok(()),
            _ => folder.write(&file, &[&bytes]),
        };
        if let Err(error) = spawn_blocking(write).await.unwrap_or_else(|error| Err(io::Error::other(error))) {
            tracing::warn!("cannot keep a copy of the Plugin {name}: {error}");
        }
    }

    pub fn remove(&self, name: &str) {
        let _ = self.0.as_ref().map(|folder| folder.open()?.remove_file(file_name(name)));
    }
}

fn file_name(plugin: &str) -> String {
    format!("{plugin}.wasm")
}
