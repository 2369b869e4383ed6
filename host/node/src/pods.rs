//! Creates pods, and tells the worker of each when it is deleted.

use std::{collections::HashMap, sync::Arc};

use anyhow::Context;
use ebb_api::pod::Pod;
use ebb_kube::{Cache, Key};
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Resource, ResourceExt,
    api::{ObjectMeta, PostParams},
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    Node,
    pod::{Template, Worker},
};

/// By a pod's uid: cancelled when it is deleted.
#[derive(Default)]
pub struct Departures(Mutex<HashMap<String, CancellationToken>>);

impl Departures {
    pub fn of(pods: &Cache<Pod>) -> Arc<Self> {
        let departures = Arc::<Self>::default();
        let own = departures.clone();
        pods.subscribe(move |old, new| {
            if let Some(pod) = new.or(old).filter(|_| is_deleted(new)) {
                own.0.lock().remove(pod.id()).inspect(|leaving| leaving.cancel());
            }
        });
        departures
    }
}

fn is_deleted(pod: Option<&Pod>) -> bool {
    pod.is_none_or(|pod| pod.metadata.deletion_timestamp.is_some())
}

impl Node {
    /// The pod goes away only if the caller runs the worker.
    pub(crate) async fn create_pod(
        self: &Arc<Self>,
        owner: &impl Resource<DynamicType = ()>,
        given: ObjectMeta,
        template: Arc<Template>,
    ) -> anyhow::Result<Worker> {
        let (key, mut owner) = (Key::of(owner), owner.controller_owner_ref(&()).context("it has no uid")?);
        owner.block_owner_deletion = Some(true);
        let metadata = ObjectMeta {
            generate_name: Some(format!("{}-", key.name)),
            owner_references: Some(vec![owner]),
            labels: given.labels,
            annotations: given.annotations,
            ..ObjectMeta::default()
        };
        let pod = core::Pod { metadata, spec: Some(template.spec.clone()), status: None };
        let pod = Api::namespaced(self.client.clone(), &key.namespace).create(&PostParams::default(), &pod).await?;
        let (uid, leaving) = (pod.uid().unwrap_or_default(), self.stopping.child_token());
        self.departures.0.lock().insert(uid.clone(), leaving.clone());
        self.pods.insert(Pod { metadata: pod.metadata.clone(), ..Pod::default() });
        // It may have been deleted before it was on the list.
        if is_deleted(self.pods.get(&Key::of(&pod)).as_deref()) {
            self.departures.0.lock().remove(&uid);
            leaving.cancel();
        }
        Ok(Worker::new(self.clone(), template, pod.metadata, leaving))
    }
}
