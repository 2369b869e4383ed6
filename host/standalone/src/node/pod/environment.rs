//! What a container's variables and volumes can refer to: ConfigMaps, Secrets and the pod itself.

use std::sync::Arc;

use anyhow::bail;
use ebb_api::variables::Variables;
use ebb_kube::sources::{self, Data, PodSources, SourceKind, split_field_path};
use k8s_openapi::api::core::v1::Container;

use crate::node::pod::local_pod::LocalPod;

pub async fn resolve(pod: &LocalPod, container: &Container) -> anyhow::Result<Variables> {
    sources::environment(pod, container).await
}

impl PodSources for LocalPod {
    fn namespace(&self) -> &str {
        &self.key.namespace
    }

    async fn read(&self, kind: SourceKind, name: &str, _: bool) -> anyhow::Result<Option<Arc<Data>>> {
        Ok(kind.get(&self.node.client, &self.key.sibling(name)).await?.map(|(_, data)| data.into()))
    }

    fn field(&self, path: &str) -> anyhow::Result<String> {
        let (field, key) = split_field_path(path);
        let entries = match field {
            "metadata.name" => return Ok(self.key.name.clone()),
            "metadata.namespace" => return Ok(self.key.namespace.clone()),
            "metadata.uid" => return Ok(self.uid().into()),
            "spec.nodeName" => return Ok("localhost".into()),
            "spec.serviceAccountName" => {
                return Ok(self.template.spec.service_account_name.clone().unwrap_or("default".into()));
            }
            "status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs" => return Ok("127.0.0.1".into()),
            "metadata.labels" => &self.metadata.labels,
            "metadata.annotations" => &self.metadata.annotations,
            _ => bail!("a pod has no field {path:?}"),
        };
        Ok(match key {
            Some(key) => entries.as_ref().and_then(|entries| entries.get(key).cloned()).unwrap_or_default(),
            None => {
                entries.iter().flatten().map(|(key, value)| format!("{key}={value:?}")).collect::<Vec<_>>().join("\n")
            }
        })
    }
}
