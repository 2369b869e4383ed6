//! Keeps objects of any kind, in any namespace, as one owner wants them.
//!
//! An owner reference cannot cross namespaces, so an annotation names the owner. Whatever bears an owner's name and is
//! not wanted is removed, also if the owner went away while no controller ran.

use std::collections::BTreeSet;

use anyhow::Context;
use ebb_api::{Entries, drift::covers, names, status::Condition};
use ebb_kube::Key;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{
    observer::{Interest, Scope, Topic},
    write::{NOT_OWNED, REFUSED},
};

const LABEL: &str = "ebb.dev/managed";

/// Followed by a hash of the owner's name. The value is that name, and a hash of what was applied.
const WHOLE: &str = "owner.ebb.dev/";
const PART: &str = "part-owner.ebb.dev/";

/// An `apiVersion` and a `kind`.
pub type Kind = (String, String);

#[derive(Clone)]
pub struct Wanted {
    pub kind: Kind,
    pub key: Key,
    pub object: Value,
    /// Whether this is only some fields of somebody else's object.
    pub is_part: bool,
}

impl Wanted {
    pub fn whole(object: Value) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (kind, key) =
            ((text("/apiVersion"), text("/kind")), Key::new(text("/metadata/namespace"), text("/metadata/name")));
        Self { kind, key, object, is_part: false }
    }
}

pub fn scope((api_version, kind): &Kind) -> Scope {
    Scope { labels: LABEL, ..Scope::of(api_version, kind) }
}

pub fn owners(annotations: &Entries) -> impl Iterator<Item = &str> {
    let marks = annotations.iter().filter(|(key, _)| key.starts_with(WHOLE) || key.starts_with(PART));
    marks.filter_map(|(_, value)| value.split(' ').next())
}

pub struct Keeper<'a> {
    pub client: &'a Client,
    pub interest: &'a Interest,
    /// Unique, and with no space in it.
    pub owner: &'a str,
}

impl Keeper<'_> {
    /// Goes on after an object that cannot be written, and returns the first such condition.
    pub async fn apply(&self, wanted: &[Wanted]) -> anyhow::Result<Option<Condition>> {
        let mut trouble = None;
        for one in wanted {
            let condition = match self.apply_one(one).await {
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 404 | 413 | 422) => {
                    let message = format!("Kubernetes refuses the {} {}: {}", one.kind.1, one.key, refusal.message);
                    Some(Condition::failed(REFUSED, message))
                }
                outcome => outcome.with_context(|| format!("cannot write the {} {}", one.kind.1, one.key))?,
            };
            trouble = trouble.or(condition);
        }
        Ok(trouble)
    }

    /// Removes the owner's objects of these kinds, except those that are wanted.
    pub async fn prune(&self, kinds: &BTreeSet<Kind>, wanted: &[Wanted]) -> anyhow::Result<()> {
        for kind in kinds {
            let found = self.interest.see(scope(kind), Topic::Owner(self.owner.into())).await.unwrap_or_default();
            for stale in
                found.iter().filter(|found| wanted.iter().all(|one| (&one.kind, &one.key) != (kind, &found.key)))
            {
                let (Some(object), Ok(api)) = (stale.parse::<DynamicObject>(), self.api(kind, &stale.key).await) else {
                    continue;
                };
                let outcome = if object.annotations().contains_key(&self.mark(true)) {
                    let nothing = json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"uid": object.uid()}});
                    api.patch(&stale.key.name, &self.manager(true), &Patch::Apply(nothing)).await.map(drop)
                } else {
                    let exactly = Preconditions { uid: object.uid(), resource_version: None };
                    api.delete(&stale.key.name, &DeleteParams::background().preconditions(exactly)).await.map(drop)
                };
                match outcome {
                    Err(kube::Error::Api(refusal)) if refusal.is_not_found() => {}
                    outcome => outcome.with_context(|| format!("cannot remove the {} {}", kind.1, stale.key))?,
                }
            }
        }
        Ok(())
    }

    async fn apply_one(&self, Wanted { kind, key, object, is_part }: &Wanted) -> kube::Result<Option<Condition>> {
        let (mut object, mark) = (object.clone(), self.mark(*is_part));
        object["metadata"]["annotations"][&mark] = format!("{} {}", self.owner, names::hash(object.to_string())).into();
        object["metadata"]["labels"][LABEL] = "true".into();
        let own = self.interest.see(scope(kind), Topic::Owner(self.owner.into())).await.unwrap_or_default();
        let known = own.iter().find(|found| found.key == *key).and_then(|found| found.parse::<Value>());
        let is_current = |found: &Value| if *is_part { includes(found, &object) } else { covers(found, &object) };
        if known.as_ref().is_some_and(is_current) {
            return Ok(None);
        }

        let api = match self.api(kind, key).await {
            Ok(api) => api,
            Err(condition) => return Ok(Some(condition)),
        };
        let may_take = |found: &DynamicObject| {
            let parent = &object["metadata"]["ownerReferences"][0]["uid"];
            // From a backup, it has lost its reference, and its mark names the uid that its parent had then.
            let is_orphan =
                parent.is_string() && found.owner_references().is_empty() && found.labels().contains_key(LABEL);
            *is_part
                || is_orphan
                || found.annotations().contains_key(&mark)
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
            _ => drop(api.patch(&key.name, &self.manager(*is_part), &Patch::Apply(&object)).await?),
        }
        Ok(None)
    }

    async fn api(&self, kind: &Kind, key: &Key) -> Result<Api<DynamicObject>, Condition> {
        let resource = self.interest.resource(scope(kind)).await?;
        if !resource.is_namespaced {
            return Err(Condition::failed(
                REFUSED,
                format!("A {} is in no namespace, so ebb does not write it.", kind.1),
            ));
        }
        Ok(Api::namespaced_with(self.client.clone(), &key.namespace, &resource.api))
    }

    fn mark(&self, is_part: bool) -> String {
        format!("{}{}", if is_part { PART } else { WHOLE }, names::hash(self.owner))
    }

    /// Server-side apply keeps the parts of different managers apart.
    fn manager(&self, is_part: bool) -> PatchParams {
        PatchParams::apply(&if is_part { format!("ebb-{}", names::hash(self.owner)) } else { "ebb".into() }).force()
    }
}

/// As [`covers`], but a list may hold more.
fn includes(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, wanted)| includes(&found[name], wanted)),
        (Value::Array(found), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| found.iter().any(|found| includes(found, wanted)))
        }
        _ => covers(found, wanted),
    }
}
