//! Gives each Deployment its pods, and each pod a worker.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::Context;
use ebb_api::{names, pod::Pod};
use ebb_kube::Key;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use crate::{Node, pod::Template};

const TEMPLATE_HASH: &str = "pod-template-hash";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

#[derive(Default)]
struct Board {
    /// The Deployments to look at.
    due: Mutex<BTreeSet<Key>>,
    woken: Notify,
}

impl Board {
    fn add(&self, deployment: Key) {
        self.due.lock().insert(deployment);
        self.woken.notify_one();
    }
}

/// Must be polled before the watches, to see their first objects.
pub async fn keep(node: &Arc<Node>) {
    let board = Arc::<Board>::default();
    let (for_deployments, for_pods) = (board.clone(), board.clone());
    node.deployments
        .subscribe(move |old, new| new.or(old).into_iter().for_each(|one| for_deployments.add(Key::of(one))));
    node.pods.subscribe(move |old, new| {
        let Some(pod) = new.or(old) else { return };
        pod.owner_references().iter().for_each(|owner| for_pods.add(Key::of(pod).sibling(&owner.name)));
    });

    let mut templates = HashMap::new();
    loop {
        let Some(key) = board.due.lock().pop_first() else {
            board.woken.notified().await;
            continue;
        };
        let Some(deployment) = node.deployments.get(&key).filter(|found| found.metadata.deletion_timestamp.is_none())
        else {
            templates.remove(&key);
            continue;
        };
        // Writes to memory fail only when something has just been deleted, and that brings another turn.
        if let Err(error) = reconcile(node, &deployment, templates.entry(key).or_default()).await {
            tracing::debug!("cannot run the Deployment {}: {error:#}", Key::of(&*deployment));
        }
    }
}

async fn reconcile(node: &Arc<Node>, deployment: &Deployment, known: &mut Option<Arc<Template>>) -> anyhow::Result<()> {
    let (key, spec) = (Key::of(deployment), deployment.spec.as_ref().context("it has no spec")?);
    let hash = names::hash(serde_json::to_vec(&spec.template)?)[..10].to_owned();
    let template = match known.take().filter(|template| template.hash == hash) {
        Some(template) => known.insert(template),
        None => known.insert(Arc::new(Template::read(hash, spec.template.spec.as_ref().context("it has no pod")?)?)),
    };
    let wanted = usize::try_from(spec.replicas.unwrap_or(1)).unwrap_or(0);

    let mut pods = node.pods.related(&key);
    pods.retain(|pod| {
        !pod.is_leaving()
            && pod.owner_references().iter().any(|owner| Some(&owner.uid) == deployment.meta().uid.as_ref())
    });
    // Those to keep come first.
    pods.sort_by_key(|pod| {
        let cost: i64 = pod.annotations().get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        (!pod.is_ready(), std::cmp::Reverse(cost), pod.creation_timestamp())
    });
    let (current, outdated): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| pod.labels().get(TEMPLATE_HASH) == Some(&template.hash));
    let ready = |pods: &[&Arc<Pod>]| pods.iter().filter(|pod| pod.is_ready()).count();
    if current.len() < wanted {
        // One at a time, so that other Deployments get their turns. The new pod brings the next.
        return create(node, deployment, template).await;
    }
    let still_needed = wanted.saturating_sub(ready(&current)).min(ready(&outdated));
    let api = Api::<Pod>::namespaced(node.client.clone(), &key.namespace);
    for pod in current.iter().skip(wanted).chain(outdated.iter().skip(still_needed)) {
        api.delete(&pod.name_any(), &DeleteParams::default()).await?.map_left(|pod| node.pods.insert(pod));
    }

    let ready = ready(&current) + ready(&outdated);
    let status = json!({
        "observedGeneration": deployment.metadata.generation,
        "replicas": pods.len(),
        "updatedReplicas": current.len(),
        "readyReplicas": ready,
        "availableReplicas": ready,
    });
    if json!(deployment.status) != status {
        let api = Api::<Deployment>::namespaced(node.client.clone(), &key.namespace);
        let patch = Patch::Merge(json!({"status": status}));
        node.deployments.insert(api.patch_status(&key.name, &PatchParams::default(), &patch).await?);
    }
    Ok(())
}

async fn create(node: &Arc<Node>, deployment: &Deployment, template: &Arc<Template>) -> anyhow::Result<()> {
    let mut metadata = deployment.spec.as_ref().and_then(|spec| spec.template.metadata.clone()).unwrap_or_default();
    metadata.labels.get_or_insert_default().insert(TEMPLATE_HASH.into(), template.hash.clone());
    node.workers.spawn(node.create_pod(deployment, metadata, template.clone()).await?.run());
    Ok(())
}
