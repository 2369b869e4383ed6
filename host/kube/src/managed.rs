//! Keeps objects of any kind, in any namespace, as one owner wants them.
//!
//! An owner reference cannot cross namespaces, so an annotation names the owner. An object with that annotation that is
//! no longer wanted is removed, also if the owner went away while no controller ran.

use std::collections::BTreeSet;

use anyhow::Context;
use ebb_api::{drift::contains_fields, names, status::Condition};
use kube::{Api, Client, ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use crate::{
    Key,
    apply::{self, Apply, MANAGER, REFUSED, is_refusal},
    children::NOT_OWNED,
    dynamic::{
        KindName, Selector, Subscription, WatchScope,
        object::{PART_OWNER, WHOLE_OWNER},
    },
};

const LABEL: &str = "ebb.dev/managed";

#[derive(Clone)]
pub struct Desired {
    pub kind: KindName,
    pub key: Key,
    pub object: Value,
    /// Whether this is only some fields of somebody else's object.
    pub is_part: bool,
}

impl Desired {
    pub fn whole(object: Value) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (kind, key) =
            ((text("/apiVersion"), text("/kind")), Key::new(text("/metadata/namespace"), text("/metadata/name")));
        Self { kind, key, object, is_part: false }
    }
}

pub fn scope((api_version, kind): &KindName) -> WatchScope {
    WatchScope { labels: LABEL, ..WatchScope::of(api_version, kind) }
}

pub struct ManagedObjects<'a> {
    pub client: &'a Client,
    pub subscription: &'a Subscription,
    /// Unique, and with no space in it.
    pub owner: &'a str,
}

impl ManagedObjects<'_> {
    /// Goes on after an object that cannot be written, and returns the first such condition.
    pub async fn apply(&self, wanted: &[Desired]) -> anyhow::Result<Option<Condition>> {
        let mut first_refusal = None;
        for one in wanted {
            let condition = match self.apply_one(one).await {
                // A 404 means that the object's namespace or kind is missing.
                Err(kube::Error::Api(status)) if is_refusal(&status) || status.code == 404 => {
                    let message = format!("Kubernetes refuses the {} {}: {}", one.kind.1, one.key, status.message);
                    Some(Condition::failed(REFUSED, message))
                }
                outcome => outcome.with_context(|| format!("cannot write the {} {}", one.kind.1, one.key))?,
            };
            first_refusal = first_refusal.or(condition);
        }
        Ok(first_refusal)
    }

    /// Removes the owner's objects of these kinds, except those that are wanted.
    pub async fn prune(&self, kinds: &BTreeSet<KindName>, wanted: &[Desired]) -> anyhow::Result<()> {
        for kind in kinds {
            let found =
                self.subscription.list(scope(kind), Selector::Owner(self.owner.into())).await.unwrap_or_default();
            for stale in
                found.iter().filter(|found| wanted.iter().all(|one| (&one.kind, &one.key) != (kind, &found.key)))
            {
                let (Some(object), Ok(api)) = (stale.parse::<DynamicObject>(), self.api(kind, &stale.key).await) else {
                    continue;
                };
                let outcome = if object.annotations().contains_key(&self.owner_key(true)) {
                    let nothing = json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"uid": object.uid()}});
                    Apply::by(&self.manager(true)).send(&api, &stale.key.name, &Value::Null, nothing).await.map(drop)
                } else {
                    apply::delete(&api, &stale.key.name, object.uid()).await
                };
                match outcome {
                    Err(kube::Error::Api(refusal)) if refusal.is_not_found() => {}
                    outcome => outcome.with_context(|| format!("cannot remove the {} {}", kind.1, stale.key))?,
                }
            }
        }
        Ok(())
    }

    async fn apply_one(&self, Desired { kind, key, object, is_part }: &Desired) -> kube::Result<Option<Condition>> {
        let (mut object, owner_key) = (object.clone(), self.owner_key(*is_part));
        object["metadata"]["annotations"][&owner_key] =
            format!("{} {}", self.owner, names::hash(object.to_string())).into();
        object["metadata"]["labels"][LABEL] = "true".into();
        let own = self.subscription.list(scope(kind), Selector::Owner(self.owner.into())).await.unwrap_or_default();
        let known = own.iter().find(|found| found.key == *key).and_then(|found| found.parse::<Value>());
        let is_current =
            |found: &Value| if *is_part { includes(found, &object) } else { contains_fields(found, &object) };
        if known.as_ref().is_some_and(is_current) {
            return Ok(None);
        }

        let api = match self.api(kind, key).await {
            Ok(api) => api,
            Err(condition) => return Ok(Some(condition)),
        };
        let may_take = |found: &DynamicObject| {
            let parent = &object["metadata"]["ownerReferences"][0]["uid"];
            // From a backup, it has lost its reference, and its annotation names the uid that its parent had then.
            let is_orphan =
                parent.is_string() && found.owner_references().is_empty() && found.labels().contains_key(LABEL);
            *is_part
                || is_orphan
                || found.annotations().contains_key(&owner_key)
                || found.owner_references().iter().any(|owner| *parent == owner.uid)
        };
        match api.get_opt(&key.name).await? {
            Some(found) if !may_take(&found) => {
                let message = format!("The {} {key} exists and belongs to something else. Delete it.", kind.1);
                return Ok(Some(Condition::failed(NOT_OWNED, message)));
            }
            Some(found) if is_current(&json!(found)) => {}
            None if *is_part => {
                return Ok(Some(Condition::failed("Missing", format!("The {} {key} does not exist.", kind.1))));
            }
            _ => drop(Apply::by(&self.manager(*is_part)).send(&api, &key.name, &Value::Null, object.clone()).await?),
        }
        Ok(None)
    }

    async fn api(&self, kind: &KindName, key: &Key) -> Result<Api<DynamicObject>, Condition> {
        let resource = self.subscription.kind(scope(kind)).await?;
        if !resource.is_namespaced {
            return Err(Condition::failed(
                REFUSED,
                format!("A {} is in no namespace, so ebb does not write it.", kind.1),
            ));
        }
        Ok(Api::namespaced_with(self.client.clone(), &key.namespace, &resource.api))
    }

    fn owner_key(&self, is_part: bool) -> String {
        format!("{}{}", if is_part { PART_OWNER } else { WHOLE_OWNER }, names::hash(self.owner))
    }

    /// Server-side apply keeps the parts of different managers apart.
    fn manager(&self, is_part: bool) -> String {
        if is_part { format!("{MANAGER}-{}", names::hash(self.owner)) } else { MANAGER.into() }
    }
}

/// As [`contains_fields`], but a list may hold more.
fn includes(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, wanted)| includes(&found[name], wanted)),
        (Value::Array(found), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| found.iter().any(|found| includes(found, wanted)))
        }
        _ => contains_fields(found, wanted),
    }
}
