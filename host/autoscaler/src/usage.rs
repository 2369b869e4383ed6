//! Measures the processor and memory use of the revisions whose policies read it, and of no others.

mod app;
mod series;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use ebb_api::{pod::Pod, status::Condition};
use ebb_kube::{
    Key,
    queue::Queue,
    usage::{ContainerUsage, Cpu, Measurement},
};
use ebb_sandbox::revision::{PodUsage, Usage};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use self::series::Series;
use crate::{
    clock::{Clock, elapsed},
    context::Context,
    queries::METRIC_UNAVAILABLE,
    snapshot::Snapshot,
};

const INTERVAL: Duration = Duration::from_secs(5);

/// The measuring goes on for this long after a policy's last read.
const READ_LIFE: Duration = Duration::from_secs(300);

/// In place of a policy's name, which is never empty.
const RECORDING: &str = "";

/// Which of a revision's policies reads.
#[derive(Clone, Copy)]
pub enum Reader {
    Live,
    Shadow,
}

pub struct Usages {
    context: Arc<Context>,
    queue: Arc<Queue<Key>>,
    clock: Clock,
    revisions: Mutex<HashMap<Key, Measured>>,
    first_added: Notify,
}

#[derive(Default)]
struct Measured {
    /// The time of each policy's last read.
    readers: HashMap<String, Timestamp>,
    /// By the pod's name. A shared revision has one, by its own name, for all its instances.
    series: BTreeMap<String, Series>,
    /// As of the last round.
    failure: Option<String>,
}

impl Usages {
    pub fn new(context: Arc<Context>, queue: Arc<Queue<Key>>, clock: Clock) -> Arc<Self> {
        Arc::new(Self { context, queue, clock, revisions: Mutex::default(), first_added: Notify::new() })
    }

    /// The latest figures. A read starts or prolongs the measuring, and waits for none.
    pub fn read(&self, revision: &Key, reader: Reader) -> Usage {
        let Some(snapshot) = self.snapshot(revision) else {
            return Usage { pods: Vec::new(), cpu_request_cores: None, memory_request_bytes: None };
        };
        let mut revisions = self.revisions.lock();
        if revisions.is_empty() {
            self.first_added.notify_one();
        }
        let measured = revisions.entry(revision.clone()).or_default();
        let policy = match reader {
            Reader::Live => Some(snapshot.live_policy()),
            Reader::Shadow => snapshot.shadow_policy(),
        };
        // A recording reads in every call, so a read then does not show that the policy needs the figures.
        let policy = policy.filter(|policy| !snapshot.is_recorded() || measured.readers.contains_key(*policy));
        measured.readers.insert(policy.unwrap_or(RECORDING).into(), snapshot.now);
        let figure = |name: &str| measured.series.get(name)?.current(name, snapshot.now);
        let pods = match snapshot.target.is_shared() {
            true => figure(&revision.name).map(|total| divide(&total, snapshot.awake())).unwrap_or_default(),
            false => awake_pods(&snapshot).iter().filter_map(|pod| figure(&pod.name_any())).collect(),
        };
        let spec = &snapshot.revision.spec.pod;
        Usage { pods, cpu_request_cores: app::cpu_request(spec), memory_request_bytes: app::memory_request(spec) }
    }

    /// Why the live policy misses a figure, if it reads them.
    pub fn failure(&self, snapshot: &Snapshot) -> Option<Condition> {
        let revisions = self.revisions.lock();
        let measured = revisions.get(&snapshot.key).filter(|it| it.readers.contains_key(snapshot.live_policy()))?;
        let failure = measured.failure.as_ref()?;
        Some(Condition::failed(METRIC_UNAVAILABLE, format!("The policy decides without {failure}")))
    }

    pub fn clear(&self) {
        self.revisions.lock().clear();
    }

    /// Never returns.
    pub async fn run(&self) {
        loop {
            while self.revisions.lock().is_empty() {
                self.first_added.notified().await;
            }
            tokio::join!(self.measure_all(), sleep(INTERVAL));
        }
    }

    /// One round. The meter gets all pods at once, so that it can ask once for those of a node or a namespace.
    async fn measure_all(&self) {
        let keys = Vec::from_iter(self.revisions.lock().keys().cloned());
        let snapshots = Vec::from_iter(keys.iter().filter_map(|key| self.begin_round(key)));
        let (mut pods, mut owners) = (Vec::new(), HashMap::new());
        for snapshot in &snapshots {
            if snapshot.target.is_shared() {
                self.measure_shared(snapshot);
            }
            for pod in awake_pods(snapshot) {
                owners.insert(pod.id(), snapshot);
                pods.push(pod.clone());
            }
        }
        let report = |pod: &Pod, measurement| {
            if let Some(snapshot) = owners.get(pod.id()) {
                self.record(snapshot, &pod.name_any(), &app::names(&snapshot.revision.spec.pod), measurement);
            }
        };
        self.context.cluster.environment.capabilities.usage_meter.measure(&pods, &report).await;
        snapshots.iter().for_each(|snapshot| self.end_round(snapshot));
    }

    /// Forgets the readers and the pods that are gone. `None` if no reader is left.
    fn begin_round(&self, key: &Key) -> Option<Snapshot> {
        let (snapshot, mut revisions) = (self.snapshot(key), self.revisions.lock());
        let mut measured = revisions.remove(key)?;
        let snapshot = snapshot?;
        measured.readers.retain(|policy, read| {
            let is_chosen = snapshot.live_policy() == policy || snapshot.shadow_policy() == Some(policy);
            (is_chosen && elapsed(*read, snapshot.now) < READ_LIFE) || (policy == RECORDING && snapshot.is_recorded())
        });
        if measured.readers.is_empty() {
            drop(revisions);
            measured.failure.inspect(|_| self.queue.add(key.clone()));
            return None;
        }
        let shared = (snapshot.target.is_shared() && snapshot.awake() > 0).then(|| key.name.clone());
        let names = awake_pods(&snapshot).iter().map(|pod| pod.name_any()).chain(shared);
        let mut earlier = std::mem::take(&mut measured.series);
        measured.series.extend(names.map(|name| {
            let series = earlier.remove(&name).unwrap_or_else(|| Series::new(snapshot.now));
            (name, series)
        }));
        revisions.insert(key.clone(), measured);
        Some(snapshot)
    }

    fn measure_shared(&self, snapshot: &Snapshot) {
        let (name, runners) = (&snapshot.key.name, &self.context.links.runners);
        let found = (snapshot.awake() > 0).then(|| runners.measure(&snapshot.revision)).flatten();
        let found = found.map(|(age, usage)| ContainerUsage {
            name: name.clone(),
            time: snapshot.now.checked_sub(age).unwrap_or(Timestamp::MIN),
            cpu: Cpu::Cores(usage.cpu_cores),
            memory_bytes: usage.memory_bytes,
        });
        self.record(snapshot, name, &[name], Ok(found.into_iter().collect()));
    }

    fn record(&self, snapshot: &Snapshot, name: &str, containers: &[&str], measurement: Measurement) {
        let mut revisions = self.revisions.lock();
        if let Some(series) = revisions.get_mut(&snapshot.key).and_then(|measured| measured.series.get_mut(name)) {
            series.record(containers, measurement, (self.clock)());
        }
    }

    /// Has the policy called, since nothing else would tell one that is idle of the new figures.
    fn end_round(&self, Snapshot { key, .. }: &Snapshot) {
        let (now, mut revisions) = ((self.clock)(), self.revisions.lock());
        let Some(measured) = revisions.get_mut(key) else { return };
        let describe = |(name, series): (_, &Series)| Some(format!("the usage of {name}: {}", series.failure(now)?));
        let failure = measured.series.iter().find_map(describe);
        let earlier = std::mem::replace(&mut measured.failure, failure.clone());
        let has_news = !measured.series.is_empty() || earlier.is_some();
        drop(revisions);
        if let Some(failure) = failure.filter(|_| earlier.is_none()) {
            tracing::warn!("the policies of {key} decide without {failure}");
        }
        if has_news {
            self.queue.add(key.clone());
        }
    }

    fn snapshot(&self, key: &Key) -> Option<Snapshot> {
        Snapshot::at(&self.context.cluster, &self.context.links, key, (self.clock)())
    }
}

/// A policy sees no pod in standby.
fn awake_pods(snapshot: &Snapshot) -> &[Arc<Pod>] {
    if snapshot.standby().is_some() { &[] } else { snapshot.target.ready_pods() }
}

/// A runner measures a revision as a whole, so each instance gets an equal part.
fn divide(total: &PodUsage, instances: u32) -> Vec<PodUsage> {
    let part = |number| PodUsage {
        name: format!("{}-{number}", total.name),
        cpu_cores: total.cpu_cores / f64::from(instances),
        memory_bytes: total.memory_bytes / u64::from(instances),
        age_ms: total.age_ms,
    };
    (0..instances).map(part).collect()
}
