//! A folder of files that can be made again. It is opened for each use, so it may be deleted at any time.

use std::{
    fmt, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use cap_std::{ambient_authority, fs::Dir};

#[derive(Clone)]
pub struct CacheDir {
    path: PathBuf,
    /// The directory that the folder must stay inside, and its name there.
    parent: Option<(Arc<Dir>, &'static str)>,
}

impl From<PathBuf> for CacheDir {
    fn from(path: PathBuf) -> Self {
        Self { path, parent: None }
    }
}

impl fmt::Display for CacheDir {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.path.display().fmt(formatter)
    }
}

impl CacheDir {
    /// Cannot be opened if `name` is a symbolic link that leads out of `parent`. The path is only for messages.
    pub fn inside(parent: Arc<Dir>, parent_path: &Path, name: &'static str) -> Self {
        Self { path: parent_path.join(name), parent: Some((parent, name)) }
    }

    pub fn open(&self) -> io::Result<Dir> {
        match &self.parent {
            Some((parent, name)) => parent.open_dir(name),
            None => Dir::open_ambient_dir(&self.path, ambient_authority()),
        }
    }

    /// Creates the folder if need be, and replaces a file in one step. It does not wait for the disk.
    pub fn write(&self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        match &self.parent {
            Some((parent, name)) => parent.create_dir_all(name)?,
            None => fs::create_dir_all(&self.path)?,
        }
        let (dir, temporary) = (self.open()?, format!(".tmp-{}-{}", process::id(), WRITES.fetch_add(1, Relaxed)));
        let mut file = dir.create(&temporary)?;
        let written = parts.iter().try_for_each(|part| file.write_all(part));
        written.and_then(|()| dir.rename(&temporary, &dir, name)).inspect_err(|_| drop(dir.remove_file(&temporary)))
    }
}
