//! The file in which a Job's container leaves its termination message.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use k8s_openapi::api::core::v1::Container;

use super::{Worker, volumes::make_folder};
use crate::engine::Mount;

const USUAL_PATH: &str = "/dev/termination-log";
/// As a kubelet, from the end.
const MAX_BYTES: u64 = 4096;

fn path(worker: &Worker, container: &Container) -> PathBuf {
    worker.folder.join(format!("{}.message", container.name))
}

pub fn mount(worker: &Worker, container: &Container) -> io::Result<Mount> {
    let source = path(worker, container);
    make_folder(&worker.folder, 0o755)?;
    File::create(&source)?.set_permissions(Permissions::from_mode(0o666))?;
    let target = container.termination_message_path.as_deref().filter(|path| !path.is_empty()).unwrap_or(USUAL_PATH);
    Ok(Mount { source, target: target.into(), is_writable: true, is_own: true })
}

pub fn read(worker: &Worker, container: &Container) -> Option<String> {
    let (mut file, mut bytes) = (File::open(path(worker, container)).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(MAX_BYTES))).ok()?;
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    // A byte that is not UTF-8 becomes three.
    let text = String::from_utf8_lossy(&bytes);
    let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES as usize));
    (!text.is_empty()).then(|| text[start..].into())
}
