//! The files of a `configMap`, `secret` or `projected` volume.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::{KeyToPath, Volume, VolumeProjection};
use serde_json::{from_value, json};

use super::pod::{PodSources, SourceKind, entries};

/// By the path that the manifest gives, which is not checked: each file's content and mode.
pub type Files = BTreeMap<String, (Vec<u8>, i32)>;

/// `None` for any other kind of volume.
pub async fn volume_files(pod: &impl PodSources, volume: &Volume) -> anyhow::Result<Option<Files>> {
    let (sources, mode): (Vec<VolumeProjection>, _) = match volume {
        Volume { config_map: Some(map), .. } => (from_value(json!([{"configMap": map}]))?, map.default_mode),
        Volume { secret: Some(secret), .. } => {
            let source = json!({"name": secret.secret_name, "items": secret.items, "optional": secret.optional});
            (from_value(json!([{"secret": source}]))?, secret.default_mode)
        }
        Volume { projected: Some(all), .. } => (all.sources.clone().unwrap_or_default(), all.default_mode),
        _ => return Ok(None),
    };
    let mut files = Files::new();
    for source in sources {
        project(pod, source, mode.unwrap_or(0o644), &mut files).await?;
    }
    Ok(Some(files))
}

/// Adds the files of one source. `mode` is for those that name no mode.
async fn project(pod: &impl PodSources, source: VolumeProjection, mode: i32, files: &mut Files) -> anyhow::Result<()> {
    let mut add = |path: String, content: &[u8], own_mode: Option<i32>| {
        pod.count(path.len() + content.len())?;
        files.insert(path, (content.into(), own_mode.unwrap_or(mode)));
        anyhow::Ok(())
    };
    let (kind, name, items, optional) = match source {
        VolumeProjection { config_map: Some(map), .. } => (SourceKind::ConfigMap, map.name, map.items, map.optional),
        VolumeProjection { secret: Some(secret), .. } => {
            (SourceKind::Secret, secret.name, secret.items, secret.optional)
        }
        // On Kubernetes, a revision with what is refused here has pods, whose volumes the kubelet makes.
        VolumeProjection { downward_api: Some(downward), .. } => {
            for item in downward.items.into_iter().flatten() {
                let field = item.field_ref.context("`ebb up` has no resourceFieldRef in a volume")?;
                add(item.path, pod.field(&field.field_path)?.as_bytes(), item.mode)?;
            }
            return Ok(());
        }
        _ => bail!("`ebb up` issues no service account tokens"),
    };
    let entries = entries(pod, kind, &name, optional).await?;
    let all = || entries.keys().map(|key| KeyToPath { key: key.clone(), path: key.clone(), mode: None }).collect();
    for item in items.filter(|items| !items.is_empty()).unwrap_or_else(all) {
        match entries.get(&item.key) {
            Some(content) => add(item.path, content, item.mode)?,
            None => ensure!(optional == Some(true), "the {kind:?} {name:?} has no key {:?}", item.key),
        }
    }
    Ok(())
}
