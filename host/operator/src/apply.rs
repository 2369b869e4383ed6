//! Makes the cluster match a list of objects. Every change gets a dry run before any change is made.

use std::collections::HashMap;

use ebb_api::{drift::contains_fields, names, status::Condition};
use ebb_kube::apply::{self, Apply};
use kube::{
    Api, Client,
    api::DynamicObject,
    discovery::{self, ApiGroup, Scope},
};
use serde_json::{Value, json};

use crate::{
    install::OPERATOR,
    inventory::InventoryStore,
    object::{self, CRD, Id},
};

const APPLY: Apply = Apply::by(OPERATOR);
const DRY_RUN: Apply = Apply { dry_run: true, ..APPLY };

/// Deleting an object of these kinds would delete what users have stored.
const NEVER_PRUNED_KINDS: [&str; 3] = [CRD, "Namespace", "PersistentVolumeClaim"];

pub struct Applier<'a> {
    client: &'a Client,
    store: &'a mut InventoryStore,
    /// The namespace of the objects that state none.
    namespace: &'a str,
    /// Whether a change that somebody else makes to this object is undone.
    repairs_drift: &'a dyn Fn(&Value) -> bool,
    never_pruned: &'a [Id],
    /// The results of API discovery, by `apiVersion`.
    groups: HashMap<String, ApiGroup>,
}

struct Change {
    id: Id,
    hash: String,
    object: Value,
    /// A Service whose selector gains a label must wait for pods that have the label.
    awaits_pods: bool,
}

impl<'a> Applier<'a> {
    pub fn new(
        client: &'a Client,
        store: &'a mut InventoryStore,
        namespace: &'a str,
        repairs_drift: &'a dyn Fn(&Value) -> bool,
        never_pruned: &'a [Id],
    ) -> Self {
        Self { client, store, namespace, repairs_drift, never_pruned, groups: HashMap::new() }
    }

    /// Returns the condition `DeploymentsAvailable`. The error is the condition `InstallSucceeded`.
    pub async fn apply(&mut self, objects: Vec<Value>) -> Result<Condition, Condition> {
        let objects = Vec::from_iter(objects.into_iter().map(with_unique_job_name));
        let mut changes = Vec::new();
        for object in &objects {
            changes.extend(self.diff(object, &objects).await?);
        }
        for change in &changes {
            self.dry_run(change, &objects).await?;
        }

        // Recorded before they are applied, so that a crash leaves no object that the inventory lacks.
        for change in changes.iter().filter(|change| change.id.kind != "Job") {
            self.store.inventory.record(&change.id, "");
        }
        self.store.save().await.map_err(retrying)?;
        let (after_rollout, before_rollout): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.awaits_pods);
        self.write(&before_rollout).await?;
        let available = self.availability(&objects).await?;
        if available.is_true() {
            self.write(&after_rollout).await?;
        }
        self.prune(&Vec::from_iter(objects.iter().map(Id::of))).await?;
        Ok(available)
    }

    /// Deletes what was applied and is no longer wanted, the latest first.
    pub async fn prune(&mut self, wanted: &[Id]) -> Result<(), Condition> {
        let known = self.store.inventory.objects.iter().rev().map(|entry| entry.id.clone());
        for id in Vec::from_iter(known.filter(|id| !wanted.contains(id))) {
            let is_needed =
                wanted.iter().chain(self.never_pruned).any(|other| other.is_same_object(&id, self.namespace));
            let is_kept = is_needed || NEVER_PRUNED_KINDS.contains(&&*id.kind) || id.group() == "serving.knative.dev";
            if let Some(api) = self.api(&id).await?.filter(|_| !is_kept) {
                apply::delete(&api, &id.name, None).await.map_err(|error| error_condition(&id, error))?;
                tracing::info!("deleted the {id}");
            }
            self.store.inventory.objects.retain(|entry| entry.id != id);
        }
        self.store.save().await.map_err(retrying)
    }

    /// `None` if the object needs no write.
    async fn diff(&mut self, object: &Value, all: &[Value]) -> Result<Option<Change>, Condition> {
        let (id, hash) = (Id::of(object), names::hash(object.to_string()));
        let is_applied = self.store.inventory.hash(&id) == Some(&hash);
        let found = match self.api(&id).await? {
            Some(api) => {
                api.get_opt(&id.name).await.map_err(|error| error_condition(&id, error))?.map(|found| json!(found))
            }
            None if all.iter().any(|one| defines(one, &id)) => None,
            None => {
                let message = format!("The cluster has no kind {} in {}. Install it first.", id.kind, id.api_version);
                return Err(Condition::failed("KindNotInstalled", message));
            }
        };
        let is_current = match &found {
            Some(found) => !(self.repairs_drift)(object) || contains_fields(found, object),
            // A Job that has ended may delete itself.
            None => id.kind == "Job",
        };
        if is_applied && is_current {
            return Ok(None);
        }
        let (mut object, mut awaits_pods) = (object.clone(), false);
        if let Some(found) = &found {
            let mut keys = object["spec"]["selector"].as_object().into_iter().flat_map(|selector| selector.keys());
            awaits_pods = id.kind == "Service" && keys.any(|key| found["spec"]["selector"][key].is_null());
            // A Deployment that starts with no pods is scaled by one of Eventing's controllers.
            if !(self.repairs_drift)(&object) && object["spec"]["replicas"] == 0 {
                object["spec"]["replicas"] = found["spec"]["replicas"].clone();
            }
        }
        Ok(Some(Change { id, hash, object, awaits_pods }))
    }

    async fn dry_run(&mut self, Change { id, object, .. }: &Change, all: &[Value]) -> Result<(), Condition> {
        let Some(api) = self.api(id).await? else { return Ok(()) };
        let creates_namespace =
            all.iter().any(|one| object::kind(one) == "Namespace" && object::name(one) == id.namespace);
        match DRY_RUN.send(&api, &id.name, &Value::Null, object.clone()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() && creates_namespace => Ok(()),
            // The change that repairs the webhook may be among these.
            Err(error) if is_webhook_down(&error) => Ok(()),
            outcome => outcome.map(drop).map_err(|error| error_condition(id, error)),
        }
    }

    /// Continues after a change that fails, and returns the first error.
    async fn write(&mut self, changes: &[&Change]) -> Result<(), Condition> {
        let mut outcome = Ok(());
        for Change { id, hash, object, .. } in changes {
            let Some(api) = self.api(id).await? else {
                outcome = outcome.and(Err(retrying(format!("The kind {} is not served yet.", id.kind))));
                continue;
            };
            match APPLY.send(&api, &id.name, &Value::Null, object.clone()).await {
                Ok(_) => {
                    self.store.inventory.record(id, hash);
                    tracing::info!("applied the {id}");
                }
                Err(error) => outcome = outcome.and(Err(error_condition(id, error))),
            }
        }
        self.store.save().await.map_err(retrying).and(outcome)
    }

    async fn availability(&mut self, objects: &[Value]) -> Result<Condition, Condition> {
        for id in objects.iter().map(Id::of).filter(|id| id.kind == "Deployment") {
            let Some(api) = self.api(&id).await? else { continue };
            let found = json!(api.get(&id.name).await.map_err(retrying)?);
            let (status, wanted) = (&found["status"], found["spec"]["replicas"].as_i64());
            let is_observed = status["observedGeneration"] == found["metadata"]["generation"];
            let has_all = |count: &str| status[count].as_i64().or(Some(0)) == wanted;
            if !is_observed || !["replicas", "updatedReplicas", "availableReplicas"].into_iter().all(has_all) {
                let is_stuck =
                    object::items(&status["conditions"]).iter().any(|one| one["reason"] == "ProgressDeadlineExceeded");
                let message =
                    format!("The {id} does not have all its pods; `kubectl describe pods` says why, if this lasts.");
                return Ok(if is_observed && is_stuck {
                    Condition::failed("NotReady", message)
                } else {
                    Condition::waiting("NotReady", message)
                });
            }
        }
        Ok(Condition::ok())
    }

    /// `None` if the cluster lacks the kind.
    async fn api(&mut self, id: &Id) -> Result<Option<Api<DynamicObject>>, Condition> {
        let find = |groups: &HashMap<String, ApiGroup>| groups.get(&id.api_version)?.recommended_kind(&id.kind);
        // A CRD that was just applied may have added the kind to a group that is already known.
        if find(&self.groups).is_none() {
            match discovery::pinned_group(self.client, &id.api_version.parse().map_err(retrying)?).await {
                Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
                group => self.groups.insert(id.api_version.clone(), group.map_err(retrying)?),
            };
        }
        let Some((resource, capabilities)) = find(&self.groups) else { return Ok(None) };
        let client = self.client.clone();
        Ok(Some(match (capabilities.scope, id.namespace.as_str()) {
            (Scope::Cluster, _) => Api::all_with(client, &resource),
            (Scope::Namespaced, "") => Api::namespaced_with(client, self.namespace, &resource),
            (Scope::Namespaced, namespace) => Api::namespaced_with(client, namespace, &resource),
        }))
    }
}

/// A Job is immutable, so each version gets a name of its own and runs once.
fn with_unique_job_name(mut object: Value) -> Value {
    if object::kind(&object) == "Job" {
        let suffix = format!("-{:.8}", names::hash(object.to_string()));
        object["metadata"]["name"] = names::child(object::name(&object), &suffix).into();
    }
    object
}

fn defines(definition: &Value, id: &Id) -> bool {
    let spec = &definition["spec"];
    object::kind(definition) == CRD && spec["group"] == id.group() && spec["names"]["kind"] == id.kind
}

fn is_webhook_down(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.message.contains("failed calling webhook"))
}

pub fn retrying(cause: impl ToString) -> Condition {
    Condition::waiting("Retrying", cause.to_string())
}

fn error_condition(id: &Id, error: kube::Error) -> Condition {
    match &error {
        kube::Error::Api(status) if status.code == 403 && status.message.contains(" cannot ") => Condition::failed(
            "Forbidden",
            format!(
                "The operator may not use the {id}. Give its service account a role for that, or install with \
                 `ebb manifests --operator-admin`."
            ),
        ),
        kube::Error::Api(status) if is_webhook_down(&error) || matches!(status.code, 409 | 429 | 502..) => {
            retrying(format!("The {id} is not applied yet: {}", status.message))
        }
        kube::Error::Api(status) => {
            Condition::failed("Refused", format!("Kubernetes refuses the {id}: {}", status.message))
        }
        _ => retrying(error),
    }
}
