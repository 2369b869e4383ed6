//! Follows the one resource of each kind that counts, and reports on it.

mod passes;

use std::time::Duration;

use ebb_api::{
    SYSTEM_NAMESPACE,
    status::{Condition, READY},
};
use ebb_kube::WatchBackoff;
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Service},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    download::Downloads,
    eventing,
    install::Install,
    resource::{InstallStatus, KnativeEventing, KnativeServing},
};

/// For what no watch shows, such as Istio's arrival or a URL that works again.
const RETRY: Duration = Duration::from_secs(10);
const RESYNC: Duration = Duration::from_secs(60);

/// A rollout is many changes.
const SETTLING: Duration = Duration::from_millis(300);

pub struct Operator {
    pub client: Client,
    pub install: Install,
    /// Where Knative Eventing's releases are.
    pub releases: String,
}

#[derive(Clone, Copy)]
enum Component {
    Serving,
    Eventing,
}

impl Component {
    fn resource(self) -> ApiResource {
        match self {
            Self::Serving => ApiResource::erase::<KnativeServing>(&()),
            Self::Eventing => ApiResource::erase::<KnativeEventing>(&()),
        }
    }

    fn namespace(self) -> &'static str {
        match self {
            Self::Serving => SYSTEM_NAMESPACE,
            Self::Eventing => eventing::NAMESPACE,
        }
    }
}

/// How far a pass came. Each step is a condition, and Unknown if it was not reached.
#[derive(Default)]
struct Report {
    version: Condition,
    dependencies: Condition,
    installed: Condition,
    available: Condition,
    notes: Option<Vec<String>>,
    /// The version and the URLs, once they are applied.
    applied: Option<(String, Vec<String>)>,
}

/// What is kept while a resource's spec stays the same.
#[derive(Default)]
struct Memory {
    spec: (Option<String>, Option<i64>),
    downloads: Downloads,
}

impl Operator {
    pub async fn run(&self) {
        tokio::join!(self.follow(Component::Serving), self.follow(Component::Eventing));
    }

    async fn follow(&self, component: Component) {
        let mut resources = changes(Api::all_with(self.client.clone(), &component.resource()));
        let (mut memory, mut objects) = (Memory::default(), SelectAll::new());
        loop {
            let again = self.pass(component, &mut memory).await.unwrap_or_else(|error| {
                tracing::warn!("cannot reconcile the {}: {error:#}", component.resource().kind);
                Some(RETRY)
            });
            if again.is_none() {
                objects.clear();
            } else if objects.is_empty() && again == Some(RESYNC) {
                let kinds =
                    [ApiResource::erase::<ConfigMap>, ApiResource::erase::<Deployment>, ApiResource::erase::<Service>];
                objects.extend(
                    kinds.map(|kind| {
                        changes(Api::namespaced_with(self.client.clone(), component.namespace(), &kind(&())))
                    }),
                );
            }
            let mut events = stream::select(&mut resources, &mut objects);
            let _ = timeout(again.unwrap_or(Duration::MAX), events.next()).await;
            sleep(SETTLING).await;
            while let Some(Some(())) = events.next().now_or_never() {}
        }
    }

    /// Returns when to look again, unless there is no resource. That is [`RESYNC`] once all is applied.
    async fn pass(&self, component: Component, memory: &mut Memory) -> anyhow::Result<Option<Duration>> {
        let (resource, namespace) = (component.resource(), component.namespace());
        let all =
            Api::<DynamicObject>::all_with(self.client.clone(), &resource).list(&ListParams::default()).await?.items;
        let placed = all.iter().filter(|one| one.namespace().as_deref() == Some(namespace));
        let chosen = placed.min_by_key(|one| (one.creation_timestamp(), one.name_any()));
        for other in all.iter().filter(|one| chosen.is_none_or(|chosen| chosen.uid() != one.uid())) {
            let message = format!("Only the oldest {} in the namespace {namespace} counts.", resource.kind);
            self.report(
                &resource,
                other,
                Report { installed: Condition::failed("Ignored", message), ..Report::default() },
            )
            .await?;
        }
        let Some(chosen) = chosen else {
            *memory = Memory::default();
            return self.remove(component).await.map(|()| None);
        };
        let spec = (chosen.uid(), chosen.metadata.generation);
        if memory.spec != spec {
            *memory = Memory { spec, downloads: Downloads::default() };
        }
        let report = self.install(component, &chosen.data, &mut memory.downloads).await?;
        let again = if report.installed.is_true() { RESYNC } else { RETRY };
        self.report(&resource, chosen, report).await.map(|()| Some(again))
    }

    async fn report(&self, resource: &ApiResource, object: &DynamicObject, report: Report) -> anyhow::Result<()> {
        let old: InstallStatus = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
        let (mut status, now) = (old.clone(), Timestamp::now());
        let mut parts = [
            ("VersionMigrationEligible", report.version),
            ("DependenciesInstalled", report.dependencies),
            ("InstallSucceeded", report.installed),
            ("DeploymentsAvailable", report.available),
        ];
        parts.sort_by_key(|(_, condition)| condition.reason.is_empty());
        status.common.set_conditions(object.metadata.generation, parts, now);
        let notes = report.notes.map(|notes| match notes.is_empty() {
            true => Condition::ok(),
            false => Condition::failed("SomeHaveNoEffect", notes.join("\n")),
        });
        status.common.set_info_condition("SettingsApplied", notes, now);
        if let Some(applied) = report.applied {
            (status.version, status.manifests) = applied;
        }
        if status == old {
            return Ok(());
        }
        let Condition { status: truth, message, .. } = status.common.condition(READY);
        tracing::info!("the {} {} has Ready={truth:?}. {message}", resource.kind, object.name_any());
        let api = Api::<DynamicObject>::namespaced_with(
            self.client.clone(),
            &object.namespace().unwrap_or_default(),
            resource,
        );
        let patch = serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        api.patch_status(&object.name_any(), &PatchParams::default(), &Patch::Json::<()>(patch)).await?;
        Ok(())
    }
}

fn changes(api: Api<DynamicObject>) -> BoxStream<'static, ()> {
    let events = watcher(api, watcher::Config::default()).backoff(WatchBackoff::default());
    events.filter_map(async |event| event.ok().map(drop)).boxed()
}
