//! Writes the objects that another object owns, and only when something differs.

use std::sync::Arc;

use anyhow::Context;
use ebb_api::{drift::contains_fields, keys::APPLIED, names, status::Condition};
use kube::{Api, Resource, ResourceExt, core::Request};
use serde::Serialize;
use serde_json::json;

use crate::{
    CachedApi, Key, Kind,
    apply::{Apply, MANAGER, REFUSED, refusal},
    cached_api::post_params,
    kind::ApiScope,
    knative,
    owners::{UID_LABELS, adopter},
};

/// The reason of a condition that tells of somebody else's object with the name that ebb needs.
pub const NOT_OWNED: &str = "NotOwned";

/// A child as it now stands, or the condition that its owner should report.
pub type Child<K> = Result<Arc<K>, Condition>;

impl<K: Kind + Serialize> CachedApi<K> {
    /// Creates or corrects a child, leaving alone the fields that others have added.
    pub async fn apply_child(&self, wanted: K) -> anyhow::Result<Child<K>> {
        let found = self.find_any(&Key::of(&wanted)).await?;
        self.apply_child_over(found, wanted).await
    }

    /// Also asks the API, since an object of this name that lacks our labels is not in the cache.
    pub async fn find_any(&self, key: &Key) -> kube::Result<Option<Arc<K>>> {
        if let Some(cached) = self.get(key) {
            return Ok(Some(cached));
        }
        let api: Api<K> = K::Scope::api(self.client.clone(), &key.namespace);
        Ok(api.get_opt(&key.name).await?.map(Arc::new))
    }

    /// As [`Self::apply_child`], for a caller that has just had `found` from [`Self::find_any`].
    pub async fn apply_child_over(&self, mut found: Option<Arc<K>>, mut wanted: K) -> anyhow::Result<Child<K>> {
        let hash = names::hash(serde_json::to_vec(&wanted)?);
        wanted.annotations_mut().insert(APPLIED.into(), hash);
        let (api, name) = (self.api(&wanted), wanted.name_any());
        if let Some(orphan) = &found
            && let Some(owner) = adopter(&**orphan, &wanted)
        {
            found = Some(self.adopt_with_fields(orphan, owner).await?);
        }
        let (current, desired) = (json!(found), json!(wanted));
        match found.map(|found| check_owner(found, &wanted)) {
            Some(Ok(found)) if !found.annotations().contains_key(APPLIED) => knative::take_over(self, &found).await?,
            Some(Ok(_)) if !contains_fields(&current, &desired) => {}
            Some(unchanged) => return Ok(unchanged),
            None => {}
        }
        let answer = Apply::by(MANAGER).send(&api, &name, &current, desired).await;
        written(&name, answer.map(|object| self.insert(object)))
    }

    /// As [`Self::apply_child_over`], for an object that the caller knows to be ebb's whoever owns it.
    pub async fn apply_own(&self, found: Option<Arc<K>>, mut wanted: K) -> anyhow::Result<Child<K>> {
        let hash = names::hash(serde_json::to_vec(&wanted)?);
        wanted.annotations_mut().insert(APPLIED.into(), hash);
        let (name, current, desired) = (wanted.name_any(), json!(found), json!(wanted));
        if let Some(unchanged) = found.filter(|_| contains_fields(&current, &desired)) {
            return Ok(Ok(unchanged));
        }
        let answer = Apply::by(MANAGER).send(&self.api(&wanted), &name, &current, desired).await;
        written(&name, answer.map(|object| self.insert(object)))
    }

    /// Creates a child unless it exists, and never changes its spec. The cache must hold every object of the kind.
    pub async fn create_child(&self, wanted: &K) -> anyhow::Result<Child<K>> {
        let Some(found) = self.get(&Key::of(wanted)) else {
            return written(&wanted.name_any(), self.create(wanted).await);
        };
        let Some(owner) = adopter(&*found, wanted) else { return Ok(check_owner(found, wanted)) };
        let mut uids = wanted.labels().clone();
        uids.retain(|key, _| UID_LABELS.contains(&key.as_str()));
        self.adopt_orphan(&found, owner, json!({"labels": uids})).await.map(Ok)
    }
}

impl<K: Kind> CachedApi<K> {
    /// Creates a child of which the cache keeps only a part, as a `K`.
    pub async fn create_from<Whole>(&self, wanted: &Whole) -> anyhow::Result<Child<K>>
    where
        Whole: Resource + Serialize,
    {
        let api: Api<K> = K::Scope::api(self.client.clone(), &wanted.namespace().unwrap_or_default());
        let request = Request::new(api.resource_url()).create(&post_params(), serde_json::to_vec(wanted)?)?;
        written(&wanted.name_any(), self.client.request(request).await.map(|object| self.insert(object)))
    }
}

/// `found`, if it has the owner that `wanted` has.
fn check_owner<K: Kind>(found: Arc<K>, wanted: &K) -> Child<K> {
    let (version, kind, name) = (K::api_version(&()), K::kind(&()), found.name_any());
    let owner = wanted.owner_references().first();
    let mut owners = found.owner_references().iter();
    match owners.find(|theirs| owner.is_some_and(|ours| (&ours.kind, &ours.name) == (&theirs.kind, &theirs.name))) {
        Some(theirs) if owner.is_some_and(|ours| ours.uid == theirs.uid) => Ok(found),
        Some(_) => {
            Err(Condition::waiting(NOT_OWNED, format!("Waiting for the earlier {kind} {name:?} to be deleted.")))
        }
        None => {
            let advice = match found.owner_references().first() {
                Some(theirs) => format!("belongs to the {} {:?}. Use another name", theirs.kind, theirs.name),
                None => "has no owner. Delete it, or use another name".into(),
            };
            Err(Condition::failed(NOT_OWNED, format!("The {version} {kind} {name:?} exists and {advice}.")))
        }
    }
}

fn written<K: Kind>(name: &str, answer: kube::Result<Arc<K>>) -> anyhow::Result<Child<K>> {
    let kind = K::kind(&());
    match answer.as_ref().err().and_then(refusal) {
        Some(cause) => Ok(Err(Condition::failed(REFUSED, format!("Kubernetes refuses the {kind} {name:?}: {cause}")))),
        None => answer.map(Ok).with_context(|| format!("cannot write the {kind} {name:?}")),
    }
}
