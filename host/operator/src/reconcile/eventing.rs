//! The steps that install Knative Eventing as a KnativeEventing describes it.

use anyhow::anyhow;
use kube::Client;
use serde_json::Value;

use super::report::{InstalledRelease, Report};
use crate::{
    apply::Applier,
    download::Downloads,
    eventing::{Eventing, NAMESPACE},
    inventory::InventoryStore,
    object,
    resource::{CommonSpec, KnativeEventingSpec, read_spec},
    version::check_version_skew,
};

/// `None` if a step failed, and `report` then says which.
pub async fn install(
    client: &Client,
    releases: &str,
    resource: &Value,
    downloads: &mut Downloads,
    store: &mut InventoryStore,
    report: &mut Report,
) -> Option<InstalledRelease> {
    let spec: KnativeEventingSpec = report.record_spec(read_spec(resource))?;
    let eventing = report.record_version("InvalidVersion", Eventing::new(&spec))?;
    report.record_version("VersionSkipped", check_version_skew(&store.inventory.version, &eventing.version()))?;
    let manifests = report.record_download(eventing.urls(releases))?;
    let downloaded = report.record_download(downloads.objects(&manifests).await)?;
    let rendered = report.record_spec(eventing.render(downloaded))?;
    report.notes = Some(rendered.notes);
    // Eventing's controllers change some of these objects, so only what the user has configured is repaired.
    let repairs_drift = |one: &Value| is_configured(&spec.common, one);
    let applied = Applier::new(client, store, NAMESPACE, &repairs_drift, &[]).apply(rendered.objects).await;
    report.available = report.record_install(applied)?;
    Some(InstalledRelease { version: eventing.version(), manifests })
}

pub async fn uninstall(client: &Client, store: &mut InventoryStore) -> anyhow::Result<()> {
    let mut applier = Applier::new(client, store, NAMESPACE, &|_| false, &[]);
    applier.prune(&[]).await.map_err(|condition| anyhow!(condition.message))
}

/// Whether `spec` has entries for this config map, or scales this Deployment to zero.
fn is_configured(spec: &CommonSpec, object: &Value) -> bool {
    let (name, mut workloads) = (object::name(object), spec.workloads.iter().chain(&spec.deployments));
    match object::kind(object) {
        "ConfigMap" => [name, name.trim_start_matches("config-")].iter().any(|name| spec.config.contains_key(*name)),
        "Deployment" => workloads.any(|workload| workload.name == name && workload.replicas == Some(0)),
        _ => false,
    }
}
