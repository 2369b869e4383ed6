//! A directory on this machine, opened through `cap-std`.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, ErrorKind, Write},
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{
    ambient_authority,
    fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt, Permissions},
};
use ebb_sandbox::CacheDir;

/// Starts the name of a file that is still being written. A crash may leave one behind.
pub const TEMPORARY_PREFIX: &str = ".tmp";

/// No path given to a method can lead out of the directory, whether by `..`, by being absolute or through a symlink.
///
/// Every mode is set exactly, whatever the umask.
pub struct HostDir {
    dir: Arc<Dir>,
    path: PathBuf,
}

impl Deref for HostDir {
    type Target = Dir;

    fn deref(&self) -> &Dir {
        &self.dir
    }
}

impl HostDir {
    /// The only way in from an unrestricted path.
    pub fn open_ambient(path: &Path) -> io::Result<Self> {
        Ok(Self { dir: Dir::open_ambient_dir(path, ambient_authority())?.into(), path: path.into() })
    }

    /// For messages, and for the container engine and wasmtime, which take only paths.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The full path of an existing entry, with no `..` and no symlink below this directory.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        Ok(self.path.join(self.dir.canonicalize(path)?))
    }

    /// For the crates that keep a cache in a folder of this directory.
    pub fn cache_dir(&self, name: &'static str) -> CacheDir {
        CacheDir::inside(self.dir.clone(), &self.path, name)
    }

    pub fn open_subdir(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self { dir: self.dir.open_dir(&path)?.into(), path: self.path.join(path) })
    }

    /// Opens a directory, and first creates it with `mode` if it is missing.
    pub fn ensure_subdir(&self, path: impl AsRef<Path>, mode: u32) -> io::Result<Self> {
        self.create_missing_dirs(path.as_ref(), mode)?;
        self.open_subdir(path)
    }

    /// If nothing is at `path`, creates a directory with `mode` there. Missing parents get the mode 755.
    pub fn create_missing_dirs(&self, path: &Path, mode: u32) -> io::Result<()> {
        if path.as_os_str().is_empty() || self.dir.try_exists(path)? {
            return Ok(());
        }
        path.parent().map(|parent| self.create_missing_dirs(parent, 0o755)).transpose()?;
        match self.dir.create_dir_with(path, DirBuilder::new().mode(mode)) {
            // Another task has just created it, or the path ends in `..`.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.dir.metadata(path).map(drop),
            created => created.and_then(|()| self.dir.set_permissions(path, Permissions::from_std(permissions(mode)))),
        }
    }

    /// Creates or replaces a file atomically. The file is not synced unless `write` does that.
    pub fn replace(&self, name: &str, mode: u32, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        self.replace_in(self, name.as_ref(), mode, write)
    }

    /// Like [`Self::replace`], for a file in `target`, which never shows the temporary file.
    pub fn replace_in(
        &self,
        target: &Self,
        path: &Path,
        mode: u32,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let (name, mut file) = self.temporary_file()?;
        let written = write(&mut file).and_then(|()| file.set_permissions(permissions(mode)));
        let renamed = written.and_then(|()| self.dir.rename(&name, target, path));
        renamed.inspect_err(|_| drop(self.dir.remove_file(&name)))
    }

    /// Writes a file in place. It is not truncated first, so a reader never finds it empty.
    pub fn overwrite(&self, name: &str, mode: u32, content: &[u8]) -> io::Result<()> {
        let mut file = self.dir.open_with(name, OpenOptions::new().write(true).create(true).mode(mode))?.into_std();
        file.set_permissions(permissions(mode))?;
        file.write_all(content)?;
        file.set_len(content.len() as u64)
    }

    /// A file that disappears when it is closed.
    pub fn unnamed_file(&self) -> io::Result<File> {
        let (name, file) = self.temporary_file()?;
        self.dir.remove_file(name).map(|()| file)
    }

    /// Makes the directory's entries survive a loss of power.
    pub fn sync(&self) -> io::Result<()> {
        // On Linux a `Dir` is opened with O_PATH, and cannot be synced itself.
        self.dir.open(".")?.sync_all()
    }

    /// Removes every entry that it can, and returns the names of the others.
    pub fn clear(&self) -> io::Result<Vec<OsString>> {
        let names = self.dir.entries()?.flatten().map(|entry| entry.file_name());
        Ok(names
            .filter(|name| self.dir.remove_file(name).or_else(|_| self.dir.remove_dir_all(name)).is_err())
            .collect())
    }

    /// `cap-tempfile` would create the file readable by others, and cannot move it to another directory.
    fn temporary_file(&self) -> io::Result<(String, File)> {
        let name = format!("{TEMPORARY_PREFIX}{}", uuid::Uuid::new_v4().simple());
        let file = self.dir.open_with(&name, OpenOptions::new().read(true).write(true).create_new(true).mode(0o600))?;
        Ok((name, file.into_std()))
    }
}

/// Whether `cap-std` has refused a path for leading out of its directory. The kernel's own refusals have an errno.
pub fn is_escape(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied && error.raw_os_error().is_none()
}

fn permissions(mode: u32) -> std::fs::Permissions {
    std::fs::Permissions::from_mode(mode)
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_failed_replacement_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let dir = HostDir::open_ambient(folder.path()).unwrap();
        dir.replace("file", 0o640, |file| file.write_all(b"old")).unwrap();
        dir.sync().unwrap();
        dir.replace("file", 0o600, |file| file.write_all(b"new").and(Err(ErrorKind::StorageFull.into()))).unwrap_err();
        assert_eq!(dir.read("file").unwrap(), b"old");
        assert_eq!(fs::metadata(folder.path().join("file")).unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(dir.entries().unwrap().count(), 1);
    }

    #[test]
    fn clearing_removes_symlinks_and_not_their_targets() {
        let (folder, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(outside.path().join("kept"), "").unwrap();
        let dir = HostDir::open_ambient(folder.path()).unwrap();
        let volume = dir.ensure_subdir("pod/volume", 0o777).unwrap();
        symlink(outside.path(), dir.path().join("link")).unwrap();
        symlink(outside.path(), volume.path().join("link")).unwrap();
        assert!(dir.clear().unwrap().is_empty());
        assert_eq!(dir.entries().unwrap().count(), 0);
        assert!(outside.path().join("kept").exists());
    }
}
