//! Creates and reads a build's objects, of the kinds that the operator allows.

use ebb_api::{
    build::{BUILD, BuildRef, RequestedBuild},
    serving::Revision,
};
use ebb_kube::{
    Key,
    apply::{MANAGER, REFUSED, is_refusal},
    authorizer::{Action, allows_builds},
    children::NOT_OWNED,
    dynamic::{Selector, Unavailable, WatchScope},
    owners::is_child,
};
use ebb_plugins::adapters::kind_of;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::{Value, json};

use super::error::BuildError;
use crate::{context::Reconciliation, revision::pod_events::latest_warning};

#[derive(Clone, Copy)]
pub struct BuildObjects<'a> {
    pub pass: &'a Reconciliation<'a>,
    pub revision: &'a Revision,
}

impl BuildObjects<'_> {
    pub fn namespace(&self) -> String {
        self.revision.namespace().unwrap_or_default()
    }

    /// Creates none unless all are allowed. Those that exist are from an interrupted attempt or from another Revision.
    pub async fn create(
        &self,
        planned: Vec<DynamicObject>,
        requested: &RequestedBuild,
    ) -> Result<Vec<BuildRef>, BuildError> {
        let mut allowed = Vec::new();
        for object in planned {
            let (api_version, kind) = kind_of(&object);
            let reference = BuildRef { api_version, kind, name: object.name_any() };
            allowed.push((self.authorized_api("create", &reference, true).await?, reference, object));
        }
        for (api, reference, object) in &mut allowed {
            object.owner_references_mut().extend(self.revision.owner_ref(&()));
            let params = PostParams { field_manager: Some(MANAGER.into()), dry_run: false };
            let mut request = Request::new(api.resource_url()).create(&params, serde_json::to_vec(object)?)?;
            // A misspelt field would otherwise be dropped.
            *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse()?;
            match self.pass.cluster.client.request_text(request).await {
                Err(kube::Error::Api(refusal)) if refusal.code == 409 => self.adopt(api, reference, requested).await?,
                Err(kube::Error::Api(refusal)) if is_refusal(&refusal) => {
                    let message = format!("Kubernetes refuses the build's {}: {}", reference.kind, refusal.message);
                    return Err(BuildError::blocked(REFUSED, message));
                }
                answer => drop(answer?),
            }
        }
        Ok(allowed.into_iter().map(|(_, reference, _)| reference).collect())
    }

    /// Makes the Revision an owner of whichever still exist.
    pub async fn share(&self, references: &[BuildRef], requested: &RequestedBuild) -> Result<(), BuildError> {
        for reference in references {
            // A finished build stays good after its build system has been removed.
            if let Ok(api) = self.api(reference, true).await {
                self.adopt(&api, reference, requested).await?;
            }
        }
        Ok(())
    }

    /// Each object stays until its pods are gone. Returns false if the operator does not allow deleting them.
    pub async fn delete(&self, references: &[BuildRef]) -> Result<bool, BuildError> {
        for reference in references {
            let api = match self.authorized_api("delete", reference, true).await {
                Err(BuildError::Blocked(_)) => return Ok(false),
                api => api?,
            };
            if api.get_opt(&reference.name).await?.is_some_and(|found| found.metadata.deletion_timestamp.is_none()) {
                api.delete(&reference.name, &DeleteParams::foreground()).await?;
            }
        }
        Ok(true)
    }

    pub async fn any_exists(&self, references: &[BuildRef]) -> Result<bool, BuildError> {
        for reference in references {
            if self.read(reference, true).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sets `warning` to why no step has started, which only Events report. Events expire, so the last one stays until
    /// a step starts.
    pub async fn update_start_warning(&self, observed: &[String], warning: &mut Option<String>) {
        let last: Value = observed.last().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| last["status"][list].as_array());
        if statuses.into_iter().flatten().flatten().any(|one| one["containerID"].is_string()) {
            *warning = None;
        } else if let Ok(metadata) = serde_json::from_value(last["metadata"].clone())
            && let Some(event) = latest_warning(&self.pass.cluster, &metadata, self.pass.now).await
            // The end of a build is a warning too, and explains nothing.
            && event.reason.is_some_and(|reason| reason.starts_with("Failed"))
        {
            *warning = event.message;
        }
    }

    /// As JSON. `is_planned` is false for the object of a `buildRef`.
    pub async fn read(&self, reference: &BuildRef, is_planned: bool) -> Result<Option<String>, BuildError> {
        let api = if is_planned {
            self.api(reference, true).await?
        } else {
            self.authorized_api("get", reference, false).await?
        };
        let key = Key::of(self.revision).sibling(&reference.name);
        let seen = self.pass.subscription.list(self.scope(reference, is_planned), Selector::Object(key)).await;
        match seen.unwrap_or_default().first() {
            Some(found) => Ok(Some(found.json.clone())),
            // The watch may not have brought it yet.
            None => Ok(api.get_opt(&reference.name).await?.map(|object| json!(object).to_string())),
        }
    }

    pub async fn pods(&self, requested: &RequestedBuild) -> Vec<String> {
        let (scope, key) = (
            WatchScope { labels: BUILD, ..WatchScope::of("v1", "Pod") },
            Key::of(self.revision).sibling(&requested.name),
        );
        self.pass
            .subscription
            .list(scope, Selector::Build(key))
            .await
            .iter()
            .flatten()
            .map(|pod| pod.json.clone())
            .collect()
    }

    async fn adopt(
        &self,
        api: &Api<DynamicObject>,
        reference: &BuildRef,
        requested: &RequestedBuild,
    ) -> Result<(), BuildError> {
        let found = api.get_opt(&reference.name).await?;
        let Some(mut found) = found.filter(|found| !is_child(found, self.revision)) else { return Ok(()) };
        if found.labels().get(BUILD) != Some(&requested.name) {
            let message =
                format!("The {} {:?} exists and is not this build's. Delete it.", reference.kind, reference.name);
            return Err(BuildError::blocked(NOT_OWNED, message));
        }
        found.owner_references_mut().extend(self.revision.owner_ref(&()));
        let metadata =
            json!({"resourceVersion": found.resource_version(), "ownerReferences": found.owner_references()});
        api.patch(&reference.name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await?;
        Ok(())
    }

    async fn authorized_api(
        &self,
        verb: &str,
        reference: &BuildRef,
        is_planned: bool,
    ) -> Result<Api<DynamicObject>, BuildError> {
        let (resource, namespace) = (&self.resource(reference, is_planned).await?, &self.namespace());
        let authorizer = &*self.pass.cluster.environment.capabilities.authorizer;
        match allows_builds(authorizer, Action { verb, resource, namespace }).await? {
            true => self.api(reference, is_planned).await,
            false => Err(not_allowed(reference)),
        }
    }

    async fn api(&self, reference: &BuildRef, is_planned: bool) -> Result<Api<DynamicObject>, BuildError> {
        let resource = self.resource(reference, is_planned).await?;
        Ok(Api::namespaced_with(self.pass.cluster.client.clone(), &self.namespace(), &resource))
    }

    async fn resource(&self, reference: &BuildRef, is_planned: bool) -> Result<ApiResource, BuildError> {
        match self.pass.subscription.kind(self.scope(reference, is_planned)).await {
            Ok(resource) if resource.is_namespaced => Ok(resource.api),
            Ok(_) => Err(BuildError::blocked(
                REFUSED,
                format!("A {} is in no namespace, so it cannot be a build's.", reference.kind),
            )),
            Err(Unavailable::Forbidden(_)) => Err(not_allowed(reference)),
            Err(unavailable) => Err(BuildError::Blocked(unavailable.into())),
        }
    }

    /// The object of a `buildRef` lacks ebb's label, so its whole namespace is watched.
    fn scope(&self, reference: &BuildRef, is_planned: bool) -> WatchScope {
        let scope = WatchScope::of(&reference.api_version, &reference.kind);
        if is_planned { WatchScope { labels: BUILD, ..scope } } else { scope.within(&self.namespace()) }
    }
}

fn not_allowed(BuildRef { api_version, kind, .. }: &BuildRef) -> BuildError {
    let message = format!(
        "Builds may not use the kind {kind} ({api_version}). An operator can allow it with a ClusterRole that has the \
         label serving.knative.dev/controller: \"true\", and the verbs get, list, watch, create, patch and delete."
    );
    BuildError::blocked("KindNotAllowed", message)
}
