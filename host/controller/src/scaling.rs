//! The scaling loop: it shows a revision's policy what is happening, bounds the answer, and carries it out.

mod advisor;
mod limits;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ebb_api::{
    autoscaling::{ACTIVE, Bounds, POLICY_HEALTHY, PodAutoscaler, Reachability, SCALE_TARGET_INITIALIZED, TIMED_OUT},
    faults::Faults,
    keys,
    pod::Pod,
    status::{Reported, Verdict},
};
use ebb_cache::{Cache, Key, Kind};
use ebb_sandbox::autoscaler::{self as sandbox, Observation, Pods};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::spawn_blocking;

use self::{
    advisor::{Advice, Advisor, TICK},
    limits::Situation,
};
use crate::{
    Controller,
    hub::{News, Observed},
    policies,
    queue::{Outcome, Queue},
    write::is_child,
};

/// How many revisions are scaled at once.
const WIDTH: usize = 8;

/// A queue's length changes with every request, so it alone is written at most this often.
const QUEUE_REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// Of two ready pods, a ReplicaSet removes the one with the lower cost.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub struct Scaler {
    controller: Arc<Controller>,
    queue: Arc<Queue<Key>>,
    memories: Mutex<HashMap<Key, Memory>>,
}

/// What is kept of one revision between decisions.
#[derive(Default)]
struct Memory {
    uid: Option<String>,
    advisor: Advisor,
    /// When each starting pod was first seen.
    starting: HashMap<String, Instant>,
    startup_ms: Option<u32>,
    reported: Option<Instant>,
}

impl Scaler {
    pub fn new(controller: &Arc<Controller>) -> Self {
        let this = Self { controller: controller.clone(), queue: Arc::default(), memories: Mutex::default() };
        let cluster = &controller.cluster;
        this.on(&cluster.pods, |_, pod| Key::from_label(pod, keys::REVISION));
        this.on(&cluster.deployments, |old, new| {
            Key::from_label(new, keys::REVISION)
                .filter(|_| old.is_none_or(|old| old.metadata.generation != new.metadata.generation))
        });
        // Its status is this loop's own writing.
        this.on(&cluster.autoscalers, |old, new| {
            old.is_none_or(|old| {
                old.spec != new.spec || old.annotations() != new.annotations() || old.uid() != new.uid()
            })
            .then(|| Key::of(new))
        });
        this.on(&cluster.revisions, |old, new| old.is_none().then(|| Key::of(new)));
        let queue = this.queue.clone();
        controller.hub.subscribe(move |news| match news {
            News::Demand(key) => queue.add_first(key.clone()),
            News::Activity(key) => queue.add(key.clone()),
            News::Serving(_) => {}
        });
        this
    }

    pub async fn run(&self) {
        // Another leader may have decided since.
        self.memories.lock().clear();
        let feed = async {
            let mut config = self.controller.settings.subscribe();
            loop {
                self.controller
                    .cluster
                    .autoscalers
                    .all()
                    .iter()
                    .for_each(|autoscaler| self.queue.add(Key::of(&**autoscaler)));
                // The sender outlives this.
                let _ = config.changed().await;
            }
        };
        self.queue.run(WIDTH, feed, async |key| Box::pin(self.scale(key)).await).await;
    }

    /// A deleted object is shown as if it were new.
    fn on<K: Kind>(&self, cache: &Cache<K>, revision: fn(Option<&K>, &K) -> Option<Key>) {
        let queue = self.queue.clone();
        cache.subscribe(move |old, new| {
            let key = new.or(old).and_then(|object| revision(new.and(old), object));
            key.into_iter().for_each(|key| queue.add(key));
        });
    }

    async fn scale(&self, key: &Key) -> Outcome {
        let Controller { cluster, hub, settings, .. } = &*self.controller;
        let memory = self.memories.lock().remove(key);
        let Some((autoscaler, revision)) = cluster.autoscalers.get(key).zip(cluster.revisions.get(key)) else {
            return Ok(None);
        };
        if !is_child(&*autoscaler, &*revision) || revision.metadata.deletion_timestamp.is_some() {
            return Ok(None);
        }
        let mut memory = memory.filter(|memory| memory.uid == autoscaler.uid()).unwrap_or_default();
        memory.uid = autoscaler.uid();

        let (config, now) = (settings.get(), Timestamp::now());
        let deployment = cluster.deployments.get(&key.sibling(&autoscaler.spec.scale_target_ref.name));
        let deployment = deployment.filter(|deployment| is_child(&**deployment, &*revision));
        let replicas = deployment.as_ref().and_then(|deployment| deployment.spec.as_ref()?.replicas);
        let decided = autoscaler.status().and_then(|status| status.desired_scale);
        let (serving, starting): (Vec<_>, Vec<_>) =
            cluster.pods_of(&revision).into_iter().partition(|pod| hub.is_serving(pod));
        memory.time_starts(&serving, &starting);

        let mut bounds = Bounds::read(autoscaler.annotations(), &config.autoscaler, &Faults::default().root());
        let reachable = autoscaler.spec.reachability != Some(Reachability::Unreachable);
        bounds.min = if reachable { bounds.min } else { 0 };
        let age = autoscaler.creation_timestamp().map(|created| now.duration_since(created.0));
        let age = age.and_then(|age| Duration::try_from(age).ok()).unwrap_or_default();
        let observation = Observation {
            now_ms: now.as_millisecond().unsigned_abs(),
            settings: policies::settings(
                &config.autoscaler,
                autoscaler.annotations(),
                revision.spec.concurrency_limit(),
            ),
            pods: Pods {
                ready: serving.len() as u32,
                starting: starting.len() as u32,
                desired: decided.or(replicas).unwrap_or(0).unsigned_abs(),
                startup_ms: memory.startup_ms,
            },
            bounds: sandbox::Bounds { min: bounds.min, max: bounds.max },
            reachable,
            history: Vec::new(),
            in_flight: 0,
            queued: 0,
            metrics: Vec::new(),
            state: Vec::new(),
        };
        let (pods, class) = (observation.pods, config.autoscaler.class_of(autoscaler.annotations()).to_owned());
        let (advice, load) = self.consult(key, memory, class, observation, age).await?;

        let deadline = config.deployment.progress_deadline(revision.annotations());
        let situation = Situation {
            bounds,
            current: pods.desired,
            ready: pods.ready,
            has_requests: load.in_flight > 0 || load.queued > 0,
            was_initialized: autoscaler.verdict(SCALE_TARGET_INITIALIZED).is_true(),
            is_overdue: age >= deadline,
            is_abandoned: !reachable && revision.ready().is_some_and(|ready| ready.is_false()),
            is_load_known: hub.hears_every_proxy(),
            are_pods_confirmed: serving.iter().all(|pod| pod.is_ready()),
        };
        let (count, rule) = situation.limit(advice.pods);
        if let Some(deployment) = deployment.filter(|_| replicas != i32::try_from(count).ok()) {
            self.resize(&deployment, count, &serving, &load).await?;
        }
        let mut status = status(&autoscaler, &situation, count, rule.unwrap_or(&advice.reason), advice.failure, now);
        let queued = i32::try_from(load.queued).ok().filter(|queued| *queued > 0);
        if let Some(memory) = self.memories.lock().get_mut(key) {
            let is_due = memory.reported.is_none_or(|reported| reported.elapsed() >= QUEUE_REPORT_INTERVAL);
            if autoscaler.status() != Some(&status) || (is_due && status.queued != queued) {
                (status.queued, memory.reported) = (queued, Some(Instant::now()));
            }
        }
        let is_busy = situation.has_requests || status.queued.is_some();
        cluster.report(&cluster.autoscalers, &*autoscaler, status).await?;

        // A passing limit must be lifted even if the policy has nothing more to say.
        let recheck = (count != situation.bounded(advice.pods) || is_busy).then_some(TICK);
        let overdue = deadline.checked_sub(age).filter(|_| !situation.is_initialized());
        Ok([advice.wake, recheck, overdue].into_iter().flatten().min())
    }

    /// Adds the load to `observation` and asks the policy, off the runtime's threads.
    async fn consult(
        &self,
        key: &Key,
        mut memory: Memory,
        class: String,
        observation: Observation,
        age: Duration,
    ) -> anyhow::Result<(Advice, Observed)> {
        let (controller, revision) = (self.controller.clone(), key.clone());
        let (memory, advice, load) = spawn_blocking(move || {
            let mut load = Observed::default();
            let advice = memory.advisor.advise(&controller.policies, &class, observation, Instant::now(), |seconds| {
                load = controller.hub.observe(&revision, seconds.min(age.as_secs().try_into().unwrap_or(u32::MAX)));
                load.clone()
            });
            (memory, advice, load)
        })
        .await?;
        self.memories.lock().insert(key.clone(), memory);
        Ok((advice, load))
    }

    async fn resize(
        &self,
        deployment: &Deployment,
        count: u32,
        serving: &[Arc<Pod>],
        load: &Observed,
    ) -> anyhow::Result<()> {
        let cluster = &self.controller.cluster;
        for pod in serving.iter().filter(|_| (1..serving.len()).contains(&(count as usize))) {
            let cost = if load.busy.contains(pod.id()) { "1" } else { "0" };
            if pod.annotations().get(DELETION_COST).map_or("0", String::as_str) != cost {
                cluster
                    .patch(&cluster.pods, &**pod, json!({"metadata": {"annotations": {DELETION_COST: cost}}}))
                    .await?;
            }
        }
        cluster.patch(&cluster.deployments, deployment, json!({"spec": {"replicas": count}})).await?;
        Ok(())
    }
}

impl Memory {
    fn time_starts(&mut self, serving: &[Arc<Pod>], starting: &[Arc<Pod>]) {
        if let Some(seen) = serving.iter().find_map(|pod| self.starting.get(pod.id())) {
            self.startup_ms = seen.elapsed().as_millis().try_into().ok();
        }
        let seen =
            |pod: &Arc<Pod>| (pod.id().into(), self.starting.get(pod.id()).copied().unwrap_or_else(Instant::now));
        self.starting = starting.iter().map(seen).collect();
    }
}

fn status(
    autoscaler: &PodAutoscaler,
    situation: &Situation,
    count: u32,
    reason: &str,
    failure: Option<String>,
    now: Timestamp,
) -> <PodAutoscaler as Reported>::Status {
    let mut status = autoscaler.next_status();
    let desired = i32::try_from(count).ok();
    if status.desired_scale != desired {
        (status.desired_scale, status.reason) = (desired, Some(reason.into()));
    }
    status.actual_scale = situation.ready.try_into().ok();

    let is_initialized = situation.is_initialized();
    let waiting = || Verdict::waiting("Queued", "Requests wait until a pod is ready.");
    let active = match count {
        1.. if situation.ready > 0 => Verdict::good(),
        _ if !is_initialized && situation.is_overdue => {
            Verdict::failed(TIMED_OUT, "No pod became ready within the progress deadline.")
        }
        1.. => waiting(),
        0 => Verdict::failed("NoTraffic", "There are no requests, and so no pods."),
    };
    let initialized = if is_initialized { Verdict::good() } else { waiting() };
    status.common.conclude(
        autoscaler.metadata.generation,
        [(ACTIVE, active), (SCALE_TARGET_INITIALIZED, initialized)],
        now,
    );
    status.common.inform(POLICY_HEALTHY, failure.map(|failure| Verdict::failed("PolicyFailed", failure)), now);
    status
}
