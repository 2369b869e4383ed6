//! Keeps each Plugin's last good component on disk, for a start at which its source fails.

use std::{fs, io, path::PathBuf};

use tokio::task::spawn_blocking;

pub struct Shelf(pub Option<PathBuf>);

impl Shelf {
    /// The component, if it has this digest.
    pub async fn take(&self, name: &str, digest: Option<&str>) -> Option<Vec<u8>> {
        let (file, digest) = (self.file(name)?, digest?.to_owned());
        spawn_blocking(move || fs::read(file).ok().filter(|bytes| ebb_registry::digest(bytes) == digest)).await.ok()?
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) {
        let Some((folder, file)) = self.0.clone().zip(self.file(name)) else { return };
        let write = move || {
            if fs::read(&file).is_ok_and(|kept| kept == bytes) {
                return Ok(());
            }
            let draft = file.with_extension("new");
            fs::create_dir_all(folder)?;
            fs::write(&draft, bytes)?;
            fs::rename(draft, file)
        };
        if let Err(error) = spawn_blocking(write).await.unwrap_or_else(|error| Err(io::Error::other(error))) {
            tracing::warn!("cannot keep a copy of the Plugin {name}: {error}");
        }
    }

    pub fn remove(&self, name: &str) {
        let _ = self.file(name).map(fs::remove_file);
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(format!("{name}.wasm")))
    }
}
