//! Keeps each Plugin's last good component on disk with its signatures, so that a restart does not depend on the source.

use std::io;

use ebb_registry::Provenance;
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

    /// It may be that of another component, which verifying it will show.
    pub async fn read_provenance(&self, name: &str) -> Option<Provenance> {
        let (folder, file) = (self.0.clone()?, provenance_file_name(name));
        spawn_blocking(move || serde_json::from_slice(&folder.open().ok()?.read(file).ok()?).ok()).await.ok()?
    }

    /// With no `component`, the one that is kept stays.
    pub async fn write(&self, name: &str, component: Option<Vec<u8>>, provenance: Option<&Provenance>) {
        let Some(folder) = self.0.clone() else { return };
        let provenance = serde_json::json!(provenance).to_string().into_bytes();
        let files = [(file_name(name), component), (provenance_file_name(name), Some(provenance))];
        let write = move || {
            files.into_iter().filter_map(|(file, bytes)| Some((file, bytes?))).try_for_each(
                |(file, bytes)| match folder.open().and_then(|folder| folder.read(&file)) {
                    Ok(kept) if kept == bytes => Ok(()),
                    _ => folder.write(&file, &[&bytes]),
                },
            )
        };
        if let Err(error) = spawn_blocking(write).await.unwrap_or_else(|error| Err(io::Error::other(error))) {
            tracing::warn!("cannot keep a copy of the Plugin {name}: {error}");
        }
    }

    pub fn remove(&self, name: &str) {
        for file in [file_name(name), provenance_file_name(name)] {
            let _ = self.0.as_ref().map(|folder| folder.open()?.remove_file(file));
        }
    }
}

fn file_name(plugin: &str) -> String {
    format!("{plugin}.wasm")
}

fn provenance_file_name(plugin: &str) -> String {
    format!("{plugin}.json")
}
