//! Gives each Deployment its pods. There are no ReplicaSets.

mod plan;

use std::{collections::HashMap, sync::Arc};

use anyhow::Context as _;
use ebb_api::{names, pod::Pod};
use ebb_kube::{Cache, Key, queue::Queue};
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::json;

use self::plan::{Plan, TEMPLATE_HASH, plan};
use crate::node::{
    context::Context,
    pod::{self, Template},
    pods::{Pods, owner_keys},
};

pub struct DeploymentController {
    context: Arc<Context>,
    deployments: Arc<Cache<Deployment>>,
    pods: Arc<Pods>,
    /// The current template of each Deployment. It is kept because it holds the compiled component.
    templates: Mutex<HashMap<Key, Arc<Template>>>,
}

impl DeploymentController {
    pub fn new(context: Arc<Context>, deployments: Arc<Cache<Deployment>>, pods: Arc<Pods>) -> Self {
        Self { context, deployments, pods, templates: Mutex::default() }
    }

    pub async fn run(self) {
        let queue = Arc::<Queue<Key>>::default();
        let feed = async {
            let (for_deployments, for_pods) = (queue.clone(), queue.clone());
            self.deployments.subscribe(move |old, new| {
                new.or(old).map(Key::of).into_iter().for_each(|key| for_deployments.add(key))
            });
            self.pods.cache.subscribe(move |old, new| {
                new.or(old).into_iter().flat_map(owner_keys).for_each(|key| for_pods.add(key))
            });
            self.deployments.all().iter().for_each(|deployment| queue.add(Key::of(&**deployment)));
        };
        let this = &self;
        let work = |key: Key| async move {
            // These writes go to memory, and fail only when something has just been deleted. That queues the key again.
            if let Err(error) = this.reconcile(&key).await {
                tracing::debug!("cannot run the Deployment {key}: {error:#}");
            }
            Ok(None)
        };
        queue.run(1, feed, work).await;
    }

    fn template(&self, key: &Key, spec: &DeploymentSpec) -> anyhow::Result<Arc<Template>> {
        let hash = names::hash(serde_json::to_vec(&spec.template)?)[..10].to_owned();
        let mut templates = self.templates.lock();
        if let Some(template) = templates.get(key).filter(|template| template.hash == hash) {
            return Ok(template.clone());
        }
        let template = Arc::new(Template::of_deployment(hash, spec.template.spec.as_ref().context("it has no pod")?)?);
        templates.insert(key.clone(), template.clone());
        Ok(template)
    }

    async fn reconcile(&self, key: &Key) -> anyhow::Result<()> {
        let Some(deployment) = self.deployments.get_live(key) else {
            self.templates.lock().remove(key);
            return Ok(());
        };
        let spec = deployment.spec.as_ref().context("it has no spec")?;
        let template = self.template(key, spec)?;
        let (deletions, status) = match plan(&deployment, &template.hash, self.pods.cache.by_index(key)) {
            // One pod at a time, so that other Deployments do not wait for a large one. The new pod queues the key
            // again.
            Plan::CreatePod => {
                let mut metadata = spec.template.metadata.clone().unwrap_or_default();
                metadata.labels.get_or_insert_default().insert(TEMPLATE_HASH.into(), template.hash.clone());
                let pod = self.pods.create(&*deployment, metadata, template).await?;
                match pod.template.is_runner {
                    true => self.context.pod_tasks.spawn(pod::run_shared_runner(pod)),
                    false => self.context.pod_tasks.spawn(pod::run_with_restarts(pod)),
                };
                return Ok(());
            }
            Plan::Update { deletions, status } => (deletions, status),
        };
        let api = Api::<Pod>::namespaced(self.context.client.clone(), &key.namespace);
        for name in deletions {
            api.delete(&name, &DeleteParams::default()).await?.map_left(|pod| self.pods.cache.insert(pod));
        }
        if json!(deployment.status) != status {
            let api = Api::<Deployment>::namespaced(self.context.client.clone(), &key.namespace);
            let patch = Patch::Merge(json!({"status": status}));
            self.deployments.insert(api.patch_status(&key.name, &PatchParams::default(), &patch).await?);
        }
        Ok(())
    }
}
