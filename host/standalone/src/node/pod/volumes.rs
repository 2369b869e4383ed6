//! A pod's volumes, as directories on this machine.

use std::{convert::Infallible, fs, future::pending, io, time::Duration};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::{KeyToPath, Volume, VolumeProjection};
use serde_json::{from_value, json};

use crate::{
    host_dir::HostDir,
    node::pod::{
        environment::{SourceKind, entries, pod_field},
        local_pod::LocalPod,
        volume_dir::{self, Files},
    },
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
    let (sources, mode): (Vec<VolumeProjection>, _) = match volume {
        Volume { empty_dir: Some(_), .. } => {
            return Ok(volumes_dir(pod)?.create_missing_dirs(volume.name.as_ref(), 0o777)?);
        }
        Volume { host_path: Some(host), .. } if host.type_.as_deref() == Some("DirectoryOrCreate") => {
            return Ok(fs::create_dir_all(&host.path)?);
        }
        Volume { host_path: Some(host), .. } => return fs::metadata(&host.path).map(drop).context(host.path.clone()),
        Volume { config_map: Some(map), .. } => (from_value(json!([{"configMap": map}]))?, map.default_mode),
        Volume { secret: Some(secret), .. } => {
            let source = json!({"name": secret.secret_name, "items": secret.items, "optional": secret.optional});
            (from_value(json!([{"secret": source}]))?, secret.default_mode)
        }
        Volume { projected: Some(all), .. } => (all.sources.clone().unwrap_or_default(), all.default_mode),
        _ => bail!("`ebb up` has only configMap, secret, projected, emptyDir and hostPath volumes"),
    };
    let mut files = Files::new();
    for source in sources {
        project(pod, source, mode.unwrap_or(0o644), &mut files).await?;
    }
    volume_dir::write_files(&volumes_dir(pod)?, &volume.name, &files)
}

/// Adds the files of one source. `mode` is for those that name no mode.
async fn project(pod: &LocalPod, source: VolumeProjection, mode: i32, files: &mut Files) -> anyhow::Result<()> {
    let (kind, name, items, optional) = match source {
        VolumeProjection { config_map: Some(map), .. } => (SourceKind::ConfigMap, map.name, map.items, map.optional),
        VolumeProjection { secret: Some(secret), .. } => {
            (SourceKind::Secret, secret.name, secret.items, secret.optional)
        }
        VolumeProjection { downward_api: Some(downward), .. } => {
            for item in downward.items.into_iter().flatten() {
                let field = item.field_ref.context("`ebb up` has no resourceFieldRef in a volume")?;
                files.insert(item.path.into(), (pod_field(pod, &field.field_path)?.into(), item.mode.unwrap_or(mode)));
            }
            return Ok(());
        }
        _ => bail!("`ebb up` issues no service account tokens"),
    };
    let entries = entries(pod, kind, &name, optional).await?;
    let all = || entries.keys().map(|key| KeyToPath { key: key.clone(), path: key.clone(), mode: None }).collect();
    for item in items.filter(|items| !items.is_empty()).unwrap_or_else(all) {
        match entries.get(&item.key) {
            Some(content) => drop(files.insert(item.path.into(), (content.clone(), item.mode.unwrap_or(mode)))),
            None => ensure!(optional == Some(true), "the {kind:?} {name:?} has no key {:?}", item.key),
        }
    }
    Ok(())
}
