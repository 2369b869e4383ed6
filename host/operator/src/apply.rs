//! Brings the cluster to a list of objects. Every change is tried before any is made.

use std::collections::HashMap;

use ebb_api::{drift::covers, names, status::Condition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams},
    core::GroupVersion,
};
use serde_json::{Value, json};

use crate::{
    install::OPERATOR,
    inventory::Ledger,
    object::{self, Id},
};

const DEFINITION: &str = "CustomResourceDefinition";

/// Deleting one of these would delete what users have stored.
const LASTING: [&str; 3] = [DEFINITION, "Namespace", "PersistentVolumeClaim"];

pub struct Applier<'a> {
    pub client: &'a Client,
    /// For the objects that state none.
    pub namespace: &'a str,
    /// Whether a change that somebody else makes to the object is undone.
    pub is_guarded: &'a dyn Fn(&Value) -> bool,
    /// What is never deleted.
    pub kept: &'a [Id],
    /// By `apiVersion`.
    pub served: HashMap<String, Vec<APIResource>>,
}

struct Change {
    id: Id,
    hash: String,
    object: Value,
    /// A Service that asks more of its pods than before has to wait for the new ones.
    awaits_pods: bool,
}

impl Applier<'_> {
    /// Returns whether the Deployments are available.
    pub async fn apply(&mut self, objects: Vec<Value>, ledger: &mut Ledger) -> Result<Condition, Condition> {
        let objects = Vec::from_iter(objects.into_iter().map(name_job));
        let mut changes = Vec::new();
        for object in &objects {
            changes.extend(self.compare(object, &objects, ledger).await?);
        }
        for change in &changes {
            self.try_out(change, &objects).await?;
        }

        // Noted first, so that a crash leaves nothing behind that is not on the list.
        for change in changes.iter().filter(|change| change.id.kind != "Job") {
            ledger.inventory.record(&change.id, "");
        }
        ledger.save().await.map_err(retrying)?;
        let (late, early): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.awaits_pods);
        self.make(&early, ledger).await?;
        let available = self.availability(&objects).await?;
        if available.is_true() {
            self.make(&late, ledger).await?;
        }
        self.prune(&Vec::from_iter(objects.iter().map(Id::of)), ledger).await?;
        Ok(available)
    }

    /// Deletes what was applied and is no longer wanted, the latest first.
    pub async fn prune(&mut self, wanted: &[Id], ledger: &mut Ledger) -> Result<(), Condition> {
        let known = ledger.inventory.objects.iter().rev().map(|entry| entry.id.clone());
        for id in Vec::from_iter(known.filter(|id| !wanted.contains(id))) {
            let is_needed = wanted.iter().chain(self.kept).any(|other| other.meets(&id, self.namespace));
            let is_kept = is_needed || LASTING.contains(&&*id.kind) || id.group() == "serving.knative.dev";
            if let Some(api) = self.api(&id).await?.filter(|_| !is_kept) {
                match api.delete(&id.name, &DeleteParams::background()).await {
                    Err(kube::Error::Api(status)) if status.is_not_found() => {}
                    outcome => drop(outcome.map_err(|error| refused(&id, error))?),
                }
                tracing::info!("deleted the {id}");
            }
            ledger.inventory.objects.retain(|entry| entry.id != id);
        }
        ledger.save().await.map_err(retrying)
    }

    async fn compare(&mut self, object: &Value, all: &[Value], ledger: &Ledger) -> Result<Option<Change>, Condition> {
        let (id, hash) = (Id::of(object), names::hash(object.to_string()));
        let is_applied = ledger.inventory.hash(&id) == Some(&hash);
        let found = match self.api(&id).await? {
            Some(api) => api.get_opt(&id.name).await.map_err(|error| refused(&id, error))?.map(|found| json!(found)),
            None if all.iter().any(|one| defines(one, &id)) => None,
            None => {
                let message = format!("The cluster has no kind {} in {}. Install it first.", id.kind, id.api_version);
                return Err(Condition::failed("KindNotInstalled", message));
            }
        };
        let is_current = match &found {
            Some(found) => !(self.is_guarded)(object) || covers(found, object),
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
            // One that starts with no pods is scaled by a controller of its own.
            if !(self.is_guarded)(&object) && object["spec"]["replicas"] == 0 {
                object["spec"]["replicas"] = found["spec"]["replicas"].clone();
            }
        }
        Ok(Some(Change { id, hash, object, awaits_pods }))
    }

    async fn try_out(&mut self, Change { id, object, .. }: &Change, all: &[Value]) -> Result<(), Condition> {
        let Some(api) = self.api(id).await? else { return Ok(()) };
        let brings_namespace =
            all.iter().any(|one| object::kind(one) == "Namespace" && object::name(one) == id.namespace);
        match api.patch(&id.name, &PatchParams::apply(OPERATOR).force().dry_run(), &Patch::Apply(object)).await {
            Err(kube::Error::Api(status)) if status.is_not_found() && brings_namespace => Ok(()),
            // The change that mends the webhook may be among these.
            Err(error) if is_webhook_down(&error) => Ok(()),
            outcome => outcome.map(drop).map_err(|error| refused(id, error)),
        }
    }

    /// Goes on after a change that fails.
    async fn make(&mut self, changes: &[&Change], ledger: &mut Ledger) -> Result<(), Condition> {
        let mut outcome = Ok(());
        for Change { id, hash, object, .. } in changes {
            let Some(api) = self.api(id).await? else {
                outcome = outcome.and(Err(retrying(format!("The kind {} is not served yet.", id.kind))));
                continue;
            };
            match api.patch(&id.name, &PatchParams::apply(OPERATOR).force(), &Patch::Apply(object)).await {
                Ok(_) => {
                    ledger.inventory.record(id, hash);
                    tracing::info!("applied the {id}");
                }
                Err(error) => outcome = outcome.and(Err(refused(id, error))),
            }
        }
        ledger.save().await.map_err(retrying).and(outcome)
    }

    async fn availability(&mut self, objects: &[Value]) -> Result<Condition, Condition> {
        for id in objects.iter().map(Id::of).filter(|id| id.kind == "Deployment") {
            let Some(api) = self.api(&id).await? else { continue };
            let found = json!(api.get(&id.name).await.map_err(retrying)?);
            let (status, wanted) = (&found["status"], found["spec"]["replicas"].as_i64());
            let is_seen = status["observedGeneration"] == found["metadata"]["generation"];
            let has_all = |count: &str| status[count].as_i64().or(Some(0)) == wanted;
            if !is_seen || !["replicas", "updatedReplicas", "availableReplicas"].into_iter().all(has_all) {
                let is_stuck =
                    object::items(&status["conditions"]).iter().any(|one| one["reason"] == "ProgressDeadlineExceeded");
                let message =
                    format!("The {id} does not have all its pods; `kubectl describe pods` says why, if this lasts.");
                return Ok(if is_seen && is_stuck {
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
        let find = |served: &HashMap<String, Vec<APIResource>>| {
            served.get(&id.api_version)?.iter().find(|one| one.kind == id.kind && !one.name.contains('/')).cloned()
        };
        if find(&self.served).is_none() {
            let list = match id.group() {
                "" => self.client.list_core_api_resources(&id.api_version).await,
                _ => self.client.list_api_group_resources(&id.api_version).await,
            };
            match list {
                Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
                list => self.served.insert(id.api_version.clone(), list.map_err(retrying)?.resources),
            };
        }
        let Some(resource) = find(&self.served) else { return Ok(None) };
        let kind = id.api_version.parse::<GroupVersion>().map_err(retrying)?.with_kind(&id.kind);
        let (client, described) = (self.client.clone(), ApiResource::from_gvk_with_plural(&kind, &resource.name));
        Ok(Some(match id.namespace.as_str() {
            _ if !resource.namespaced => Api::all_with(client, &described),
            "" => Api::namespaced_with(client, self.namespace, &described),
            namespace => Api::namespaced_with(client, namespace, &described),
        }))
    }
}

/// A Job cannot be changed, so each version of it is another one, and runs once.
fn name_job(mut object: Value) -> Value {
    if object::kind(&object) == "Job" {
        let suffix = format!("-{:.8}", names::hash(object.to_string()));
        object["metadata"]["name"] = names::child(object::name(&object), &suffix).into();
    }
    object
}

fn defines(definition: &Value, id: &Id) -> bool {
    let spec = &definition["spec"];
    object::kind(definition) == DEFINITION && spec["group"] == id.group() && spec["names"]["kind"] == id.kind
}

fn is_webhook_down(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.message.contains("failed calling webhook"))
}

pub fn retrying(cause: impl ToString) -> Condition {
    Condition::waiting("Retrying", cause.to_string())
}

fn refused(id: &Id, error: kube::Error) -> Condition {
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
