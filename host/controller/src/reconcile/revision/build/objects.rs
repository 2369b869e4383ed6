//! Creates and reads a build's objects, of the kinds that the operator allows.

use ebb_api::{
    build::{BUILD, BuildRef, Order},
    serving::Revision,
};
use ebb_kube::{
    Key,
    apply::REFUSED,
    authorizer::{Action, allows_builds},
    children::NOT_OWNED,
    dynamic::{Selector, Subscription, Unavailable, WatchScope},
    owners::is_child,
};
use ebb_plugins::adapters::kind_of;
use jiff::Timestamp;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::{Value, json};

use super::{Obstacle, obstacle, stall};
use crate::context::Context;

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub context: &'a Context,
    pub subscription: &'a Subscription,
    pub revision: &'a Revision,
}

impl Objects<'_> {
    pub fn namespace(&self) -> String {
        self.revision.namespace().unwrap_or_default()
    }

    /// Creates none unless all are allowed. One that exists is from a try that was cut short, or from a sibling.
    pub async fn create(&self, planned: Vec<DynamicObject>, order: &Order) -> Result<Vec<BuildRef>, Obstacle> {
        let mut allowed = Vec::new();
        for object in planned {
            let (api_version, kind) = kind_of(&object);
            let reference = BuildRef { api_version, kind, name: object.name_any() };
            allowed.push((self.allowed("create", &reference, true).await?, reference, object));
        }
        for (api, reference, object) in &mut allowed {
            object.owner_references_mut().extend(self.revision.owner_ref(&()));
            let params = PostParams { field_manager: Some("ebb".into()), dry_run: false };
            let mut request = Request::new(api.resource_url()).create(&params, serde_json::to_vec(object)?)?;
            // A misspelt field would otherwise be dropped.
            *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse()?;
            match self.context.cluster.client.request_text(request).await {
                Err(kube::Error::Api(refusal)) if refusal.code == 409 => self.adopt(api, reference, order).await?,
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 422) => {
                    let message = format!("Kubernetes refuses the build's {}: {}", reference.kind, refusal.message);
                    return Err(obstacle(REFUSED, message));
                }
                answer => drop(answer?),
            }
        }
        Ok(allowed.into_iter().map(|(_, reference, _)| reference).collect())
    }

    /// Makes the Revision an owner of whichever still exist.
    pub async fn share(&self, references: &[BuildRef], order: &Order) -> Result<(), Obstacle> {
        for reference in references {
            // A finished build stays good after its build system has been removed.
            if let Ok(api) = self.api(reference, true).await {
                self.adopt(&api, reference, order).await?;
            }
        }
        Ok(())
    }

    /// Each stays until its pods are gone. Returns false if the operator does not allow it.
    pub async fn delete(&self, references: &[BuildRef]) -> Result<bool, Obstacle> {
        for reference in references {
            let api = match self.allowed("delete", reference, true).await {
                Err(Obstacle::HasConditions(_)) => return Ok(false),
                api => api?,
            };
            if api.get_opt(&reference.name).await?.is_some_and(|found| found.metadata.deletion_timestamp.is_none()) {
                api.delete(&reference.name, &DeleteParams::foreground()).await?;
            }
        }
        Ok(true)
    }

    pub async fn remain(&self, references: &[BuildRef]) -> Result<bool, Obstacle> {
        for reference in references {
            if self.read(reference, true).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Why no step has started, of which only events tell. The outer `None` leaves the last answer standing.
    pub async fn hindrance(&self, observed: &[String]) -> Option<Option<String>> {
        let last: Value = serde_json::from_str(observed.last()?).ok()?;
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| last["status"][list].as_array());
        if statuses.into_iter().flatten().flatten().any(|one| one["containerID"].is_string()) {
            return Some(None);
        }
        let metadata = serde_json::from_value(last["metadata"].clone()).ok()?;
        let warning = stall::latest_warning(&self.context.cluster, &metadata, Timestamp::now()).await;
        // The end of a build is a warning too, and explains nothing.
        warning
            .filter(|event| event.reason.as_deref().is_some_and(|reason| reason.starts_with("Failed")))
            .map(|event| event.message)
    }

    /// As JSON.
    pub async fn read(&self, reference: &BuildRef, is_planned: bool) -> Result<Option<String>, Obstacle> {
        let api =
            if is_planned { self.api(reference, true).await? } else { self.allowed("get", reference, false).await? };
        let key = Key::of(self.revision).sibling(&reference.name);
        let seen = self.subscription.list(self.scope(reference, is_planned), Selector::Object(key)).await;
        match seen.unwrap_or_default().first() {
            Some(found) => Ok(Some(found.json.clone())),
            // The watch may not have brought it yet.
            None => Ok(api.get_opt(&reference.name).await?.map(|object| json!(object).to_string())),
        }
    }

    pub async fn pods(&self, order: &Order) -> Vec<String> {
        let (scope, key) =
            (WatchScope { labels: BUILD, ..WatchScope::of("v1", "Pod") }, Key::of(self.revision).sibling(&order.name));
        self.subscription.list(scope, Selector::Build(key)).await.iter().flatten().map(|pod| pod.json.clone()).collect()
    }

    async fn adopt(&self, api: &Api<DynamicObject>, reference: &BuildRef, order: &Order) -> Result<(), Obstacle> {
        let found = api.get_opt(&reference.name).await?;
        let Some(mut found) = found.filter(|found| !is_child(found, self.revision)) else { return Ok(()) };
        if found.labels().get(BUILD) != Some(&order.name) {
            let message =
                format!("The {} {:?} exists and is not this build's. Delete it.", reference.kind, reference.name);
            return Err(obstacle(NOT_OWNED, message));
        }
        found.owner_references_mut().extend(self.revision.owner_ref(&()));
        let metadata =
            json!({"resourceVersion": found.resource_version(), "ownerReferences": found.owner_references()});
        api.patch(&reference.name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await?;
        Ok(())
    }

    async fn allowed(
        &self,
        verb: &str,
        reference: &BuildRef,
        is_planned: bool,
    ) -> Result<Api<DynamicObject>, Obstacle> {
        let (resource, namespace) = (&self.resource(reference, is_planned).await?, &self.namespace());
        let authorizer = &*self.context.cluster.environment.capabilities.authorizer;
        match allows_builds(authorizer, Action { verb, resource, namespace }).await? {
            true => self.api(reference, is_planned).await,
            false => Err(not_allowed(reference)),
        }
    }

    async fn api(&self, reference: &BuildRef, is_planned: bool) -> Result<Api<DynamicObject>, Obstacle> {
        let resource = self.resource(reference, is_planned).await?;
        Ok(Api::namespaced_with(self.context.cluster.client.clone(), &self.namespace(), &resource))
    }

    async fn resource(&self, reference: &BuildRef, is_planned: bool) -> Result<ApiResource, Obstacle> {
        match self.subscription.kind(self.scope(reference, is_planned)).await {
            Ok(resource) if resource.is_namespaced => Ok(resource.api),
            Ok(_) => {
                Err(obstacle(REFUSED, format!("A {} is in no namespace, so it cannot be a build's.", reference.kind)))
            }
            Err(Unavailable::Forbidden(_)) => Err(not_allowed(reference)),
            Err(unavailable) => Err(Obstacle::HasConditions(unavailable.into())),
        }
    }

    /// What somebody else has made lacks the label.
    fn scope(&self, reference: &BuildRef, is_planned: bool) -> WatchScope {
        let scope = WatchScope::of(&reference.api_version, &reference.kind);
        if is_planned { WatchScope { labels: BUILD, ..scope } } else { scope.within(&self.namespace()) }
    }
}

fn not_allowed(BuildRef { api_version, kind, .. }: &BuildRef) -> Obstacle {
    let message = format!(
        "Builds may not use the kind {kind} ({api_version}). An operator can allow it with a ClusterRole that has the \
         label serving.knative.dev/controller: \"true\", and the verbs get, list, watch, create, patch and delete."
    );
    obstacle("KindNotAllowed", message)
}
