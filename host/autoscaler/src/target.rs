//! What runs a Revision's instances: the Pods of a Deployment, or the namespace's shared runners. Apart from resizing a Pod
//! in standby, the plan does not know of Pods.

use std::{collections::HashSet, sync::Arc};

use ebb_api::{
    keys::{ORIGINAL_REQUESTS, POD_DELETION_COST},
    names,
    pod::{Pod, replica_failure},
    serving::Revision,
};
use ebb_kube::{Cluster, Key, owners::is_child};
use ebb_link::{Instance, InstanceState};
use ebb_link_server::LinkServer;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::json;

/// A Revision's capacity at one moment. Instances that are being deleted do not count.
#[derive(Clone, Default)]
pub struct ScaleTarget {
    deployment: Option<Arc<Deployment>>,
    ready: Vec<Arc<Pod>>,
    starting: Vec<Arc<Pod>>,
    /// If present, there is no Deployment and no Pod.
    shared: Option<SharedInstances>,
}

/// The instances of a shared Revision exist only as a count, which the proxies read from the status.
#[derive(Clone, Copy)]
struct SharedInstances {
    count: u32,
    /// Whether a runner has the component, so that any number of instances is ready at once.
    is_served: bool,
}

/// The writes that bring a [`ScaleTarget`] to another count.
#[derive(Debug, PartialEq)]
pub struct Resize {
    pub count: u32,
    /// The instances whose deletion cost changes, by id, each with its new cost.
    pub deletion_costs: Vec<(String, i32)>,
}

impl ScaleTarget {
    /// The name of a Revision's target, for the PodAutoscaler's `scaleTargetRef`.
    pub fn name(revision: &Revision) -> String {
        names::child(&revision.name_any(), "-deployment")
    }

    /// Reads the caches, and what the pods' helpers have announced.
    pub fn find(cluster: &Cluster, links: &LinkServer, revision: &Revision) -> Self {
        if revision.is_shared() {
            let count = cluster.autoscalers.get(&Key::of(revision)).and_then(|it| it.status.as_ref()?.desired_scale);
            return Self::shared(count.map_or(0, i32::unsigned_abs), links.runners.is_served(revision));
        }
        let deployment = cluster.deployments.get(&Key::of(revision).sibling(Self::name(revision)));
        let deployment = deployment.filter(|deployment| is_child(&**deployment, revision));
        Self::new(deployment, cluster.pods_of(revision), |pod| links.is_serving(pod))
    }

    pub fn new(deployment: Option<Arc<Deployment>>, pods: Vec<Arc<Pod>>, is_serving: impl Fn(&Pod) -> bool) -> Self {
        let (ready, starting) = pods.into_iter().partition(|pod| is_serving(pod));
        Self { deployment, ready, starting, shared: None }
    }

    pub(crate) fn shared(count: u32, is_served: bool) -> Self {
        Self { shared: Some(SharedInstances { count, is_served }), ..Self::default() }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Whether the instances of any count are ready as soon as it is decided.
    pub fn is_ready_at_once(&self) -> bool {
        self.shared.is_some_and(|shared| shared.is_served)
    }

    fn shared_count(&self, is_served: bool) -> u32 {
        self.shared.filter(|shared| shared.is_served == is_served).map_or(0, |shared| shared.count)
    }

    /// Whether there is a Deployment. It is created only when the first instance is wanted.
    pub fn exists(&self) -> bool {
        self.deployment.is_some()
    }

    /// The count that the target is set to, or `None` if the target does not exist.
    pub fn desired(&self) -> Option<u32> {
        let replicas = || Some(self.deployment.as_ref()?.spec.as_ref()?.replicas?.unsigned_abs());
        self.shared.map(|shared| shared.count).or_else(replicas)
    }

    /// Those that are Pods. Each is `Ready` or `Unready`.
    pub fn instances(&self) -> impl Iterator<Item = Instance> {
        let ready = self.ready.iter().map(|pod| (pod, InstanceState::Ready));
        let starting = self.starting.iter().map(|pod| (pod, InstanceState::Unready));
        ready.chain(starting).map(|(pod, state)| Instance { id: pod.id().into(), address: pod.status.ip, state })
    }

    /// How many instances may be sent requests.
    pub fn ready(&self) -> u32 {
        self.ready.len() as u32 + self.shared_count(true)
    }

    /// How many instances exist and are not ready.
    pub fn starting(&self) -> u32 {
        self.starting.len() as u32 + self.shared_count(false)
    }

    pub fn is_empty(&self) -> bool {
        self.ready() == 0 && self.starting() == 0
    }

    fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.ready.iter().chain(&self.starting).map(|pod| &**pod)
    }

    pub(crate) fn ready_pods(&self) -> &[Arc<Pod>] {
        &self.ready
    }

    /// The ready pod, if there is no other pod.
    pub(crate) fn sole_ready_pod(&self) -> Option<&Pod> {
        self.ready.first().filter(|_| self.ready() + self.starting() == 1).map(|pod| &**pod)
    }

    /// The pod whose requests a standby has lowered, now or earlier.
    pub(crate) fn resized_pod(&self) -> Option<&Pod> {
        self.pods().find(|pod| pod.annotations().contains_key(ORIGINAL_REQUESTS))
    }

    pub(crate) fn oldest_pod(&self) -> Option<&Pod> {
        self.pods().min_by_key(|pod| pod.creation_timestamp())
    }

    /// Whether both the helper and the kubelet say that this instance is ready.
    pub(crate) fn is_fully_ready(&self, id: &str) -> bool {
        self.ready.iter().any(|pod| pod.id() == id && pod.is_ready())
    }

    /// How many other instances are fully ready.
    pub(crate) fn ready_besides(&self, ids: &[String]) -> u32 {
        self.ready.iter().filter(|pod| ids.iter().all(|id| id != pod.id()) && pod.is_ready()).count() as u32
    }

    /// Whether any instance has got as far as running its containers.
    pub fn has_running_instance(&self) -> bool {
        self.ready() > 0 || self.starting.iter().any(|pod| pod.status.phase != "Pending")
    }

    /// Whether a quota or an admission policy refuses further instances.
    pub fn is_refused(&self) -> bool {
        self.deployment.as_deref().and_then(replica_failure).is_some()
    }

    /// Whether an instance that is wanted is refused, or fits on no node.
    pub fn lacks_room(&self) -> bool {
        self.is_refused() || self.starting.iter().any(|pod| pod.why_unschedulable().is_some())
    }

    /// Whether a scale-down would spare the busy instances. A helper announces readiness before the kubelet does, and
    /// until the kubelet has, a ReplicaSet removes that pod first, whatever its deletion cost.
    pub fn can_spare_busy_instances(&self) -> bool {
        self.ready.iter().all(|pod| pod.is_ready())
    }

    /// `None` if the target has this count already, or does not exist. `busy` holds the ids of the instances that have
    /// a request, which are removed last. Those in `replaced` are removed first.
    pub fn plan_resize(&self, count: u32, busy: &HashSet<String>, replaced: &[String]) -> Option<Resize> {
        let removes_some_ready = (1..self.ready()).contains(&count);
        let removes_some = self.desired() > Some(count);
        let new_cost = |pod: &Pod| {
            let cost = match replaced.iter().any(|id| id == pod.id()) {
                true => removes_some.then_some(-1)?,
                false if !removes_some_ready || self.starting.iter().any(|other| other.id() == pod.id()) => {
                    return None;
                }
                false => i32::from(busy.contains(pod.id())),
            };
            let stored = pod.annotations().get(POD_DELETION_COST).map_or(Some(0), |stored| stored.parse().ok());
            (stored != Some(cost)).then(|| (pod.id().into(), cost))
        };
        (self.exists() && self.desired() != Some(count))
            .then(|| Resize { count, deletion_costs: self.pods().filter_map(new_cost).collect() })
    }

    pub async fn resize(&self, cluster: &Cluster, resize: &Resize) -> kube::Result<()> {
        let Some(deployment) = &self.deployment else { return Ok(()) };
        for (id, cost) in &resize.deletion_costs {
            if let Some(pod) = self.pods().find(|pod| pod.id() == id) {
                let patch = json!({"metadata": {"annotations": {POD_DELETION_COST: cost.to_string()}}});
                cluster.pods.patch(pod, patch).await?;
            }
        }
        cluster.deployments.patch(deployment, json!({"spec": {"replicas": resize.count}})).await?;
        Ok(())
    }
}
