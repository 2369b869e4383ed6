//! Reconciles the KnativeServings or the KnativeEventings. Only one resource of each kind takes effect.

mod eventing;
mod report;
mod serving;
#[cfg(test)]
mod tests;

use ebb_api::{
    SYSTEM_NAMESPACE,
    status::{Condition, READY},
};
use jiff::Timestamp;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use self::report::Report;
use crate::{
    download::Downloads,
    install::Install,
    inventory::InventoryStore,
    resource::{InstallStatus, KnativeEventing, KnativeServing},
};

#[derive(Clone, Copy)]
pub enum Component {
    Serving,
    Eventing,
}

impl Component {
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Serving => ApiResource::erase::<KnativeServing>(&()),
            Self::Eventing => ApiResource::erase::<KnativeEventing>(&()),
        }
    }

    pub fn namespace(self) -> &'static str {
        match self {
            Self::Serving => SYSTEM_NAMESPACE,
            Self::Eventing => crate::eventing::NAMESPACE,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum InstallState {
    NoResource,
    NotInstalled,
    /// The objects are applied. Their pods may not be available yet.
    Installed,
}

pub struct Reconciler<'a> {
    client: &'a Client,
    install: &'a Install,
    eventing_releases: &'a str,
    component: Component,
    downloads: Downloads,
    /// The uid and generation of the resource that `downloads` were fetched for.
    downloaded_for: (Option<String>, Option<i64>),
}

impl<'a> Reconciler<'a> {
    pub fn new(client: &'a Client, install: &'a Install, eventing_releases: &'a str, component: Component) -> Self {
        let (downloads, downloaded_for) = Default::default();
        Self { client, install, eventing_releases, component, downloads, downloaded_for }
    }

    pub async fn reconcile(&mut self, now: Timestamp) -> anyhow::Result<InstallState> {
        let (resource, namespace) = (self.component.resource(), self.component.namespace());
        let all = Api::<DynamicObject>::all_with(self.client.clone(), &resource).list(&ListParams::default()).await?;
        let candidates = all.iter().filter(|one| one.namespace().as_deref() == Some(namespace));
        let active = candidates.min_by_key(|one| (one.creation_timestamp(), one.name_any()));
        for ignored in all.iter().filter(|one| active.is_none_or(|active| active.uid() != one.uid())) {
            let message = format!("Only the oldest {} in the namespace {namespace} counts.", resource.kind);
            let report = Report { installed: Condition::failed("Ignored", message), ..Report::default() };
            self.update_status(ignored, report, now).await?;
        }

        let identity = active.map(|active| (active.uid(), active.metadata.generation)).unwrap_or_default();
        if self.downloaded_for != identity {
            self.downloads.clear();
            self.downloaded_for = identity;
        }
        let mut store = InventoryStore::load(self.client, &resource.kind).await?;
        let Some(active) = active else {
            return self.uninstall(&mut store).await.map(|()| InstallState::NoResource);
        };
        let report = self.install(&active.data, &mut store).await?;
        let outcome = if report.installed.is_true() { InstallState::Installed } else { InstallState::NotInstalled };
        self.update_status(active, report, now).await.map(|()| outcome)
    }

    async fn install(&mut self, resource: &Value, store: &mut InventoryStore) -> kube::Result<Report> {
        let (mut report, downloads) = (Report::default(), &mut self.downloads);
        let installed = match self.component {
            Component::Serving => {
                serving::install(self.client, self.install, resource, downloads, store, &mut report).await
            }
            Component::Eventing => {
                eventing::install(self.client, self.eventing_releases, resource, downloads, store, &mut report).await
            }
        };
        if let Some(release) = installed {
            store.inventory.version.clone_from(&release.version);
            (report.installed, report.release) = (Condition::ok(), Some(release));
        }
        store.save().await.map(|()| report)
    }

    /// Removes Eventing. ebb itself keeps running as it was last configured.
    async fn uninstall(&self, store: &mut InventoryStore) -> anyhow::Result<()> {
        if let Component::Eventing = self.component {
            eventing::uninstall(self.client, store).await?;
        }
        (store.inventory.version, store.inventory.has_found_istio) = (String::new(), false);
        Ok(store.save().await?)
    }

    async fn update_status(&self, object: &DynamicObject, report: Report, now: Timestamp) -> anyhow::Result<()> {
        let old: InstallStatus = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
        let status = report.into_status(old.clone(), object.metadata.generation, now);
        if status == old {
            return Ok(());
        }
        let (resource, name, ready) = (self.component.resource(), object.name_any(), status.common.condition(READY));
        tracing::info!("the {} {name} has Ready={:?}. {}", resource.kind, ready.status, ready.message);
        let namespace = object.namespace().unwrap_or_default();
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &namespace, &resource);
        let patch = serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        api.patch_status(&name, &PatchParams::default(), &Patch::Json::<()>(patch)).await?;
        Ok(())
    }
}
