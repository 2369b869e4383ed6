//! One revision's instances and its queue. A request binds to an instance only when that instance has a free slot.

mod health;
mod holds;
mod instance;
mod meter;
mod ownership;
mod picker;
mod response_meter;
mod settings;
mod state;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    net::SocketAddr,
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use ebb_api::access::Isolation;
use ebb_kube::Key;
use ebb_link::{
    helper::TLS_PORTS,
    proxy::{Demand, Load},
    runner::Hello,
};
use ebb_telemetry::RevisionLabels;
use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, sleep_until},
};

pub use self::{
    health::RequestOutcome,
    holds::Helper,
    instance::RunnerInstance,
    ownership::{AskPeers, Slots},
    picker::RequestSummary,
    settings::Settings,
    state::Ticket,
};
use self::{
    holds::HoldEvent,
    instance::TrackedInstance,
    picker::{HealthSample, Pick},
    response_meter::ResponseMeter,
    state::State,
};
use crate::{
    counters::RequestCounters,
    descriptors::Descriptors,
    endpoint::{Endpoint, KeepAlive},
    error::RequestError,
    queue_budget::QueuedBytes,
};

/// A revision that has waited longer for a pod fails its health checks.
const MAX_HEALTHY_START: Duration = Duration::from_secs(60);

/// What a backend tells the sync loop.
#[derive(Debug, PartialEq)]
pub enum BackendEvent {
    /// The queue is longer than last reported, or a burst follows a wake. Sent once until [`Backend::take_demand`].
    QueueGrew,
    /// An instance that takes no more requests has finished its last one.
    InstanceIdle,
}

pub struct Backend {
    pub key: Key,
    pub uid: String,
    pub settings: Settings,
    pub labels: RevisionLabels,
    /// `None` while no NetworkPolicy keeps any caller out.
    pub isolation: RwLock<Option<Arc<Isolation>>>,
    pub counters: RequestCounters,
    pub responses: ResponseMeter,
    pub queued_bytes: QueuedBytes,
    /// The responses that the app has begun since the last report.
    answered: AtomicU32,
    has_answered: AtomicBool,
    keep_alive: Arc<KeepAlive>,
    /// Lets one health check through at a time.
    check_turns: Arc<Semaphore>,
    notify: Box<dyn Fn(BackendEvent) + Send + Sync>,
    state: Mutex<State<Lease>>,
}

impl Backend {
    pub fn new(
        labels: RevisionLabels,
        uid: String,
        settings: Settings,
        notify: impl Fn(BackendEvent) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (key, state) =
            (Key::new(&labels.namespace, &labels.revision), State::new(settings.limit, settings.target).into());
        let (counters, queued_bytes, answered, has_answered, keep_alive) = Default::default();
        let notify = Box::new(notify);
        Arc::new(Self {
            key,
            uid,
            settings,
            labels,
            isolation: RwLock::default(),
            counters,
            responses: ResponseMeter::default(),
            queued_bytes,
            answered,
            has_answered,
            keep_alive,
            check_turns: Semaphore::new(1).into(),
            notify,
            state,
        })
    }

    /// Waits for a slot. A retry that passes the same `ticket` keeps its position in the queue, and is counted once.
    ///
    /// Returns `None` if another proxy has become the owner meanwhile.
    pub async fn acquire(
        self: &Arc<Self>,
        request: RequestSummary,
        ticket: &mut Option<Ticket>,
    ) -> Result<Option<Lease>, RequestError> {
        let (granted, _entry) = {
            let mut state = self.state.lock();
            let ticket = *ticket.get_or_insert_with(|| state.issue_ticket());
            self.open_holds(&mut state);
            if !state.has_queue()
                && let Some(pick) = state.take_slot(request)
            {
                state.update_meter();
                if state.record_peak_after_wake() {
                    (self.notify)(BackendEvent::QueueGrew);
                } else if state.record_wake_from_disk() {
                    tokio::spawn(self.clone().report_wake());
                }
                return Ok(Some(Lease::new(self.clone(), pick)));
            }
            let granted = state.enqueue(ticket, request)?;
            if state.is_lone_request_waking() {
                state.has_unreported_wake = true;
                tokio::spawn(self.clone().report_wake());
            } else if state.record_queue_peak() {
                (self.notify)(BackendEvent::QueueGrew);
            }
            self.take_over_if_needed(&mut state);
            (granted, QueueEntry { backend: self, ticket, since: Instant::now() })
        };
        match granted.await {
            Err(_) if self.state.lock().is_closed => Err(RequestError::NoRevision),
            granted => Ok(granted.ok()),
        }
    }

    /// Waits for a health check's turn. Returns `None` if no instance is awake, and nothing is known to be wrong.
    pub async fn acquire_for_check(self: &Arc<Self>) -> Result<Option<Lease>, RequestError> {
        let turn = self.check_turns.clone().acquire_owned().await.map_err(|_| RequestError::NoRevision)?;
        let (is_down, mut state) = (self.is_down(), self.state.lock());
        match state.take_for_check() {
            Some(instance) => {
                let mut lease = Lease::new(self.clone(), Pick { instance, sample: None });
                lease.check_turn = Some(turn);
                Ok(Some(lease))
            }
            None if is_down || state.has_failed => Err(RequestError::Down(self.key.clone())),
            None if state.lacks_pods_since.is_some_and(|since| since.elapsed() >= MAX_HEALTHY_START) => {
                Err(RequestError::NoPod)
            }
            None => Ok(None),
        }
    }

    /// Replaces the instances that take requests, given by id.
    pub fn set_instances(self: &Arc<Self>, serving: HashMap<String, SocketAddr>) {
        let (mut state, has_limit) = (self.state.lock(), self.settings.limit.is_some());
        state.is_on_disk = false;
        state.set_instances(serving, |_, address| {
            let is_helper = address.port() != self.settings.port && TLS_PORTS.contains(&address.port());
            let tls = is_helper.then(|| (self.settings.tls.clone(), self.uid.clone()));
            Endpoint::for_instance(address, tls, has_limit, self.keep_alive.clone())
        });
        self.dispatch(state);
    }

    /// Like [`Self::set_instances`], for a revision in a shared runner. `is_on_disk` says that its policy wants no instance.
    pub fn set_runner_instances(self: &Arc<Self>, instances: Vec<RunnerInstance>, is_on_disk: bool) {
        let by_id = HashMap::<_, _>::from_iter(instances.into_iter().map(|instance| (instance.id(), instance)));
        let mut state = self.state.lock();
        state.is_on_disk = is_on_disk;
        state.set_instances(by_id.iter().map(|(id, it)| (id.clone(), it.address)).collect(), |id, address| {
            let hello = Hello::Requests { revision_uid: self.uid.clone(), instance: by_id[id].index };
            Endpoint::for_runner(address, &self.settings.tls, &self.key.namespace, hello)
        });
        self.dispatch(state);
    }

    /// Whether the runner with this pod uid has an instance that takes requests, or that still has some.
    pub fn uses_runner(&self, pod: &str) -> bool {
        self.state.lock().instances_in_use().any(|instance| RunnerInstance::pod_of(&instance.id) == Some(pod))
    }

    pub fn has_queue(&self) -> bool {
        self.state.lock().has_queue()
    }

    /// Says which instances can stand by. It must come before they take requests.
    pub fn set_helpers(&self, helpers: HashMap<String, Helper>) {
        let open = holds::over_tls(self.settings.tls.clone(), self.uid.clone());
        self.state.lock().holds.set_helpers(helpers, &open);
    }

    pub fn has_instances(&self) -> bool {
        !self.state.lock().picker.instances.is_empty()
    }

    pub fn is_busy(&self, instance: &str) -> bool {
        self.state.lock().is_busy(instance)
    }

    /// Sets how long requests wait for broken instances. `None` ends the outage.
    pub fn set_outage(&self, grace: Option<Duration>) {
        let outage = &mut self.state.lock().outage;
        *outage = grace.map(|grace| (outage.map_or_else(Instant::now, |(since, _)| since), grace));
    }

    /// From the Revision's status, for health checks.
    pub fn set_status(&self, has_failed: bool, lacks_pods: bool) {
        let mut state = self.state.lock();
        state.has_failed = has_failed;
        state.lacks_pods_since = lacks_pods.then(|| state.lacks_pods_since.unwrap_or_else(Instant::now));
    }

    /// Whether the instances have been broken for so long that requests should not wait for them.
    pub fn is_down(&self) -> bool {
        let state = self.state.lock();
        state.outage.is_some_and(|(since, grace)| since.elapsed() >= grace) && !state.holds.is_waking()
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

    /// Closes connections that have long been idle, and sends queued requests to instances that are no longer ejected.
    pub fn maintain(self: &Arc<Self>, descriptors: &Descriptors) {
        let state = self.state.lock();
        state.picker.instances.iter().for_each(|instance| instance.endpoint.close_idle(descriptors));
        if state.has_queue() {
            self.dispatch(state);
        }
    }

    /// Fails the queued requests, because the revision is gone.
    pub fn close(self: &Arc<Self>) {
        self.set_instances(HashMap::new());
        let mut state = self.state.lock();
        state.is_closed = true;
        state.clear_queue();
    }

    /// Sends queued requests to an unreachable instance again, once its backoff is over.
    pub fn dispatch_after_pause(self: &Arc<Self>, instance: &Endpoint) {
        let (backend, Some(end)) = (self.clone(), instance.paused_until()) else { return };
        tokio::spawn(async move {
            sleep_until(end).await;
            backend.dispatch(backend.state.lock());
        });
    }

    pub fn take_demand(&self) -> Demand {
        let mut state = self.state.lock();
        state.has_unreported_demand = false;
        let demand = state.demand(&self.key);
        // The request that woke the app counts, even if it has ended.
        let has_ended = std::mem::take(&mut state.has_unreported_wake) && demand.in_flight + demand.queued == 0;
        Demand { in_flight: demand.in_flight + u32::from(has_ended), ..demand }
    }

    /// `None` until the first request has come.
    pub fn demand_if_used(&self) -> Option<Demand> {
        let state = self.state.lock();
        (state.has_issued_tickets() || !self.counters.is_empty()).then(|| state.demand(&self.key))
    }

    /// The load since the last call, if there was any.
    pub fn take_load(&self) -> Option<Load> {
        let load = self.state.lock().take_load(&self.key)?;
        Some(Load { answered: self.answered.swap(0, Relaxed), failed: self.responses.take_failures(), ..load })
    }

    /// If another proxy becomes the owner, the queued requests go there.
    pub fn set_peers(self: &Arc<Self>, preferred_owners: Vec<Arc<Endpoint>>, ask_peers: Option<AskPeers>) {
        let mut state = self.state.lock();
        if state.ownership.set_peers(preferred_owners, ask_peers) {
            state.clear_queue();
        }
        self.dispatch(state);
    }

    /// The proxy to forward requests to, unless this proxy queues them itself.
    pub fn owner(&self) -> Option<Arc<Endpoint>> {
        self.settings.limit?;
        self.state.lock().ownership.owner()
    }

    /// Gives out no more slots until its next takeover. Returns the slots in use.
    pub fn yield_slots(self: &Arc<Self>, peer_wait: Duration) -> Slots {
        let mut state = self.state.lock();
        let own_wait = state.longest_wait();
        state.ownership.yield_to_peer(peer_wait, own_wait);
        self.take_over_if_needed(&mut state);
        state.picker.instances.iter().for_each(|instance| instance.endpoint.disconnect());
        state.used_slots()
    }

    /// Gives free slots to the requests that have waited longest.
    fn dispatch(self: &Arc<Self>, mut state: MutexGuard<State<Lease>>) {
        let mut grants = Vec::new();
        while let Some((sender, pick)) = state.take_slot_for_queue() {
            grants.push((sender, Lease::new(self.clone(), pick)));
        }
        state.update_meter();
        if state.has_queue() {
            self.open_holds(&mut state);
        }
        self.take_over_if_needed(&mut state);
        // The lease of a request that has been cancelled is dropped below, which takes the lock.
        drop(state);
        for (sender, lease) in grants {
            let _ = sender.send(lease);
        }
    }

    /// An instance that seems broken may only be slow to wake, which a hold on it shows.
    fn open_holds(self: &Arc<Self>, State { holds, picker, outage, .. }: &mut State<Lease>) {
        let is_wanted = |id: &str| outage.is_some() || picker.instances.iter().any(|instance| instance.id == id);
        holds.open(is_wanted, |id| {
            let backend = Arc::downgrade(self);
            move |event| backend.upgrade().map_or(ControlFlow::Break(()), |it| it.apply_hold_event(&id, event))
        });
    }

    async fn report_wake(self: Arc<Self>) {
        sleep(holds::WAKE_REPORT_DELAY).await;
        if self.state.lock().has_unreported_wake {
            (self.notify)(BackendEvent::QueueGrew);
        }
    }

    fn apply_hold_event(self: &Arc<Self>, id: &str, event: HoldEvent) -> ControlFlow<()> {
        if let HoldEvent::Awake(Some(wake_time)) = event {
            self.counters.wake.observe(wake_time);
        }
        let mut state = self.state.lock();
        // No app is starting, so the report has nothing to wait for.
        if matches!(event, HoldEvent::Awake(None)) && state.has_unreported_wake {
            (self.notify)(BackendEvent::QueueGrew);
        }
        let instance = state.instance(id).cloned();
        let is_idle = !state.has_queue() && instance.as_ref().is_none_or(|instance| !instance.is_in_use());
        let outcome = state.holds.apply(id, event, is_idle);
        // A report would now wake the app again.
        state.has_unreported_wake &= outcome.is_continue();
        // The app will have closed its connections by the time it is used again, or do so as it wakes.
        instance.filter(|_| outcome.is_break()).inspect(|instance| instance.endpoint.disconnect());
        self.dispatch(state);
        outcome
    }

    fn take_over_if_needed(self: &Arc<Self>, state: &mut State<Lease>) {
        if !state.ownership.is_taking_over && state.needs_takeover() {
            state.ownership.is_taking_over = true;
            tokio::spawn(self.clone().take_over());
        }
    }

    /// Repeats for as long as requests wait for slots that other proxies may have freed.
    async fn take_over(self: Arc<Self>) {
        let (mut last_answer, mut repeats) = (Slots::new(), 0);
        loop {
            let deferred_until = self.state.lock().ownership.deferred_until();
            if let Some(end) = deferred_until {
                sleep_until(end).await;
                continue;
            }
            let Some((ask_peers, term)) = self.state.lock().begin_takeover() else { return };
            let longest_wait = self.state.lock().longest_wait();
            let answer = ask_peers(&self.key, longest_wait).await;
            repeats = if answer == last_answer { repeats + 1 } else { 0 };
            last_answer.clone_from(&answer);
            self.finish_takeover(term, answer);
            if self.state.lock().needs_takeover() {
                sleep(ownership::takeover_delay(repeats)).await;
            }
        }
    }

    fn finish_takeover(self: &Arc<Self>, term: u64, used_by_peers: Slots) {
        let mut state = self.state.lock();
        if state.ownership.finish_takeover(term, used_by_peers) {
            self.dispatch(state);
            self.state.lock().record_unused_slots();
        }
    }
}

/// Removes a request from the queue when dropped, and records how long it waited.
struct QueueEntry<'a> {
    backend: &'a Backend,
    ticket: Ticket,
    since: Instant,
}

impl Drop for QueueEntry<'_> {
    fn drop(&mut self) {
        self.backend.counters.queue_wait.observe(self.since.elapsed());
        self.backend.state.lock().dequeue(self.ticket);
    }
}

/// One slot in an instance, until dropped.
pub struct Lease {
    pub instance: Arc<TrackedInstance>,
    backend: Arc<Backend>,
    is_tunnel: bool,
    /// Until its outcome is recorded.
    sample: Option<HealthSample>,
    has_recorded_success: bool,
    /// Present for a health check.
    check_turn: Option<OwnedSemaphorePermit>,
}

impl Lease {
    fn new(backend: Arc<Backend>, Pick { instance, sample }: Pick) -> Self {
        Self { instance, backend, is_tunnel: false, sample, has_recorded_success: false, check_turn: None }
    }

    /// Records how the instance answered. A lease that is dropped before this counts as unanswered.
    pub fn record(&mut self, outcome: RequestOutcome) {
        if let Some(sample) = self.sample.take() {
            self.backend.state.lock().picker.record(&self.instance, sample, outcome);
            self.has_recorded_success = outcome == RequestOutcome::Success;
        }
    }

    /// Records that the app has failed after the head of its response.
    pub fn record_late_failure(&self) {
        if self.has_recorded_success {
            self.backend.state.lock().picker.record_late_failure(&self.instance);
        }
    }

    /// For a failure that came after the client had been sent a status.
    pub fn count_broken_response(&self) {
        if self.check_turn.is_none() {
            self.backend.responses.record_other_failure();
        }
    }

    pub fn become_tunnel(&mut self) {
        let _state = self.backend.state.lock();
        self.is_tunnel = true;
        self.instance.tunnels.fetch_add(1, Relaxed);
        self.continue_drain();
    }

    fn continue_drain(&self) {
        if !self.instance.is_serving.load(Relaxed) {
            self.instance.endpoint.disconnect();
            if !self.instance.is_busy() {
                (self.backend.notify)(BackendEvent::InstanceIdle);
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.record(RequestOutcome::Unanswered);
        let mut state = self.backend.state.lock();
        state.release_slot(&self.instance, self.check_turn.is_some());
        if self.is_tunnel {
            self.instance.tunnels.fetch_sub(1, Relaxed);
        }
        self.continue_drain();
        self.backend.dispatch(state);
    }
}
