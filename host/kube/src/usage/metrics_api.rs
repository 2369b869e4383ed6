//! Reads `metrics.k8s.io`, which metrics-server or a cloud's counterpart serves.

use std::collections::HashMap;

use anyhow::{anyhow, bail};
use ebb_api::{keys, quantity};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::{Client, api::ListParams, core::Request};
use serde::Deserialize;

use super::meter::{ContainerUsage, Cpu};

#[derive(Deserialize)]
struct PodMetricsList {
    items: Option<Vec<PodMetrics>>,
}

#[derive(Deserialize)]
struct PodMetrics {
    metadata: ObjectMeta,
    timestamp: Option<Time>,
    containers: Option<Vec<ContainerMetrics>>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: Option<HashMap<String, String>>,
}

/// The pods of the Revisions with these uids, by name.
pub async fn list(
    client: &Client,
    namespace: &str,
    revisions: &[&str],
) -> anyhow::Result<HashMap<String, Vec<ContainerUsage>>> {
    let selection = ListParams::default().labels(&format!("{} in ({})", keys::REVISION_UID, revisions.join(",")));
    let request = Request::new(format!("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods")).list(&selection)?;
    let text = match client.request_text(request).await {
        Ok(text) => text,
        Err(kube::Error::Api(status)) if status.code == 404 => bail!("the cluster has no metrics API"),
        Err(kube::Error::Api(status)) => bail!("the metrics API answers {} ({:.256})", status.code, status.message),
        Err(error) => bail!("the metrics API cannot be reached ({})", anyhow!(error).root_cause()),
    };
    let list: PodMetricsList =
        serde_json::from_str(&text).map_err(|_| anyhow!("the metrics API answers with no list of PodMetrics"))?;
    Ok(list.items.into_iter().flatten().filter_map(of_pod).collect())
}

fn of_pod(pod: PodMetrics) -> Option<(String, Vec<ContainerUsage>)> {
    let time = pod.timestamp?.0;
    let containers = pod.containers?.into_iter().filter_map(|ContainerMetrics { name, usage }| {
        let [cpu, memory] = ["cpu", "memory"].map(|resource| quantity::nanos(usage.as_ref()?.get(resource)?));
        Some(ContainerUsage { name, time, cpu: Cpu::Cores(cpu? as f64 / 1e9), memory_bytes: quantity::whole(memory?) })
    });
    Some((pod.metadata.name?, containers.collect()))
}
