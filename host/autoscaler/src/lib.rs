//! The scaling loop: it shows a revision's policy what is happening, bounds the answer, and carries it out.

mod consultation;
mod context;
mod horizontal;
mod lanes;
mod memory;
mod metrics;
mod pass;
mod retries;
mod shadow;
mod snapshot;
mod status;
mod storage;
mod target;
mod ticks;
mod unrouted;
mod warmups;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use ebb_api::{keys, status::HasConditions};
use ebb_kube::{Cache, Key, Kind, events::Events, queue::Queue};
use ebb_link_server::LinkEvent;
use ebb_sandbox::World;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::timeout;

use self::{lanes::Lanes, memory::Memory, metrics::Metrics, ticks::Ticks};
pub use self::{
    snapshot::Snapshot,
    target::{Resize, ScaleTarget},
    unrouted::is_past_grace,
    warmups::Warmups,
};
pub use crate::context::Context;

/// How many revisions are scaled at once.
const WIDTH: usize = 16;

/// How long a new leader waits for its policies to load before it lets `kpa` stand in.
const LOADING: Duration = Duration::from_secs(2);

pub struct Autoscaler {
    context: Arc<Context>,
    queue: Arc<Queue<Key>>,
    memories: Mutex<HashMap<Key, Arc<tokio::sync::Mutex<Memory>>>>,
    /// The revisions whose policy's state is newer than the stored one.
    unsaved: Arc<Mutex<BTreeSet<Key>>>,
    ticks: Arc<Ticks>,
    lanes: Arc<Lanes>,
    /// The revisions whose shadow is to be asked, which follows each live decision.
    shadows: Arc<Queue<Key>>,
    shadow_lanes: Arc<Lanes>,
    metrics: Arc<Metrics>,
    events: Events,
}

impl Autoscaler {
    pub fn new(context: &Arc<Context>) -> Self {
        let (cluster, queue) = (&context.cluster, context.warmups.queue.clone());
        let (shadows, unsaved) = (Arc::<Queue<Key>>::default(), Arc::default());
        let this = Self {
            context: context.clone(),
            memories: Mutex::default(),
            ticks: Ticks::new(queue.clone(), Arc::clone(&unsaved)),
            unsaved,
            lanes: Lanes::new(queue.clone()),
            metrics: Metrics::new(cluster.client.clone(), queue.clone()),
            events: Events::default(),
            shadow_lanes: Lanes::new(shadows.clone()),
            shadows,
            queue,
        };
        this.on(&cluster.pods, |_, pod| Key::from_label(pod, keys::REVISION));
        this.on(&cluster.hpas, |_, horizontal| Key::from_label(horizontal, keys::REVISION));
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
        this.on(&cluster.revisions, |old, new| {
            old.is_none_or(|old| old.has_failed() != new.has_failed()).then(|| Key::of(new))
        });
        let (queue, known) = (this.queue.clone(), cluster.clone());
        cluster.services.subscribe(move |old, new| {
            if let Some(new) = new.filter(|new| old.is_none_or(|old| old.annotations() != new.annotations())) {
                known.revisions.related(&Key::of(new)).iter().for_each(|revision| queue.add(Key::of(&**revision)));
            }
        });
        let queue = this.queue.clone();
        context.links.subscribe(move |news| match news {
            LinkEvent::Demand(key) => queue.add_urgent(key.clone()),
            LinkEvent::Activity(key) => queue.add(key.clone()),
            LinkEvent::Serving(_) => {}
        });
        this
    }

    /// Forgets the last term, since another leader may have decided since. Call it before the term's loops start.
    pub fn reset(&self) {
        self.memories.lock().clear();
        self.ticks.clear();
        self.context.warmups.clear();
    }

    /// For as long as this replica leads.
    pub async fn run(&self) {
        let Context { cluster, plugins, reconciles, .. } = &*self.context;
        let _ = timeout(LOADING, plugins.settled(World::Autoscaler)).await;
        let feed = async {
            let (mut config, mut policies) = (cluster.config.subscribe(), plugins.policy_swaps());
            loop {
                for key in cluster.autoscalers.all().iter().map(|autoscaler| Key::of(&**autoscaler)) {
                    // Its demand may have come while nobody led.
                    let is_awaited = self.context.links.observe(&key, 0).queued > 0;
                    if is_awaited { self.queue.add_urgent(key) } else { self.queue.add_background(key) }
                }
                // The senders outlive this.
                tokio::select! {
                    _ = config.changed() => {}
                    _ = policies.changed() => {}
                }
            }
        };
        let failures = &ebb_kube::failures::Failures::default();
        let scale = self.queue.run(WIDTH, feed, |key| async move {
            let key = &key;
            let attempt = reconciles.begin("PodAutoscaler");
            let outcome = Box::pin(self.scale(key)).await;
            if let Some(condition) = failures.record(key, &outcome) {
                Box::pin(cluster.autoscalers.report_failure(key, condition)).await;
            }
            attempt.end(outcome)
        });
        let shadows = self.shadows.run(WIDTH, async {}, |key| async move { Box::pin(self.shadow(&key)).await });
        tokio::join!(
            self.events.send(&cluster.client, || false),
            shadows,
            scale,
            self.keep_ticking(),
            self.keep_saving()
        );
    }

    /// A deleted object is shown as if it were new.
    fn on<K: Kind>(&self, cache: &Cache<K>, revision: fn(Option<&K>, &K) -> Option<Key>) {
        let queue = self.queue.clone();
        cache.subscribe(move |old, new| {
            let key = new.or(old).and_then(|object| revision(new.and(old), object));
            key.into_iter().for_each(|key| queue.add(key));
        });
    }
}
