//! A pod's volumes, as folders on this machine.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::{Container, KeyToPath, Volume, VolumeProjection};
use serde_json::{from_value, json};

use super::{
    Worker,
    environment::{Holder, entries, pod_field},
};
use crate::engine::Mount;

/// How soon a change to a ConfigMap or a Secret shows in a volume.
const REFRESH: Duration = Duration::from_secs(2);

/// Each file's content and mode.
type Files = BTreeMap<PathBuf, (Vec<u8>, i32)>;

fn folder(worker: &Worker, volume: &Volume) -> PathBuf {
    volume
        .host_path
        .as_ref()
        .map_or_else(|| worker.folder.join("volumes").join(&volume.name), |host| (&host.path).into())
}

pub fn mounts(worker: &Worker, container: &Container) -> anyhow::Result<Vec<Mount>> {
    let mounts = container.volume_mounts.iter().flatten().map(|mount| {
        let mut volumes = worker.template.spec.volumes.iter().flatten();
        let volume = volumes.find(|volume| volume.name == mount.name).context("a mount names no volume")?;
        let mut source = folder(worker, volume);
        if let Some(part) = mount.sub_path.as_ref().filter(|part| !part.is_empty()) {
            let root = source.canonicalize()?;
            source.push(inner(part)?);
            // An earlier container may have left a link there.
            let real = source.ancestors().find_map(|present| present.canonicalize().ok());
            ensure!(real.is_some_and(|real| real.starts_with(root)), "the subPath {part:?} leaves its volume");
            if !source.exists() {
                make_folder(&source, 0o777)?;
            }
        }
        let is_writable = (volume.empty_dir.is_some() || volume.host_path.is_some()) && mount.read_only != Some(true);
        Ok(Mount { source, target: mount.mount_path.clone(), is_writable, is_own: volume.host_path.is_none() })
    });
    mounts.collect()
}

pub async fn refresh(worker: &Worker) -> Infallible {
    if worker.template.spec.volumes.iter().flatten().next().is_none() {
        return std::future::pending().await;
    }
    loop {
        tokio::time::sleep(REFRESH).await;
        // As on a cluster, the files stay as they are when their source is deleted.
        let _ = write(worker).await;
    }
}

pub async fn write(worker: &Worker) -> anyhow::Result<()> {
    for volume in worker.template.spec.volumes.iter().flatten() {
        write_one(worker, volume).await.with_context(|| format!("volume {:?}", volume.name))?;
    }
    Ok(())
}

async fn write_one(worker: &Worker, volume: &Volume) -> anyhow::Result<()> {
    let folder = folder(worker, volume);
    let (sources, mode): (Vec<VolumeProjection>, _) = match volume {
        Volume { empty_dir: Some(_), .. } => return Ok(make_folder(&folder, 0o777)?),
        Volume { host_path: Some(host), .. } if host.type_.as_deref() == Some("DirectoryOrCreate") => {
            return Ok(fs::create_dir_all(folder)?);
        }
        Volume { host_path: Some(host), .. } => return fs::metadata(folder).map(drop).context(host.path.clone()),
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
        project(worker, source, mode.unwrap_or(0o644), &mut files).await?;
    }
    mirror(&folder, &files).with_context(|| format!("cannot write {}", folder.display()))
}

async fn project(worker: &Worker, source: VolumeProjection, mode: i32, files: &mut Files) -> anyhow::Result<()> {
    let (holder, name, items, optional) = match source {
        VolumeProjection { config_map: Some(map), .. } => (Holder::ConfigMap, map.name, map.items, map.optional),
        VolumeProjection { secret: Some(secret), .. } => (Holder::Secret, secret.name, secret.items, secret.optional),
        VolumeProjection { downward_api: Some(downward), .. } => {
            for item in downward.items.into_iter().flatten() {
                let field = item.field_ref.context("`ebb up` has no resourceFieldRef in a volume")?;
                files.insert(
                    inner(&item.path)?,
                    (pod_field(worker, &field.field_path)?.into(), item.mode.unwrap_or(mode)),
                );
            }
            return Ok(());
        }
        _ => bail!("`ebb up` issues no service account tokens"),
    };
    let entries = entries(worker, holder, &name, optional).await?;
    let all = || entries.keys().map(|key| KeyToPath { key: key.clone(), path: key.clone(), mode: None }).collect();
    for item in items.filter(|items| !items.is_empty()).unwrap_or_else(all) {
        match entries.get(&item.key) {
            Some(content) => drop(files.insert(inner(&item.path)?, (content.clone(), item.mode.unwrap_or(mode)))),
            None => ensure!(optional == Some(true), "the {holder:?} {name:?} has no key {:?}", item.key),
        }
    }
    Ok(())
}

fn inner(path: &str) -> anyhow::Result<PathBuf> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    ensure!(parts.clone().all(|part| matches!(part, Component::Normal(_))), "the path {path:?} leaves its volume");
    Ok(parts.collect())
}

/// Whatever the umask. The folder of this run keeps other users of the machine out.
pub fn make_folder(folder: &Path, mode: u32) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().map(|parent| make_folder(parent, 0o755)).transpose()?;
    fs::create_dir(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(mode))
}

/// Each file changes at once, by a rename.
fn mirror(folder: &Path, files: &Files) -> io::Result<()> {
    make_folder(folder, 0o755)?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_file() && !files.contains_key(Path::new(&entry.file_name())) {
            fs::remove_file(entry.path())?;
        }
    }
    for (name, (content, mode)) in files {
        let path = folder.join(name);
        if fs::read(&path).is_ok_and(|present| present == *content) {
            continue;
        }
        path.parent().map(|parent| make_folder(parent, 0o755)).transpose()?;
        let mut draft = tempfile::NamedTempFile::new_in(folder.join(".."))?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(Permissions::from_mode(mode.unsigned_abs() & 0o777))?;
        draft.persist(path)?;
    }
    Ok(())
}
