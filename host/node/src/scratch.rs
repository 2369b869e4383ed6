//! The folder of what lasts only as long as this run: volumes, hosts files and the relay's socket.

use std::{
    fs::{self, DirBuilder},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::Node;

pub fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("run")
}

/// Returns what an earlier run left that needs [`Node::discard`].
pub fn prepare(data_dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let folder = folder(data_dir);
    let leftovers = match fs::remove_dir_all(&folder) {
        Ok(()) => Vec::new(),
        Err(_) => empty(&folder).unwrap_or_default(),
    };
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(leftovers)
}

/// Returns the entries that resist.
pub fn empty(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    Ok(entries.filter(|path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_err()).collect())
}

impl Node {
    /// Removes a pod's folder, even if a container that ran as another user has left files that this one may not touch.
    pub(crate) async fn discard(&self, folder: &Path) {
        let removal = async {
            match tokio::fs::remove_dir_all(folder).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.engines.get().await?.erase(folder).await?;
                    Ok(fs::remove_dir(folder)?)
                }
                outcome => anyhow::Ok(outcome?),
            }
        };
        if let Err(error) = removal.await {
            tracing::warn!("cannot remove {}: {error:#}", folder.display());
        }
    }
}
