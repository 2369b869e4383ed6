//! The directories and files of this machine that a container or a component gets.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Container;

use crate::{
    host_dir::HostDir,
    node::{
        engine::{FileId, Mount, MountAccess, MountLease},
        pod::{local_pod::LocalPod, volume_dir, volumes::volumes_dir},
    },
};

/// Until the lease is marked as mounted, no container can change where a `subPath` among the mounts leads.
pub async fn for_container(pod: &LocalPod, container: &Container) -> anyhow::Result<(Vec<Mount>, MountLease)> {
    let (_, access) = resolve(pod, container)?;
    let name = format!("the container {} of the pod {}", container.name, pod.key);
    let lease = pod.node.mount_table.acquire(name, &access).await?;
    // A container may have changed the directories, and ended, before the lease was given.
    let (mounts, leased) = resolve(pod, container)?;
    ensure!(leased == access, "a subPath was replaced while it was being mounted");
    Ok((mounts, lease))
}

/// Each directory with its path in the component.
pub fn for_component(pod: &LocalPod, container: &Container) -> anyhow::Result<Vec<(PathBuf, String)>> {
    let (mounts, access) = resolve(pod, container)?;
    // wasmtime resolves the path again for each request. Admission refuses this too, but sees no Deployment.
    ensure!(access.parents.is_empty(), "a component cannot have a subPath");
    Ok(mounts.into_iter().map(|mount| (mount.source, mount.target)).collect())
}

/// Keeps the order, except that a container goes before those that could redirect one of its mounts.
pub fn start_order<'a>(pod: &LocalPod, containers: &[&'a Container]) -> Vec<&'a Container> {
    if containers.len() == 1 {
        return containers.into();
    }
    // A mount that cannot be resolved is reported when its container starts.
    let access = |container| resolve(pod, container).map(|(_, access)| access).unwrap_or_default();
    let mut waiting = Vec::from_iter(containers.iter().map(|container| (*container, access(container))));
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_harmless = |(container, access): &(&Container, MountAccess)| {
            waiting.iter().all(|(other, needed)| other.name == container.name || !access.can_redirect(needed))
        };
        let next = waiting.iter().position(is_harmless).unwrap_or(0);
        ordered.push(waiting.remove(next).0);
    }
    ordered
}

fn resolve(pod: &LocalPod, container: &Container) -> anyhow::Result<(Vec<Mount>, MountAccess)> {
    let (mut mounts, mut access) = (Vec::new(), MountAccess::default());
    for mount in container.volume_mounts.iter().flatten() {
        let mut volumes = pod.template.spec.volumes.iter().flatten();
        let volume = volumes.find(|volume| volume.name == mount.name).context("a mount names no volume")?;
        let source = match (&volume.host_path, mount.sub_path.as_deref().filter(|path| !path.is_empty())) {
            (Some(host), None) => host.path.clone().into(),
            (None, None) => volumes_dir(pod)?.resolve(&volume.name)?,
            (host, Some(path)) => {
                let root = match host {
                    Some(host) => HostDir::open_ambient(host.path.as_ref())?,
                    None => volumes_dir(pod)?.open_subdir(&volume.name)?,
                };
                let source = volume_dir::sub_path(&root, path)?;
                // Only the volume's own path is canonicalized, because a symlink below it must not be followed.
                let real = root.path().canonicalize()?.join(source.strip_prefix(root.path())?);
                for parent in real.ancestors().skip(1) {
                    access.parents.insert(fs::symlink_metadata(parent)?.into());
                }
                source
            }
        };
        let is_writable = (volume.empty_dir.is_some() || volume.host_path.is_some()) && mount.read_only != Some(true);
        access.writable.extend(is_writable.then(|| fs::metadata(&source).map(FileId::from)).transpose()?);
        mounts.push(Mount {
            source,
            target: mount.mount_path.clone(),
            is_writable,
            relabel: volume.host_path.is_none(),
        });
    }
    Ok((mounts, access))
}
