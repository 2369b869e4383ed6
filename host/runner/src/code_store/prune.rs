//! Bounds the code on disk that no revision uses.

use std::{cmp::Reverse, time::Duration};

use cap_std::fs::Dir;
use hex::FromHex;

/// A file with an unknown name may be a write in progress until it is this old.
const MAX_WRITE_TIME: Duration = Duration::from_secs(600);

/// Keeps the unused code that was used last, up to `room` bytes, and the records of images whose code stays.
pub fn prune(directory: &Dir, source_prefix: &str, mut room: u64, is_used: impl Fn(&[u8; 32]) -> bool) {
    let files = directory.entries().into_iter().flatten().flatten();
    let mut files =
        Vec::from_iter(files.filter_map(|file| Some((file.file_name().into_string().ok()?, file.metadata().ok()?))));
    files.sort_by_key(|(_, file)| Reverse(file.modified().ok()));
    let (sources, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|(name, _)| name.starts_with(source_prefix));
    for (name, file) in others {
        let is_kept = match <[u8; 32]>::from_hex(&name) {
            Ok(key) => is_used(&key) || room.checked_sub(file.len()).map(|left| room = left).is_some(),
            Err(_) => file.modified().is_ok_and(|time| time.into_std().elapsed().unwrap_or_default() < MAX_WRITE_TIME),
        };
        if !is_kept {
            let _ = directory.remove_file(name);
        }
    }
    for (name, _) in sources {
        if directory.read(&name).is_ok_and(|key| !directory.exists(hex::encode(key))) {
            let _ = directory.remove_file(name);
        }
    }
}
