//! One revision as the caches show it at the start of a decision.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    Entries,
    autoscaling::{Bounds, Choice, PodAutoscaler, Reachability, SCALE_TARGET_INITIALIZED, policy_name},
    config::Config,
    faults::Faults,
    keys,
    pod::{Pod, replica_failure},
    serving::{Revision, RoutingState},
    status::{HasConditions, READY},
};
use ebb_kube::{Cluster, Key, owners::is_child};
use ebb_link_server::{LinkServer, ObservedLoad};
use ebb_plugins::policies::PolicyPlugin;
use ebb_policy::Situation;
use ebb_sandbox::autoscaler::{
    Observation, Pods, {self as sandbox},
};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

use super::unrouted;
use crate::{context::Context, target::ScaleTarget};

pub struct Snapshot {
    pub key: Key,
    pub now: Timestamp,
    pub config: Arc<Config>,
    pub autoscaler: Arc<PodAutoscaler>,
    pub revision: Arc<Revision>,
    pub target: ScaleTarget,
    pub deployment: Option<Arc<Deployment>>,
    pub serving: Vec<Arc<Pod>>,
    pub starting: Vec<Arc<Pod>>,
    pub choice: Choice,
    pub bounds: Bounds,
    pub age: Duration,
}

impl Snapshot {
    /// [`Self::at`] the present time.
    pub fn find(context: &Context, key: &Key) -> Option<Self> {
        Self::at(&context.cluster, &context.links, key, Timestamp::now())
    }

    /// `None` if the Revision is being deleted, or has no PodAutoscaler yet.
    pub fn at(cluster: &Cluster, links: &LinkServer, key: &Key, now: Timestamp) -> Option<Self> {
        let (autoscaler, revision) = (cluster.autoscalers.get(key)?, cluster.revisions.get(key)?);
        if !is_child(&*autoscaler, &*revision) || revision.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let (config, none) = (cluster.config(), Entries::new());
        let service = Key::from_label(&*revision, keys::SERVICE).and_then(|key| cluster.services.get(&key));
        let overrides = service.as_ref().map_or(&none, |service| service.annotations());
        let choice = Choice::of(&config.autoscaler, autoscaler.annotations(), overrides);
        let mut bounds = Bounds::read(&choice.live, &config.autoscaler, &Faults::default().root());
        if autoscaler.spec.reachability == Some(Reachability::Unreachable) {
            unrouted::lift_min_scale(&mut bounds);
        }
        let deployment = cluster.deployments.get(&key.sibling(&autoscaler.spec.scale_target_ref.name));
        let deployment = deployment.filter(|deployment| is_child(&**deployment, &*revision));
        let (serving, starting) = cluster.pods_of(&revision).into_iter().partition(|pod| links.is_serving(pod));
        let age = autoscaler.creation_timestamp().and_then(|created| now.duration_since(created.0).try_into().ok());
        let (key, age) = (key.clone(), age.unwrap_or_default());
        let target = ScaleTarget::find(cluster, links, &revision);
        Some(Self {
            key,
            now,
            config,
            autoscaler,
            revision,
            target,
            deployment,
            serving,
            starting,
            choice,
            bounds,
            age,
        })
    }

    /// The policy that `choice.live` or `choice.shadow` names.
    pub fn policy<'a>(&'a self, annotations: &'a Entries) -> &'a str {
        policy_name(self.config.autoscaler.class_of(annotations))
    }

    pub fn replicas(&self) -> Option<u32> {
        Some(self.deployment.as_ref()?.spec.as_ref()?.replicas?.unsigned_abs())
    }

    pub fn is_recorded(&self) -> bool {
        self.choice.record_until.is_some_and(|until| self.now < until)
    }

    pub fn deadline(&self) -> Duration {
        self.config.deployment.progress_deadline(self.revision.annotations())
    }

    /// How much of its progress deadline the revision has used. That begins anew when a Route comes to use it.
    pub fn waited(&self) -> Duration {
        let is_routed = self.revision.routing_state() == RoutingState::Active;
        let routed = unrouted::since_routing_changed(&self.revision, self.now).filter(|_| is_routed);
        routed.map_or(self.age, |routed| routed.min(self.age))
    }

    pub fn is_overdue(&self) -> bool {
        self.is_reachable() && self.waited() >= self.deadline()
    }

    /// Whether it is the newest of its Configuration, and no Route uses it yet.
    pub fn is_pending(&self) -> bool {
        self.autoscaler.spec.reachability.is_none()
    }

    /// Without the readings and the state.
    pub fn observation(
        &self,
        offer: Option<&PolicyPlugin>,
        annotations: &Entries,
        startup_ms: Option<u32>,
    ) -> Observation {
        let (config, limit) = (&self.config.autoscaler, self.revision.spec.concurrency_limit());
        let unoffered = || ebb_policy::settings(config, &Entries::new(), annotations, limit);
        let (ready, starting) = (self.serving.len() as u32, self.starting.len() as u32);
        Observation {
            now_ms: self.now.as_millisecond().unsigned_abs(),
            settings: offer.map_or_else(unoffered, |offer| offer.settings(config, annotations, limit)),
            pods: Pods { ready, starting, desired: self.desired(), startup_ms },
            bounds: sandbox::Bounds { min: self.bounds.min, max: self.bounds.max },
            reachable: self.is_reachable(),
            history: Vec::new(),
            in_flight: 0,
            queued: 0,
            metrics: Vec::new(),
            state: Vec::new(),
        }
    }

    pub fn situation(&self, load: &ObservedLoad, is_load_known: bool) -> Situation {
        Situation {
            bounds: self.bounds.clone(),
            current: self.desired(),
            ready: self.serving.len() as u32,
            has_requests: load.in_flight > 0 || load.queued > 0,
            was_initialized: self.autoscaler.condition(SCALE_TARGET_INITIALIZED).is_true(),
            is_overdue: self.is_overdue(),
            is_abandoned: false,
            passing_floor: None,
            is_resting: false,
            is_load_known,
            are_pods_confirmed: self.serving.iter().all(|pod| pod.is_ready()),
        }
    }

    /// Whether Kubernetes has no place for a pod that is wanted.
    pub fn lacks_room(&self) -> bool {
        self.starting.iter().any(|pod| pod.why_unschedulable().is_some())
            || self.deployment.as_deref().and_then(replica_failure).is_some()
    }

    /// Whether it has pods, and has failed because Kubernetes refuses the rest.
    pub fn has_filled_quota(&self) -> bool {
        self.revision.has_failed()
            && !(self.serving.is_empty() && self.starting.is_empty())
            && self.deployment.as_deref().and_then(replica_failure).is_some()
    }

    /// Whether a pod is wanted, and none has come as far as to run.
    pub fn is_blocked(&self) -> bool {
        self.desired() > 0 && self.serving.is_empty() && self.starting.iter().all(|pod| pod.status.phase == "Pending")
    }

    /// Whether it would take traffic if only a pod became ready.
    pub fn is_failing(&self, situation: &Situation) -> bool {
        self.is_reachable() && self.serving.is_empty() && (!situation.is_initialized() || self.revision.has_failed())
    }

    /// What is left of the progress deadline that a revision which was Ready gets when it fails, and again with each
    /// request or new Route.
    pub fn time_to_recover(&self, requested: Option<Timestamp>) -> Option<Duration> {
        let failed = self.revision.status()?.common.find(READY).filter(|ready| ready.condition.is_false())?;
        let failed = failed.last_transition_time.as_ref().map(|time| time.0);
        let start = [failed, self.revision.routing_changed(), requested].into_iter().max()??;
        self.deadline().checked_sub(self.now.duration_since(start).try_into().unwrap_or_default())
    }

    fn desired(&self) -> u32 {
        let decided = self.autoscaler.status().and_then(|status| status.desired_scale);
        decided.map(i32::unsigned_abs).or(self.replicas()).unwrap_or(0)
    }

    pub fn is_reachable(&self) -> bool {
        self.autoscaler.spec.reachability != Some(Reachability::Unreachable)
    }
}
