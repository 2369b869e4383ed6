//! The data directory: its entries, and the lock that keeps a second `ebb up` out.

use std::{
    fs::{DirBuilder, File, TryLockError},
    ops::Deref,
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, bail};
use cap_std::fs::OpenOptions;

use crate::host_dir::HostDir;

/// The API's objects.
pub const STORE: &str = "store.redb";
pub const KUBECONFIG: &str = "kubeconfig";
/// The compiled code of plugins.
pub const CACHE: &str = "cache";
/// The compiled code of components.
pub const COMPILED: &str = "compiled-components";
/// Copies of the components that Revisions use.
pub const COMPONENTS: &str = "components";
/// Copies of the components that Plugins use.
pub const PLUGINS: &str = "plugins";
/// Files that last only as long as the process: volumes, hosts files and the relay's socket.
pub const RUN: &str = "run";
const LOCK: &str = "lock";

/// A command that checks whether `ebb up` is running holds the lock for an instant.
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(200);

/// Locked until dropped.
pub struct DataDir {
    dir: HostDir,
    _lock: File,
}

impl Deref for DataDir {
    type Target = HostDir;

    fn deref(&self) -> &HostDir {
        &self.dir
    }
}

impl DataDir {
    /// `path` must be absolute, because the container engine is given paths below it.
    pub fn open(path: &Path) -> anyhow::Result<Arc<Self>> {
        let unusable = || unusable(path);
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let dir = HostDir::open_ambient(path).with_context(unusable)?;
        let leads_out = |entry: &&&str| dir.read_link_contents(entry).is_ok() && dir.canonicalize(entry).is_err();
        if let Some(entry) = [STORE, COMPONENTS, LOCK].iter().find(leads_out) {
            bail!(
                "{} is a symbolic link to nothing inside the data directory; move the whole \
                 directory, and give its path with --data-dir",
                path.join(entry).display()
            );
        }
        // Without a store, these entries are not ebb's.
        if let Some(entry) = [CACHE, COMPILED, COMPONENTS, KUBECONFIG, PLUGINS, RUN]
            .iter()
            .find(|entry| dir.symlink_metadata(entry).is_ok())
            && !dir.try_exists(STORE).with_context(unusable)?
        {
            bail!("{} has {entry:?}, which ebb would replace; choose an empty --data-dir", path.display());
        }
        let lock = dir.open_with(LOCK, OpenOptions::new().append(true).create(true)).with_context(unusable)?.into_std();
        let retry = |_| {
            thread::sleep(LOCK_RETRY_DELAY);
            lock.try_lock()
        };
        match lock.try_lock().or_else(retry) {
            Err(TryLockError::WouldBlock) => {
                bail!("another `ebb up` is using {}; stop it, or choose another --data-dir", path.display())
            }
            locked => locked.with_context(unusable)?,
        }
        Ok(Arc::new(Self { dir, _lock: lock }))
    }
}

pub fn unusable(path: &Path) -> String {
    format!("cannot use {} as the data directory", path.display())
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_link_that_leads_out_is_refused_by_name() {
        for (target, is_refused) in [("inside", false), ("..", true)] {
            let data = tempfile::tempdir().unwrap();
            fs::write(data.path().join(STORE), "").and_then(|()| fs::create_dir(data.path().join("inside"))).unwrap();
            symlink(target, data.path().join(COMPONENTS)).unwrap();
            let error = DataDir::open(data.path()).err().map(|error| error.to_string()).unwrap_or_default();
            assert_eq!(error.contains("components is a symbolic link"), is_refused, "{error}");
            assert_eq!(error.is_empty(), !is_refused, "{error}");
        }
    }
}
