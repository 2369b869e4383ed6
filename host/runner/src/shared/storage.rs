//! One revision's folder, with its volumes and its saved assignment. No other revision is given a path inside it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use ebb_link::runner::{Assignment, Files};
use parking_lot::Mutex;

const ASSIGNMENT: &str = "assignment.json";
const VOLUMES: &str = "volumes";
const PARTIAL: &str = "partial";

/// Dropping it removes the folder.
pub struct Storage {
    path: PathBuf,
    /// The last assignment whose volumes were written whole, and every path that has been written since.
    written: Mutex<Vec<Arc<Assignment>>>,
}

impl Storage {
    /// Writes nothing yet. The name is new each time, since a revision that was removed may still have requests.
    pub fn new(parent: &Path) -> Self {
        Self::at(parent.join(format!("{:032x}", fastrand::u128(..))))
    }

    fn at(path: PathBuf) -> Self {
        Self { path, written: Mutex::default() }
    }

    /// Removes the folders that have no assignment.
    pub fn find_saved(parent: &Path) -> Vec<(Self, Assignment)> {
        let folders = fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| Self::at(entry.path()));
        let with_assignment = |storage: Self| {
            let assignment = serde_json::from_slice(&fs::read(storage.path.join(ASSIGNMENT)).ok()?).ok()?;
            // The process may have ended between writing these and the assignment.
            let _ = fs::remove_dir_all(storage.path.join(VOLUMES));
            Some((storage, assignment))
        };
        folders.filter_map(with_assignment).collect()
    }

    /// Returns each volume's directory, and the path at which it is mounted. Each file changes atomically.
    pub fn write(&self, assignment: Arc<Assignment>, is_saved: bool) -> io::Result<Vec<(PathBuf, String)>> {
        if assignment.volumes.is_empty() && !is_saved {
            return Ok(Vec::new());
        }
        let mut written = self.written.lock();
        if written.last() != Some(&assignment) {
            written.push(assignment.clone());
        }
        fs::create_dir_all(&self.path)?;
        let (folder, mut mounts) = (Dir::open_ambient_dir(&self.path, ambient_authority())?, Vec::new());
        for (index, (mount_path, files)) in assignment.volumes.iter().enumerate() {
            let name = Path::new(VOLUMES).join(index.to_string());
            folder.create_dir_all(&name)?;
            let earlier = written.iter().filter_map(|earlier| earlier.volumes.get(mount_path));
            write_volume(&folder, &folder.open_dir(&name)?, files, earlier.flat_map(Files::keys))?;
            mounts.push((self.path.join(name), mount_path.clone()));
        }
        if is_saved {
            replace(&folder, &folder, ASSIGNMENT, &serde_json::to_vec(&*assignment)?)?;
        }
        *written = vec![assignment];
        Ok(mounts)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn write_volume<'a>(
    folder: &Dir,
    volume: &Dir,
    files: &Files,
    earlier: impl Iterator<Item = &'a String>,
) -> io::Result<()> {
    for path in earlier.filter(|path| !files.contains_key(*path) && volume.is_file(path)) {
        volume.remove_file(path)?;
    }
    for (path, content) in files.iter().filter(|(path, content)| volume.read(path).ok().as_ref() != Some(&content.0)) {
        let parent = Path::new(path).parent().filter(|parent| !parent.as_os_str().is_empty());
        let written = parent.map_or(Ok(()), |parent| volume.create_dir_all(parent));
        let written = written.and_then(|()| replace(folder, volume, path, &content.0));
        written.map_err(|error| io::Error::new(error.kind(), format!("{path:?}: {error}")))?;
    }
    Ok(())
}

fn replace(folder: &Dir, target: &Dir, path: &str, content: &[u8]) -> io::Result<()> {
    folder.write(PARTIAL, content)?;
    folder.rename(PARTIAL, target, path)
}
