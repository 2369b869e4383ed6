//! One pass over a resource: its version, its downloads, its objects, and applying them.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, anyhow};
use ebb_api::{SYSTEM_NAMESPACE, status::Condition};
use ebb_registry::{Keyring, Registries};
use k8s_openapi::api::core::v1::{PodSpec, Service};
use kube::Api;
use serde_json::Value;
use tokio::time::timeout;

use super::{Component, Operator, Report};
use crate::{
    apply::{Applier, retrying},
    download::Downloads,
    eventing::{self, Eventing},
    install::{self, definitions},
    inventory::Ledger,
    object::{self, Id},
    resource::{KnativeEventingSpec, KnativeServingSpec, read_spec},
    serving::Serving,
    version::check_move,
};

const LOOKUP: Duration = Duration::from_secs(20);

/// Notes how a step went, and ends the pass if it failed.
fn step<T>(condition: &mut Condition, reason: &str, outcome: Result<T, String>) -> Option<T> {
    *condition = outcome.as_ref().map_or_else(|cause| Condition::failed(reason, cause), |_| Condition::ok());
    outcome.ok()
}

/// For a fault in the spec, which says nothing good of the install if there is none.
fn valid<T>(report: &mut Report, outcome: Result<T, String>) -> Option<T> {
    outcome.map_err(|cause| report.installed = Condition::failed("InvalidSpec", cause)).ok()
}

impl Operator {
    pub(super) async fn install(
        &self,
        component: Component,
        resource: &Value,
        downloads: &mut Downloads,
    ) -> anyhow::Result<Report> {
        let (mut report, mut ledger) =
            (Report::default(), Ledger::open(&self.client, &component.resource().kind).await?);
        match component {
            Component::Serving => self.serving(resource, downloads, &mut ledger, &mut report).await,
            Component::Eventing => self.eventing(resource, downloads, &mut ledger, &mut report).await,
        };
        ledger.save().await?;
        Ok(report)
    }

    /// With no KnativeServing, ebb runs on as it was last configured.
    pub(super) async fn remove(&self, component: Component) -> anyhow::Result<()> {
        let mut ledger = Ledger::open(&self.client, &component.resource().kind).await?;
        if let Component::Eventing = component {
            let mut applier = self.applier(eventing::NAMESPACE, &|_| false, &[]);
            applier.prune(&[], &mut ledger).await.map_err(|condition| anyhow!(condition.message))?;
        }
        (ledger.inventory.version, ledger.inventory.has_found_istio) = (String::new(), false);
        Ok(ledger.save().await?)
    }

    async fn serving(
        &self,
        resource: &Value,
        downloads: &mut Downloads,
        ledger: &mut Ledger,
        report: &mut Report,
    ) -> Option<()> {
        let spec: KnativeServingSpec = valid(report, read_spec(resource))?;
        let serving = step(&mut report.version, "InvalidVersion", Serving::new(&self.install, &spec))?;
        let plain_spec = KnativeServingSpec::default();
        let own = Serving::new(&self.install, &plain_spec).ok()?.version().to_owned();
        let installed = Some(&ledger.inventory.version).filter(|version| !version.is_empty()).unwrap_or(&own).clone();
        step(&mut report.version, "VersionSkipped", check_move(&installed, serving.version()))?;
        let downloaded = step(&mut report.dependencies, "DownloadFailed", downloads.objects(&serving.urls()).await)?;
        if spec.ingress.is_none() && !ledger.inventory.has_found_istio {
            let (namespace, name) = serving.istio_service();
            let found = Api::<Service>::namespaced(self.client.clone(), &namespace).get_opt(&name).await;
            ledger.inventory.has_found_istio =
                found.map_err(|error| report.installed = retrying(error)).ok()?.is_some();
        }
        let mut draft = valid(report, serving.draft(downloaded, ledger.inventory.has_found_istio.then_some("istio")))?;
        report.notes = Some(std::mem::take(&mut draft.notes));
        if serving.retags() && installed != serving.version() {
            let found = self.look_up(&draft.objects).await.map_err(|error| format!("{error:#}"));
            step(&mut report.version, "VersionUnavailable", found)?;
        }

        let plain = [definitions(), self.install.objects()].concat();
        let is_left =
            |one: &Value| !install::is_managed(one) && object::kind(one) != "Namespace" && plain.contains(one);
        draft.objects.retain(|one| !is_left(one));
        let kept = Vec::from_iter(plain.iter().map(Id::of));
        let outcome = self.applier(SYSTEM_NAMESPACE, &|_| true, &kept).apply(draft.objects, ledger).await;
        conclude(outcome, serving.version().into(), serving.urls(), ledger, report)
    }

    async fn eventing(
        &self,
        resource: &Value,
        downloads: &mut Downloads,
        ledger: &mut Ledger,
        report: &mut Report,
    ) -> Option<()> {
        let spec: KnativeEventingSpec = valid(report, read_spec(resource))?;
        let eventing = step(&mut report.version, "InvalidVersion", Eventing::new(&spec))?;
        step(&mut report.version, "VersionSkipped", check_move(&ledger.inventory.version, &eventing.version()))?;
        let urls = eventing.urls(&self.releases);
        let downloaded = step(&mut report.dependencies, "DownloadFailed", downloads.objects(&urls).await)?;
        let draft = valid(report, eventing.draft(downloaded))?;
        report.notes = Some(draft.notes);
        // Eventing's controllers change some of its objects, and must not be fought.
        let is_configured = |one: &Value| {
            let names = [object::name(one), object::name(one).trim_start_matches("config-")];
            let mut workloads = spec.common.workloads.iter().chain(&spec.common.deployments);
            match object::kind(one) {
                "ConfigMap" => names.iter().any(|name| spec.common.config.contains_key(*name)),
                "Deployment" => workloads.any(|workload| workload.name == names[0] && workload.replicas == Some(0)),
                _ => false,
            }
        };
        let outcome = self.applier(eventing::NAMESPACE, &is_configured, &[]).apply(draft.objects, ledger).await;
        conclude(outcome, eventing.version(), urls, ledger, report)
    }

    fn applier<'a>(
        &'a self,
        namespace: &'a str,
        is_guarded: &'a dyn Fn(&Value) -> bool,
        kept: &'a [Id],
    ) -> Applier<'a> {
        Applier { client: &self.client, namespace, is_guarded, kept, served: HashMap::new() }
    }

    /// Sees that the registry has the images of ebb's Deployments.
    async fn look_up(&self, objects: &[Value]) -> anyhow::Result<()> {
        let registries = Registries::new()?;
        for one in
            objects.iter().filter(|one| object::kind(one) == "Deployment" && object::name(one).starts_with("ebb-"))
        {
            let pod: PodSpec = serde_json::from_value(one["spec"]["template"]["spec"].clone())?;
            let keyring = Keyring::of_pod(&self.client, SYSTEM_NAMESPACE, &pod).await?;
            for image in pod.containers.iter().filter_map(|container| container.image.as_ref()) {
                let reference = ebb_api::image::parse(image)?;
                let digest = timeout(LOOKUP, registries.digest(&reference, &keyring.logins(&reference))).await;
                digest.unwrap_or_else(|_| Err(anyhow!("no answer"))).with_context(|| format!("cannot find {image}"))?;
            }
        }
        Ok(())
    }
}

fn conclude(
    outcome: Result<Condition, Condition>,
    version: String,
    urls: Vec<String>,
    ledger: &mut Ledger,
    report: &mut Report,
) -> Option<()> {
    report.available = outcome.map_err(|condition| report.installed = condition).ok()?;
    report.installed = Condition::ok();
    ledger.inventory.version.clone_from(&version);
    report.applied = Some((version, urls));
    Some(())
}
