//! Keeps containers from replacing a `subPath` with a symlink between ebb's check and the engine's mount.
//!
//! The engine takes only a path, and resolves it again while it starts the container. Only a container that may write
//! to a directory above the `subPath` can change where that path leads. So no such container may exist during the start.

use std::{
    collections::{BTreeSet, HashMap},
    fs::Metadata,
    os::unix::fs::MetadataExt,
};

use anyhow::bail;
use tokio::sync::watch;
use uuid::Uuid;

/// The same for every path to one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(u64, u64);

impl From<Metadata> for FileId {
    fn from(metadata: Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

/// What the mounts of one container let it change, and what they need unchanged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MountAccess {
    pub writable: BTreeSet<FileId>,
    /// Every directory above a `subPath`.
    pub parents: BTreeSet<FileId>,
}

impl MountAccess {
    pub fn can_redirect(&self, other: &Self) -> bool {
        !self.writable.is_disjoint(&other.parents)
    }
}

/// Each container that exists or is being started, with its name for messages.
type Entries = watch::Sender<HashMap<Uuid, (String, MountAccess)>>;

#[derive(Default)]
pub struct MountTable(Entries);

/// A container's entry in the table. It must live until the container has been removed.
pub struct MountLease {
    entries: Entries,
    id: Uuid,
}

impl MountTable {
    /// Fails if another container could redirect one of this container's mounts. Waits while this container could
    /// redirect a mount of one that is being started.
    pub async fn acquire(&self, container: String, access: &MountAccess) -> anyhow::Result<MountLease> {
        let (id, mut changes) = (Uuid::new_v4(), self.0.subscribe());
        loop {
            let mut writer = None;
            let is_added = self.0.send_if_modified(|entries| {
                writer = entries.values().find(|(_, other)| other.can_redirect(access)).map(|(name, _)| name.clone());
                let is_free = writer.is_none() && !entries.values().any(|(_, other)| access.can_redirect(other));
                is_free && entries.insert(id, (container.clone(), access.clone())).is_none()
            });
            match writer {
                Some(writer) => bail!(
                    "cannot mount a subPath while {writer} may write to a directory above it, and so replace it with a \
                     symbolic link; make that mount readOnly, give it a subPath of its own, or mount the whole volume"
                ),
                None if is_added => return Ok(MountLease { entries: self.0.clone(), id }),
                None => changes.changed().await?,
            }
        }
    }
}

impl MountLease {
    /// The engine has made the mounts, which no longer depend on their paths.
    pub fn mark_mounted(&self) {
        self.entries.send_modify(|entries| {
            entries.entry(self.id).and_modify(|(_, own)| own.parents.clear());
        });
    }
}

impl Drop for MountLease {
    fn drop(&mut self) {
        self.entries.send_modify(|entries| drop(entries.remove(&self.id)));
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;

    use super::*;

    fn access(writable: &[u64], parents: &[u64]) -> MountAccess {
        let [writable, parents] = [writable, parents].map(|ids| ids.iter().map(|id| FileId(0, *id)).collect());
        MountAccess { writable, parents }
    }

    #[tokio::test]
    async fn a_sub_path_is_refused_only_while_a_directory_above_it_is_writable() {
        let (table, below_volume) = (MountTable::default(), access(&[2], &[1]));
        let writer = table.acquire("the writer".into(), &access(&[1], &[])).await.unwrap();
        let refusal = table.acquire("reader".into(), &below_volume).await.err().unwrap();
        assert!(refusal.to_string().contains("while the writer may write"), "{refusal}");

        drop(writer);
        let _first = table.acquire("first".into(), &below_volume).await.unwrap();
        table.acquire("second".into(), &below_volume).await.unwrap();
    }

    #[tokio::test]
    async fn a_writer_waits_until_the_sub_path_is_mounted() {
        let (table, whole_volume) = (MountTable::default(), access(&[1], &[]));
        let reader = table.acquire("reader".into(), &access(&[], &[1])).await.unwrap();
        let mut writer = pin!(table.acquire("writer".into(), &whole_volume));
        assert!(poll!(&mut writer).is_pending());
        reader.mark_mounted();
        writer.await.unwrap();
    }
}
