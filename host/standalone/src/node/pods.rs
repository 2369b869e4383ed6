//! Creates the pods of Deployments and Jobs, and notices when one is deleted.

use std::{collections::HashMap, sync::Arc};

use anyhow::Context as _;
use ebb_api::pod::Pod;
use ebb_kube::{Cache, Key};
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Resource, ResourceExt,
    api::{ObjectMeta, PostParams},
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::node::{
    context::Context,
    pod::{LocalPod, Template},
};

pub struct Pods {
    context: Arc<Context>,
    /// Indexed by owner.
    pub cache: Arc<Cache<Pod>>,
    /// By a pod's uid, the token to cancel when the pod is deleted.
    terminating: Arc<Mutex<HashMap<String, CancellationToken>>>,
}

pub fn owner_keys(pod: &Pod) -> Vec<Key> {
    pod.owner_references().iter().map(|owner| Key::of(pod).sibling(&owner.name)).collect()
}

fn is_deleted(pod: Option<&Pod>) -> bool {
    pod.is_none_or(|pod| pod.metadata.deletion_timestamp.is_some())
}

impl Pods {
    pub fn new(context: Arc<Context>) -> Self {
        let pods = Self { context, cache: Arc::new(Cache::indexed(owner_keys)), terminating: Arc::default() };
        let terminating = pods.terminating.clone();
        pods.cache.subscribe(move |old, new| {
            if let Some(pod) = new.or(old).filter(|_| is_deleted(new)) {
                terminating.lock().remove(pod.id()).inspect(|token| token.cancel());
            }
        });
        pods
    }

    /// The caller must run the pod, or its deletion never finishes.
    pub async fn create(
        &self,
        owner: &impl Resource<DynamicType = ()>,
        template_metadata: ObjectMeta,
        template: Arc<Template>,
    ) -> anyhow::Result<LocalPod> {
        let (key, mut owner) = (Key::of(owner), owner.controller_owner_ref(&()).context("it has no uid")?);
        owner.block_owner_deletion = Some(true);
        let metadata = ObjectMeta {
            generate_name: Some(format!("{}-", key.name)),
            owner_references: Some(vec![owner]),
            labels: template_metadata.labels,
            annotations: template_metadata.annotations,
            ..ObjectMeta::default()
        };
        let pod = core::Pod { metadata, spec: Some(template.spec.clone()), status: None };
        let pod =
            Api::namespaced(self.context.client.clone(), &key.namespace).create(&PostParams::default(), &pod).await?;
        let (uid, terminating) = (pod.uid().unwrap_or_default(), self.context.stopping.child_token());
        self.terminating.lock().insert(uid.clone(), terminating.clone());
        self.cache.insert(Pod { metadata: pod.metadata.clone(), ..Pod::default() });
        // The watch may have brought the deletion before the token was in the map.
        if is_deleted(self.cache.get(&Key::of(&pod)).as_deref()) {
            self.terminating.lock().remove(&uid);
            terminating.cancel();
        }
        Ok(LocalPod::new(self.context.clone(), template, pod.metadata, terminating))
    }
}
