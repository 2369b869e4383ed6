//! One revision's pods and its queue. A request binds to a pod only when that pod has a free slot.

mod meter;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use ebb_api::serving::RevisionSpec;
use ebb_cache::Key;
use ebb_link::proxy::{Demand, Load};
use ebb_telemetry::RevisionLabels;
use http::HeaderValue;
use meter::Meter;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};

use crate::{endpoint::Endpoint, metrics::Requests, refusal::Refusal};

/// The most requests that wait for one revision, in one proxy.
pub const MAX_QUEUE: usize = 10_000;

pub struct Settings {
    pub port: u16,
    pub h2c: bool,
    /// Slots in each pod.
    pub limit: Option<u32>,
    pub timeout: Duration,
    pub start_timeout: Duration,
    pub idle_timeout: Option<Duration>,
}

impl From<&RevisionSpec> for Settings {
    fn from(spec: &RevisionSpec) -> Self {
        let duration = |seconds: i64| Duration::from_secs(seconds.clamp(0, u32::MAX.into()).unsigned_abs());
        let optional = |seconds: Option<i64>| seconds.filter(|seconds| *seconds > 0).map(duration);
        let timeout = duration(spec.timeout());
        Self {
            port: spec.port(),
            h2c: spec.is_h2c(),
            limit: Some(spec.concurrency_limit()).filter(|limit| *limit > 0),
            timeout,
            start_timeout: optional(spec.response_start_timeout_seconds).map_or(timeout, |start| start.min(timeout)),
            idle_timeout: optional(spec.idle_timeout_seconds),
        }
    }
}

/// What a backend tells its keeper.
#[derive(Debug, PartialEq)]
pub enum Notice {
    /// The queue is longer than last reported. Sent once until [`Backend::take_demand`].
    QueueGrew,
    /// A pod that takes no more requests has finished its last.
    PodIdle,
}

pub struct Backend {
    pub key: Key,
    pub uid: String,
    pub settings: Settings,
    pub labels: RevisionLabels,
    pub requests: Requests,
    notify: Box<dyn Fn(Notice) + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By uid: those that serve, and those that still have requests.
    pods: HashMap<String, Arc<Pod>>,
    serving: Vec<Arc<Pod>>,
    /// The other proxy that holds this revision's slots, and how to name the revision to it.
    owner: Option<(Arc<Endpoint>, HeaderValue)>,
    /// By ticket.
    waiting: BTreeMap<u64, oneshot::Sender<Lease>>,
    tickets: u64,
    in_flight: u32,
    meter: Meter,
    longest_queue: usize,
    has_news: bool,
    is_closed: bool,
}

/// Its counters change only under the backend's lock.
pub struct Pod {
    endpoint: Arc<Endpoint>,
    active: AtomicU32,
    /// Of the active requests.
    tunnels: AtomicU32,
    is_serving: AtomicBool,
}

impl Pod {
    /// A tunnel does not count: only the app can end one cleanly, once it has had its SIGTERM.
    fn holds_drain(&self) -> bool {
        self.active.load(Relaxed) > self.tunnels.load(Relaxed)
    }
}

impl Deref for Pod {
    type Target = Arc<Endpoint>;

    fn deref(&self) -> &Arc<Endpoint> {
        &self.endpoint
    }
}

/// One slot in a pod, until dropped.
pub struct Lease {
    pub pod: Arc<Pod>,
    backend: Arc<Backend>,
    is_tunnel: bool,
}

impl Lease {
    pub fn become_tunnel(&mut self) {
        let _state = self.backend.state.lock();
        self.is_tunnel = true;
        self.pod.tunnels.fetch_add(1, Relaxed);
        self.release_drain();
    }

    fn release_drain(&self) {
        if !self.pod.is_serving.load(Relaxed) {
            self.pod.disconnect();
            if !self.pod.holds_drain() {
                (self.backend.notify)(Notice::PodIdle);
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.backend.state.lock();
        state.in_flight -= 1;
        self.pod.active.fetch_sub(1, Relaxed);
        if self.is_tunnel {
            self.pod.tunnels.fetch_sub(1, Relaxed);
        }
        self.release_drain();
        self.backend.dispatch(state);
    }
}

/// A place in the queue, with its ticket and since when, until dropped.
struct Place<'a>(&'a Backend, u64, Instant);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.requests.wait.observe(self.2.elapsed());
        let mut state = self.0.state.lock();
        if state.waiting.remove(&self.1).is_some() {
            state.measure();
        }
    }
}

impl Backend {
    pub fn new(
        labels: RevisionLabels,
        uid: String,
        settings: Settings,
        notify: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (key, requests) = (Key::new(&labels.namespace, &labels.revision), Requests::default());
        Arc::new(Self { key, uid, settings, labels, requests, notify: Box::new(notify), state: Mutex::default() })
    }

    /// Waits for a slot. A request that comes back with its `ticket` keeps its turn, and is counted once.
    pub async fn acquire(self: &Arc<Self>, ticket: &mut Option<u64>) -> Result<Lease, Refusal> {
        let (granted, _place) = {
            let mut state = self.state.lock();
            let ticket = *ticket.get_or_insert_with(|| {
                state.meter.count_arrival();
                state.tickets += 1;
                state.tickets
            });
            if let Some(lease) = state.waiting.is_empty().then(|| self.lease(&mut state)).flatten() {
                state.measure();
                return Ok(lease);
            }
            if state.is_closed {
                return Err(Refusal::NoRevision);
            }
            if state.waiting.len() >= MAX_QUEUE {
                return Err(Refusal::QueueFull);
            }
            let (grant, granted) = oneshot::channel();
            state.waiting.insert(ticket, grant);
            if state.waiting.len() > state.longest_queue {
                state.longest_queue = state.waiting.len();
                if !std::mem::replace(&mut state.has_news, true) {
                    (self.notify)(Notice::QueueGrew);
                }
            }
            state.measure();
            (granted, Place(self, ticket, Instant::now()))
        };
        granted.await.map_err(|_| Refusal::NoRevision)
    }

    /// Replaces the pods that take requests, given by uid.
    pub fn set_pods(self: &Arc<Self>, pods: HashMap<String, SocketAddr>) {
        let mut state = self.state.lock();
        state.pods.retain(|uid, pod| {
            let is_serving = pods.get(uid).is_some_and(|address| pod.is_at(*address));
            pod.is_serving.store(is_serving, Relaxed);
            if !is_serving {
                pod.disconnect();
            }
            is_serving || (pod.active.load(Relaxed) > 0 && !pods.contains_key(uid))
        });
        let new = |address| Pod {
            endpoint: Endpoint::new(address),
            active: 0.into(),
            tunnels: 0.into(),
            is_serving: true.into(),
        };
        state.serving = pods
            .into_iter()
            .map(|(uid, address)| state.pods.entry(uid).or_insert_with(|| Arc::new(new(address))).clone())
            .collect();
        self.dispatch(state);
    }

    /// Refuses the requests that wait, because the revision is gone.
    pub fn close(self: &Arc<Self>) {
        self.set_pods(HashMap::new());
        let mut state = self.state.lock();
        state.is_closed = true;
        state.waiting.clear();
    }

    pub fn set_owner(&self, owner: Option<Arc<Endpoint>>) {
        self.state.lock().owner = owner.zip(self.key.to_string().try_into().ok());
    }

    /// The proxy to forward to. While it cannot be reached, this one uses the slots itself.
    pub fn owner(&self) -> Option<(Arc<Endpoint>, HeaderValue)> {
        self.settings.limit?;
        self.state.lock().owner.clone().filter(|(owner, _)| owner.paused_until().is_none())
    }

    pub fn is_busy(&self, pod: &str) -> bool {
        self.state.lock().pods.get(pod).is_some_and(|pod| pod.holds_drain())
    }

    /// Offers a pod that could not be reached to the queue again, when its pause is over.
    pub fn dispatch_after_pause(self: &Arc<Self>, pod: &Endpoint) {
        let (backend, Some(end)) = (self.clone(), pod.paused_until()) else { return };
        tokio::spawn(async move {
            sleep_until(end).await;
            backend.dispatch(backend.state.lock());
        });
    }

    pub fn take_demand(&self) -> Demand {
        let mut state = self.state.lock();
        state.has_news = false;
        self.demand(&state)
    }

    /// `None` until the first request has come.
    pub fn demand_if_used(&self) -> Option<Demand> {
        let state = self.state.lock();
        (state.tickets > 0 || !self.requests.is_empty()).then(|| self.demand(&state))
    }

    /// The load since the last call, if there was any. Also closes connections that have long been idle.
    pub fn take_load(&self) -> Option<Load> {
        let mut state = self.state.lock();
        state.serving.iter().for_each(|pod| pod.sweep());
        state.longest_queue = state.waiting.len();
        let (concurrency, requests) = state.meter.take()?;
        let busy = state.pods.iter().filter(|(_, pod)| pod.active.load(Relaxed) > 0).map(|(uid, _)| uid.clone());
        Some(Load { now: self.demand(&state), concurrency, requests, busy: busy.collect() })
    }

    fn demand(&self, state: &State) -> Demand {
        Demand {
            namespace: self.key.namespace.clone(),
            revision: self.key.name.clone(),
            in_flight: state.in_flight,
            queued: state.waiting.len() as u32,
        }
    }

    /// Gives free slots to the requests that have waited longest.
    fn dispatch(self: &Arc<Self>, mut state: MutexGuard<State>) {
        let mut grants = Vec::new();
        while !state.waiting.is_empty() {
            let Some(lease) = self.lease(&mut state) else { break };
            grants.extend(state.waiting.pop_first().map(|(_, grant)| (grant, lease)));
        }
        state.measure();
        // A lease that nobody wants any more is dropped, which takes the lock.
        drop(state);
        for (grant, lease) in grants {
            let _ = grant.send(lease);
        }
    }

    /// The less busy of two random pods, or failing that any pod with a free slot.
    fn lease(self: &Arc<Self>, state: &mut State) -> Option<Lease> {
        let active = |pod: &&Arc<Pod>| pod.active.load(Relaxed);
        let limit = self.settings.limit.unwrap_or(u32::MAX);
        let is_free = |pod: &&Arc<Pod>| active(pod) < limit && pod.paused_until().is_none();
        let pair = [fastrand::choice(&state.serving)?, fastrand::choice(&state.serving)?];
        let pod = pair.into_iter().filter(is_free).min_by_key(active).or_else(|| state.serving.iter().find(is_free))?;
        pod.active.fetch_add(1, Relaxed);
        state.in_flight += 1;
        Some(Lease { pod: pod.clone(), backend: self.clone(), is_tunnel: false })
    }
}

impl State {
    fn measure(&mut self) {
        self.meter.set_level(self.in_flight + self.waiting.len() as u32);
    }
}
