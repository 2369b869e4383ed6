//! A pod's volumes, as directories on this machine.

use std::{convert::Infallible, fs, future::pending, io, time::Duration};

use anyhow::Context;
use ebb_kube::sources::volume_files;
use k8s_openapi::api::core::v1::Volume;

use crate::{
    host_dir::HostDir,
    node::pod::{local_pod::LocalPod, volume_dir},
};

/// The shortest time between two refreshes, and so the longest that a change takes to show in a volume.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(2);

/// The parent of the pod's volumes, except those of the kind `hostPath`.
pub fn volumes_dir(pod: &LocalPod) -> io::Result<HostDir> {
    pod.dir()?.ensure_subdir("volumes", 0o755)
}

/// Writes the volumes again whenever a ConfigMap or a Secret changes.
pub async fn refresh(pod: &LocalPod) -> Infallible {
    if pod.template.spec.volumes.iter().flatten().next().is_none() {
        return pending().await;
    }
    // The node never reads its receivers, so these also report any change from before the pod's start.
    let (mut config_maps, mut secrets) = (pod.node.config_maps_changed.clone(), pod.node.secrets_changed.clone());
    loop {
        tokio::time::sleep(MIN_REFRESH_INTERVAL).await;
        tokio::select! {
            _ = config_maps.changed() => secrets.mark_unchanged(),
            _ = secrets.changed() => config_maps.mark_unchanged(),
        }
        // As on a cluster, the files stay as they are when their source is deleted. A full disk needs another try.
        if write(pod).await.is_err() {
            config_maps.mark_changed();
        }
    }
}

pub async fn write(pod: &LocalPod) -> anyhow::Result<()> {
    for volume in pod.template.spec.volumes.iter().flatten() {
        write_volume(pod, volume).await.with_context(|| format!("volume {:?}", volume.name))?;
    }
    Ok(())
}

async fn write_volume(pod: &LocalPod, volume: &Volume) -> anyhow::Result<()> {
    match volume {
        Volume { empty_dir: Some(_), .. } => Ok(volumes_dir(pod)?.create_missing_dirs(volume.name.as_ref(), 0o777)?),
        Volume { host_path: Some(host), .. } if host.type_.as_deref() == Some("DirectoryOrCreate") => {
            Ok(fs::create_dir_all(&host.path)?)
        }
        Volume { host_path: Some(host), .. } => fs::metadata(&host.path).map(drop).context(host.path.clone()),
        _ => {
            let files = volume_files(pod, volume).await?;
            let files =
                files.context("`ebb up` has only configMap, secret, projected, emptyDir and hostPath volumes")?;
            let files = files.into_iter().map(|(path, file)| (path.into(), file)).collect();
            volume_dir::write_files(&volumes_dir(pod)?, &volume.name, &files)
        }
    }
}
