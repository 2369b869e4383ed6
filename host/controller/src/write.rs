//! Writes to the API, made only when something differs. Each answer goes into the cache.

mod adoption;
mod failures;

use std::sync::Arc;

use anyhow::Context;
use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    drift::{covers, omit_emptied},
    keys::{self, APPLIED},
    names,
    status::{Condition, HasConditions},
};
use ebb_kube::{Cache, Key, Kind};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
    core::NamespaceResourceScope,
};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::{
    adoption::{UID_LABELS, is_labelled_for, is_orphan_of},
    failures::{Failures, RECONCILE_FAILED, describe},
};
use crate::cluster::Cluster;

pub const MANAGER: &str = "ebb";

pub const NOT_OWNED: &str = "NotOwned";
pub const REFUSED: &str = "Refused";

pub trait Namespaced: Kind + kube::Resource<Scope = NamespaceResourceScope> {}

impl<K: Kind + kube::Resource<Scope = NamespaceResourceScope>> Namespaced for K {}

/// A child as it now stands, or what its owner should report.
pub type Child<K> = Result<Arc<K>, Condition>;

/// The metadata of a child that `owner` controls.
pub fn child_of(owner: &impl Kind, name: &str, labels: Entries, mut annotations: Entries) -> ObjectMeta {
    annotations.retain(|key, _| key != keys::LAST_APPLIED && key != APPLIED);
    let reference = owner.controller_owner_ref(&()).map(|mut reference| {
        reference.block_owner_deletion = Some(true);
        vec![reference]
    });
    ObjectMeta {
        name: Some(name.into()),
        namespace: owner.namespace(),
        labels: Some(labels),
        annotations: Some(annotations),
        owner_references: reference,
        ..ObjectMeta::default()
    }
}

pub fn is_child(child: &impl kube::Resource, owner: &impl Kind) -> bool {
    child.owner_references().iter().any(|reference| Some(&reference.uid) == owner.meta().uid.as_ref())
}

/// Lets `found` pass if it has the owner that `wanted` has.
pub fn claim<K: Kind>(found: Arc<K>, wanted: &K) -> Child<K> {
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

impl Cluster {
    pub fn api<K: Namespaced>(&self, object: &K) -> Api<K> {
        Api::namespaced(self.client.clone(), object.meta().namespace.as_deref().unwrap_or_default())
    }

    /// Creates or corrects a child, leaving alone the fields that others have added.
    pub async fn apply<K: Namespaced + Serialize>(&self, cache: &Cache<K>, mut wanted: K) -> anyhow::Result<Child<K>> {
        let hash = names::hash(serde_json::to_vec(&wanted)?);
        wanted.annotations_mut().insert(APPLIED.into(), hash);
        let (api, name) = (self.api(&wanted), wanted.name_any());
        let mut found = match cache.get(&Key::of(&wanted)) {
            // An object of this name that lacks our labels is not in the cache.
            None => api.get_opt(&name).await?.map(Arc::new),
            cached => cached,
        };
        if let Some(orphan) = &found
            && let Some(owner) = adoption::adopter(&**orphan, &wanted)
        {
            found = Some(self.adopt_with_fields(cache, orphan, owner).await?);
        }
        let (before, mut patch) = (json!(found), json!(wanted));
        match found.map(|found| claim(found, &wanted)) {
            Some(Ok(found)) if !found.annotations().contains_key(APPLIED) => self.adopt(cache, &found).await?,
            Some(Ok(_)) if !covers(&before, &patch) => {}
            Some(settled) => return Ok(settled),
            None => {}
        }
        omit_emptied(&before, &mut patch);
        let answer = api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(patch)).await;
        written(cache, &name, answer)
    }

    /// Creates a child unless it exists. The cache must hold every object of the kind.
    pub async fn ensure<K: Namespaced + Serialize>(&self, cache: &Cache<K>, wanted: &K) -> anyhow::Result<Child<K>> {
        match cache.get(&Key::of(wanted)) {
            Some(found) => match adoption::adopter(&*found, wanted) {
                Some(owner) => {
                    let mut uids = wanted.labels().clone();
                    uids.retain(|key, _| UID_LABELS.contains(&key.as_str()));
                    self.adopt_orphan(cache, &found, owner, json!({"labels": uids})).await.map(Ok)
                }
                None => Ok(claim(found, wanted)),
            },
            None => written(cache, &wanted.name_any(), self.api(wanted).create(&post(), wanted).await),
        }
    }

    /// Sends a JSON merge patch.
    pub async fn patch<K: Namespaced>(&self, cache: &Cache<K>, object: &K, mut patch: Value) -> kube::Result<Arc<K>> {
        // The API server refuses to change a uid, so this cannot hit a later object of the same name.
        patch["metadata"]["uid"] = json!(object.uid());
        Ok(cache.learn(self.api(object).patch(&object.name_any(), &manager(), &Patch::Merge(patch)).await?))
    }

    pub async fn report<K: Namespaced + HasConditions>(
        &self,
        cache: &Cache<K>,
        object: &K,
        status: K::Status,
    ) -> anyhow::Result<()> {
        self.report_through(self.api(object), cache, object, status).await
    }

    pub async fn report_through<K: Kind + HasConditions>(
        &self,
        api: Api<K>,
        cache: &Cache<K>,
        object: &K,
        status: K::Status,
    ) -> anyhow::Result<()> {
        if object.status() == Some(&status) {
            return Ok(());
        }
        let patch = serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        match api.patch_status(&object.name_any(), &manager(), &Patch::Json::<()>(patch)).await {
            Ok(object) => drop(cache.learn(object)),
            Err(kube::Error::Api(refusal)) if refusal.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub async fn delete<K: Namespaced>(&self, object: &K) -> kube::Result<()> {
        let exactly =
            DeleteParams::background().preconditions(Preconditions { uid: object.uid(), resource_version: None });
        match self.api(object).delete(&object.name_any(), &exactly).await {
            Err(kube::Error::Api(refusal)) if refusal.is_not_found() => Ok(()),
            answer => answer.map(drop),
        }
    }
}

fn manager() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

fn post() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), dry_run: false }
}

/// A refusal by a quota, a policy or validation is for the user to see.
fn written<K: Kind>(cache: &Cache<K>, name: &str, answer: kube::Result<K>) -> anyhow::Result<Child<K>> {
    match answer {
        Ok(object) => Ok(Ok(cache.learn(object))),
        Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 413 | 422) => {
            let message = format!("Kubernetes refuses the {} {name:?}: {}", K::kind(&()), refusal.message);
            Ok(Err(Condition::failed(REFUSED, message)))
        }
        Err(error) => Err(error).with_context(|| format!("cannot write the {} {name:?}", K::kind(&()))),
    }
}

pub fn secret_text(secret: &Secret, entry: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(entry)?.0.clone()).ok().filter(|text| !text.is_empty())
}

/// Writes one of ebb's own Secrets, unless another replica has changed it since `seen`.
pub async fn system_secret(
    client: &Client,
    name: &str,
    seen: Option<&Secret>,
    entries: impl IntoIterator<Item = (&str, String)>,
) -> kube::Result<Secret> {
    let api = Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let mut secret = seen.cloned().unwrap_or_default();
    secret.metadata.name = Some(name.into());
    secret.data = Some(entries.into_iter().map(|(entry, text)| (entry.into(), ByteString(text.into()))).collect());
    match seen {
        Some(_) => api.replace(name, &post(), &secret).await,
        None => api.create(&post(), &secret).await,
    }
}
