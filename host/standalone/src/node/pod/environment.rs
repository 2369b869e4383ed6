//! A container's variables, from the manifest, ConfigMaps, Secrets and the pod itself.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use ebb_api::{
    names, quantity,
    variables::{Variables, expand},
};
use k8s_openapi::api::core::v1::{ConfigMap, Container, EnvVarSource, ResourceFieldSelector, Secret};
use kube::Api;

use crate::node::pod::local_pod::LocalPod;

#[derive(Clone, Copy, Debug)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

/// The entries of a ConfigMap or a Secret. An optional source that does not exist has no entries.
pub async fn entries(
    pod: &LocalPod,
    kind: SourceKind,
    name: &str,
    optional: Option<bool>,
) -> anyhow::Result<BTreeMap<String, Vec<u8>>> {
    let (client, namespace) = (pod.node.client.clone(), &pod.key.namespace);
    let found = match kind {
        // The name becomes part of a URL, and no object has an invalid name.
        _ if !names::is_host(name) => None,
        SourceKind::Secret => {
            Api::<Secret>::namespaced(client, namespace).get_opt(name).await?.map(|secret| (None, secret.data))
        }
        SourceKind::ConfigMap => {
            Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?.map(|map| (map.data, map.binary_data))
        }
    };
    let found = found.or((optional == Some(true)).then_some((None, None)));
    let (texts, binaries) =
        found.with_context(|| format!("the {kind:?} {name:?} is not in the namespace {namespace}; create it"))?;
    let texts = texts.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
    Ok(texts.chain(binaries.into_iter().flatten().map(|(key, bytes)| (key, bytes.0))).collect())
}

pub async fn resolve(pod: &LocalPod, container: &Container) -> anyhow::Result<Variables> {
    let mut variables = Variables::new();
    for source in container.env_from.iter().flatten() {
        let map = source.config_map_ref.as_ref().map(|map| (SourceKind::ConfigMap, &map.name, map.optional));
        let secret = source.secret_ref.as_ref().map(|secret| (SourceKind::Secret, &secret.name, secret.optional));
        for (kind, name, optional) in map.into_iter().chain(secret) {
            for (key, bytes) in entries(pod, kind, name, optional).await? {
                let key = format!("{}{key}", source.prefix.as_deref().unwrap_or_default());
                variables.insert(key, String::from_utf8_lossy(&bytes).into());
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
        variables.extend(value.map(|value| (variable.name.clone(), value)));
    }
    Ok(variables)
}

async fn look_up(pod: &LocalPod, container: &Container, source: &EnvVarSource) -> anyhow::Result<Option<String>> {
    let (kind, name, key, optional) = match source {
        EnvVarSource { config_map_key_ref: Some(map), .. } => {
            (SourceKind::ConfigMap, &map.name, &map.key, map.optional)
        }
        EnvVarSource { secret_key_ref: Some(secret), .. } => {
            (SourceKind::Secret, &secret.name, &secret.key, secret.optional)
        }
        EnvVarSource { field_ref: Some(field), .. } => return pod_field(pod, &field.field_path).map(Some),
        EnvVarSource { resource_field_ref: Some(field), .. } => return resource(container, field).map(Some),
        _ => bail!("`ebb up` does not support this source"),
    };
    match entries(pod, kind, name, optional).await?.get(key) {
        None if optional != Some(true) => bail!("the {kind:?} {name:?} has no key {key:?}"),
        value => Ok(value.map(|bytes| String::from_utf8_lossy(bytes).into())),
    }
}

pub fn pod_field(pod: &LocalPod, path: &str) -> anyhow::Result<String> {
    let (field, key) = path
        .strip_suffix("']")
        .and_then(|rest| rest.split_once("['"))
        .map_or((path, None), |(field, key)| (field, Some(key)));
    let entries = match field {
        "metadata.name" => return Ok(pod.key.name.clone()),
        "metadata.namespace" => return Ok(pod.key.namespace.clone()),
        "metadata.uid" => return Ok(pod.uid().into()),
        "spec.nodeName" => return Ok("localhost".into()),
        "spec.serviceAccountName" => {
            return Ok(pod.template.spec.service_account_name.clone().unwrap_or("default".into()));
        }
        "status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs" => return Ok("127.0.0.1".into()),
        "metadata.labels" => &pod.metadata.labels,
        "metadata.annotations" => &pod.metadata.annotations,
        _ => bail!("a pod has no field {path:?}"),
    };
    Ok(match key {
        Some(key) => entries.as_ref().and_then(|entries| entries.get(key).cloned()).unwrap_or_default(),
        None => entries.iter().flatten().map(|(key, value)| format!("{key}={value:?}")).collect::<Vec<_>>().join("\n"),
    })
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
