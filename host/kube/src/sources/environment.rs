//! A container's variables.

use anyhow::{Context, bail};
use ebb_api::{
    quantity,
    variables::{Variables, expand},
};
use k8s_openapi::api::core::v1::{Container, EnvVarSource, ResourceFieldSelector};

use super::pod::{PodSources, SourceKind, entries};

pub async fn environment(pod: &impl PodSources, container: &Container) -> anyhow::Result<Variables> {
    let mut variables = Variables::new();
    for source in container.env_from.iter().flatten() {
        let map = source.config_map_ref.as_ref().map(|map| (SourceKind::ConfigMap, &map.name, map.optional));
        let secret = source.secret_ref.as_ref().map(|secret| (SourceKind::Secret, &secret.name, secret.optional));
        for (kind, name, optional) in map.into_iter().chain(secret) {
            for (key, bytes) in &*entries(pod, kind, name, optional).await? {
                let key = format!("{}{key}", source.prefix.as_deref().unwrap_or_default());
                pod.count(key.len() + bytes.len())?;
                variables.insert(key, String::from_utf8_lossy(bytes).into());
            }
        }
    }
    for variable in container.env.iter().flatten() {
        let value = match &variable.value_from {
            Some(source) => look_up(pod, container, source).await.with_context(|| format!("env {}", variable.name))?,
            None => {
                let text = variable.value.as_deref().unwrap_or_default();
                Some(expand(text, &variables).with_context(|| format!("env {}", variable.name))?)
            }
        };
        if let Some(value) = value {
            pod.count(variable.name.len() + value.len())?;
            variables.insert(variable.name.clone(), value);
        }
    }
    Ok(variables)
}

async fn look_up(
    pod: &impl PodSources,
    container: &Container,
    source: &EnvVarSource,
) -> anyhow::Result<Option<String>> {
    let (kind, name, key, optional) = match source {
        EnvVarSource { config_map_key_ref: Some(map), .. } => {
            (SourceKind::ConfigMap, &map.name, &map.key, map.optional)
        }
        EnvVarSource { secret_key_ref: Some(secret), .. } => {
            (SourceKind::Secret, &secret.name, &secret.key, secret.optional)
        }
        EnvVarSource { field_ref: Some(field), .. } => return pod.field(&field.field_path).map(Some),
        EnvVarSource { resource_field_ref: Some(field), .. } => return resource(container, field).map(Some),
        _ => bail!("ebb does not support this source"),
    };
    match entries(pod, kind, name, optional).await?.get(key) {
        None if optional != Some(true) => bail!("the {kind:?} {name:?} has no key {key:?}"),
        value => Ok(value.map(|bytes| String::from_utf8_lossy(bytes).into())),
    }
}

fn resource(container: &Container, field: &ResourceFieldSelector) -> anyhow::Result<String> {
    let resources = container.resources.clone().unwrap_or_default();
    let amount = match field.resource.split_once('.') {
        Some(("limits", name)) => resources.limits.and_then(|mut limits| limits.remove(name)),
        Some(("requests", name)) => resources.requests.and_then(|mut requests| requests.remove(name)),
        _ => None,
    };
    let amount = amount.and_then(|amount| quantity::nanos(&amount.0));
    let amount = amount.with_context(|| format!("the container sets no resources.{}", field.resource))?;
    let divisor = field.divisor.as_ref().and_then(|divisor| quantity::nanos(&divisor.0)).filter(|divisor| *divisor > 0);
    Ok(amount.div_ceil(divisor.unwrap_or(1_000_000_000)).to_string())
}
