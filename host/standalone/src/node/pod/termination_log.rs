//! The file in which a Job's container leaves its termination message.

use std::io::{self, Read, Seek, SeekFrom};

use k8s_openapi::api::core::v1::Container;

use crate::node::{engine::Mount, pod::local_pod::LocalPod};

const DEFAULT_PATH: &str = "/dev/termination-log";
/// As with a kubelet, only this much of the end of the file is read.
const MAX_BYTES: u64 = 4096;

fn file_name(container: &Container) -> String {
    format!("{}.message", container.name)
}

pub fn mount(pod: &LocalPod, container: &Container) -> io::Result<Mount> {
    let (dir, name) = (pod.dir()?, file_name(container));
    dir.overwrite(&name, 0o666, b"")?;
    let target = container.termination_message_path.as_deref().filter(|path| !path.is_empty()).unwrap_or(DEFAULT_PATH);
    Ok(Mount { source: dir.resolve(name)?, target: target.into(), is_writable: true, relabel: true })
}

pub fn read(pod: &LocalPod, container: &Container) -> Option<String> {
    let (mut file, mut bytes) = (pod.dir().ok()?.open(file_name(container)).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(MAX_BYTES))).ok()?;
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    // A byte that is not UTF-8 becomes three bytes, so the text is cut again.
    let text = String::from_utf8_lossy(&bytes);
    let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES as usize));
    (!text.is_empty()).then(|| text[start..].into())
}
