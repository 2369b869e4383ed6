//! One revision's pods and its queue. A request binds to a pod only when that pod has a free slot.

mod health;
mod lease;
mod meter;
mod picker;
mod settings;
mod tenure;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use ebb_kube::Key;
use ebb_link::proxy::{Demand, Load};
use ebb_telemetry::RevisionLabels;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};

pub use self::{
    health::Outcome,
    lease::Lease,
    settings::Settings,
    tenure::{Rivals, Slots},
};
use self::{lease::Pod, meter::Meter, picker::Picker, tenure::Tenure};
use crate::{
    descriptors::Descriptors,
    endpoint::{Endpoint, KeepAlive},
    forward::QueuedBytes,
    metrics::Requests,
    refusal::Refusal,
};

/// The most requests that wait for one revision, in one proxy.
pub const MAX_QUEUE: usize = 10_000;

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
    pub queued_bytes: QueuedBytes,
    /// The responses that the app has begun since the last report.
    answered: AtomicU32,
    has_answered: AtomicBool,
    keep_alive: Arc<KeepAlive>,
    notify: Box<dyn Fn(Notice) + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By uid: those that serve, and those that still have requests.
    pods: HashMap<String, Arc<Pod>>,
    /// Has those that serve.
    picker: Picker,
    /// While no pod serves and some are broken: since when, and for how long requests wait all the same.
    outage: Option<(Instant, Duration)>,
    tenure: Tenure,
    /// By ticket.
    waiting: BTreeMap<u64, oneshot::Sender<Lease>>,
    tickets: u64,
    in_flight: u32,
    meter: Meter,
    longest_queue: usize,
    has_news: bool,
    is_closed: bool,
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
        let (queued_bytes, answered, has_answered, keep_alive, state) = Default::default();
        let notify = Box::new(notify);
        Arc::new(Self {
            key,
            uid,
            settings,
            labels,
            requests,
            queued_bytes,
            answered,
            has_answered,
            keep_alive,
            notify,
            state,
        })
    }

    /// Waits for a slot. A request that comes back with its `ticket` keeps its turn, and is counted once.
    ///
    /// `None` says that another proxy has become the owner meanwhile.
    pub async fn acquire(self: &Arc<Self>, ticket: &mut Option<u64>) -> Result<Option<Lease>, Refusal> {
        let (granted, _place) = {
            let mut state = self.state.lock();
            let ticket = *ticket.get_or_insert_with(|| {
                state.meter.count_arrival();
                state.tickets += 1;
                state.tickets
            });
            if let Some(lease) = state.waiting.is_empty().then(|| self.lease(&mut state)).flatten() {
                state.measure();
                return Ok(Some(lease));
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
            self.claim_if_needed(&mut state);
            (granted, Place(self, ticket, Instant::now()))
        };
        match granted.await {
            Err(_) if self.state.lock().is_closed => Err(Refusal::NoRevision),
            granted => Ok(granted.ok()),
        }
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
        let endpoint = |address| Endpoint::pod(address, self.settings.limit.is_some(), self.keep_alive.clone());
        let serving = pods.into_iter().map(|(uid, address)| {
            state.pods.entry(uid).or_insert_with_key(|uid| Pod::new(uid.clone(), endpoint(address))).clone()
        });
        state.picker.pods = serving.collect();
        self.dispatch(state);
    }

    pub fn has_pods(&self) -> bool {
        !self.state.lock().picker.pods.is_empty()
    }

    /// Says for how long requests should wait for pods that are broken, or that none is.
    pub fn set_outage(&self, grace: Option<Duration>) {
        let outage = &mut self.state.lock().outage;
        *outage = grace.map(|grace| (outage.map_or_else(Instant::now, |(since, _)| since), grace));
    }

    /// Whether its pods have been broken for so long that requests should not wait for them.
    pub fn is_down(&self) -> bool {
        self.state.lock().outage.is_some_and(|(since, grace)| since.elapsed() >= grace)
    }

    pub fn count_answer(&self) {
        if self.answered.fetch_add(1, Relaxed) == 0 {
            self.has_answered.store(true, Relaxed);
        }
    }

    /// Whether the app has ever begun a response to this proxy.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// Closes connections that have long been idle, and offers the queue any pod that is no longer avoided.
    pub fn sweep(self: &Arc<Self>, descriptors: &Descriptors) {
        let state = self.state.lock();
        state.picker.pods.iter().for_each(|pod| pod.sweep(descriptors));
        if !state.waiting.is_empty() {
            self.dispatch(state);
        }
    }

    /// Refuses the requests that wait, because the revision is gone.
    pub fn close(self: &Arc<Self>) {
        self.set_pods(HashMap::new());
        let mut state = self.state.lock();
        state.is_closed = true;
        state.waiting.clear();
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

    /// The load since the last call, if there was any.
    pub fn take_load(&self) -> Option<Load> {
        let mut state = self.state.lock();
        state.longest_queue = state.waiting.len();
        let (concurrency, requests) = state.meter.take()?;
        let busy = state.pods.iter().filter(|(_, pod)| pod.active.load(Relaxed) > 0).map(|(uid, _)| uid.clone());
        let answered = self.answered.swap(0, Relaxed);
        Some(Load { now: self.demand(&state), concurrency, requests, busy: busy.collect(), answered })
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
        self.claim_if_needed(&mut state);
        // A lease that nobody wants any more is dropped, which takes the lock.
        drop(state);
        for (grant, lease) in grants {
            let _ = grant.send(lease);
        }
    }

    fn lease(self: &Arc<Self>, state: &mut State) -> Option<Lease> {
        let share = |pod: &Pod, limit| state.tenure.share(&pod.uid, limit);
        let has_room = |pod: &Pod| self.settings.limit.is_none_or(|limit| pod.active.load(Relaxed) < share(pod, limit));
        let (pod, sample) = state.picker.pick(has_room)?;
        state.in_flight += 1;
        Some(Lease::new(pod, self.clone(), sample))
    }
}

impl State {
    fn measure(&mut self) {
        self.meter.set_level(self.in_flight + self.waiting.len() as u32);
    }
}
