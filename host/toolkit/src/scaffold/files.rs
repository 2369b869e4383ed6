//! Embeds files of the repository, and writes them into a new folder.

use std::{fs, io, path::Path};

use include_dir::Dir;

/// A file of the repository.
macro_rules! text {
    ($($part:literal),+) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../", $($part),+))
    };
}
pub(crate) use text;

pub fn put(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    let file = folder.join(name);
    fs::create_dir_all(file.parent().unwrap_or(folder))?;
    fs::write(file, text)
}

pub fn unpack(files: &Dir, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    files.extract(folder)
}
