//! The files in one volume. Their paths come from users, and a container may have put symlinks among them.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashSet},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};

use crate::host_dir::{HostDir, is_escape};

/// By path, each file's content and mode.
pub type Files = BTreeMap<PathBuf, (Vec<u8>, i32)>;

/// The path to mount for a `subPath`. As on Kubernetes, a directory is created if nothing is there.
pub fn sub_path(volume: &HostDir, path: &str) -> anyhow::Result<PathBuf> {
    let resolved = volume.create_missing_dirs(path.as_ref(), 0o777).and_then(|()| volume.resolve(path));
    resolved.map_err(|error| match is_escape(&error) {
        true => anyhow!("the subPath {path:?} leaves its volume"),
        false => anyhow!("cannot use the subPath {path:?}: {error}"),
    })
}

/// Makes the volume `name` in `volumes` hold exactly `files`. Each file changes atomically.
pub fn write_files(volumes: &HostDir, name: &str, files: &Files) -> anyhow::Result<()> {
    let unwritable = || format!("cannot write {}", volumes.path().join(name).display());
    let volume = volumes.ensure_subdir(name, 0o755).with_context(unwritable)?;
    remove_others(&volume, files).with_context(unwritable)?;
    for (path, (content, mode)) in files {
        if volume.read(path).is_ok_and(|present| present == *content) {
            continue;
        }
        let parent = volume.create_missing_dirs(path.parent().unwrap_or(Path::new("")), 0o755);
        let mode = mode.unsigned_abs() & 0o777;
        match parent.and_then(|()| volumes.replace_in(&volume, path, mode, |file| file.write_all(content))) {
            Err(error) if is_escape(&error) => return Err(anyhow!("the path {path:?} leaves its volume")),
            written => written.with_context(unwritable)?,
        }
    }
    Ok(())
}

/// Removes the files of keys that are gone. Those are always at the top of the volume.
fn remove_others(volume: &HostDir, files: &Files) -> io::Result<()> {
    // A path such as `./name` is another spelling of a file at the top.
    let resolved = LazyCell::new(|| files.keys().flat_map(|path| volume.canonicalize(path)).collect::<HashSet<_>>());
    for entry in volume.entries()? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if entry.metadata()?.is_file() && !files.contains_key(&name) && !resolved.contains(&name) {
            entry.remove_file()?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        os::unix::fs::{MetadataExt, symlink},
    };

    use tempfile::TempDir;

    use super::*;

    /// The volume `data` has the directory `real`, a symlink to that, and two to its sibling `outside`.
    fn volumes_with_symlinks() -> (TempDir, HostDir, HostDir) {
        let folder = tempfile::tempdir().unwrap();
        let volumes = HostDir::open_ambient(folder.path()).unwrap();
        let (volume, outside) = (volumes.ensure_subdir("data", 0o777).unwrap(), folder.path().join("outside"));
        fs::create_dir(&outside).unwrap();
        volume.create_dir("real").unwrap();
        for (link, target) in
            [("inside", Path::new("real")), ("relative", Path::new("../outside")), ("absolute", &outside)]
        {
            symlink(target, volume.path().join(link)).unwrap();
        }
        (folder, volumes, volume)
    }

    fn ways_out(volumes: &HostDir) -> [String; 6] {
        let absolute = volumes.path().join("outside/new").display().to_string();
        ["relative/new", "absolute/new", "absolute/deep/new", "../outside/new", "missing/../../outside/new", &absolute]
            .map(Into::into)
    }

    fn file(path: &str, content: &str) -> Files {
        [(path.into(), (content.into(), 0o640))].into()
    }

    fn mode(path: PathBuf) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn a_sub_path_that_leads_out_is_refused_and_creates_nothing_there() {
        let (_folder, volumes, volume) = volumes_with_symlinks();
        for path in ways_out(&volumes).iter().map(String::as_str).chain(["relative", "absolute", ".."]) {
            let error = sub_path(&volume, path).unwrap_err().to_string();
            assert_eq!(error, format!("the subPath {path:?} leaves its volume"));
        }
        assert_eq!(volumes.read_dir("outside").unwrap().count(), 0);
    }

    #[test]
    fn a_sub_path_through_a_symlink_that_stays_inside_is_resolved() {
        let (_folder, _, volume) = volumes_with_symlinks();
        assert_eq!(sub_path(&volume, "inside").unwrap(), volume.path().join("real"));
        assert_eq!(sub_path(&volume, "inside/a/b").unwrap(), volume.path().join("real/a/b"));
        assert_eq!(["real/a", "real/a/b"].map(|path| mode(volume.path().join(path))), [0o755, 0o777]);
        volume.write("real/file", "").unwrap();
        assert_eq!(sub_path(&volume, "./inside/file").unwrap(), volume.path().join("real/file"));
    }

    #[test]
    fn a_file_that_leads_out_is_refused_and_leaves_no_trace() {
        let (_folder, volumes, _) = volumes_with_symlinks();
        for path in ways_out(&volumes) {
            let error = write_files(&volumes, "data", &file(&path, "secret")).unwrap_err().to_string();
            assert_eq!(error, format!("the path {path:?} leaves its volume"));
        }
        assert_eq!((volumes.read_dir("outside").unwrap().count(), volumes.entries().unwrap().count()), (0, 2));
    }

    #[test]
    fn a_file_is_written_through_a_symlink_that_stays_inside() {
        let (_folder, volumes, volume) = volumes_with_symlinks();
        write_files(&volumes, "data", &file("inside/new", "text")).unwrap();
        assert_eq!(volume.read("real/new").unwrap(), b"text");
        assert_eq!(mode(volume.path().join("real/new")), 0o640);
    }

    #[test]
    fn a_symlink_in_the_place_of_a_file_is_replaced_and_not_followed() {
        let (_folder, volumes, volume) = volumes_with_symlinks();
        volumes.write("outside/kept", "old").unwrap();
        symlink("../outside/kept", volume.path().join("key")).unwrap();
        write_files(&volumes, "data", &file("key", "new")).unwrap();
        assert_eq!([volume.read("key").unwrap(), volumes.read("outside/kept").unwrap()], [b"new", b"old"]);
    }

    #[test]
    fn a_refresh_removes_old_keys_and_leaves_unchanged_files_alone() {
        let (_folder, volumes, volume) = volumes_with_symlinks();
        write_files(&volumes, "data", &file("old", "text")).unwrap();
        write_files(&volumes, "data", &file("./new", "text")).unwrap();
        let opened = fs::File::open(volume.path().join("new")).unwrap();
        write_files(&volumes, "data", &file("./new", "text")).unwrap();
        assert_eq!(opened.metadata().unwrap().nlink(), 1);
        assert!(!volume.exists("old"));
    }
}
