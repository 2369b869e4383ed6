//! The bookkeeping under a backend's lock: its instances, its queue and its load.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use ebb_kube::Key;
use ebb_link::proxy::{Demand, Load};
use tokio::{sync::oneshot, time::Instant};

use super::{
    holds::Holds,
    instance::TrackedInstance,
    meter::Meter,
    ownership::{AskPeers, SlotOwnership, Slots},
    picker::{Pick, Picker, RequestSummary},
};
use crate::{endpoint::Endpoint, error::RequestError, queue_budget::MAX_QUEUED_REQUESTS};

/// A request's position in the order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    number: u64,
    issued: Instant,
}

/// `L` is what a queued request is sent when it gets a slot.
pub struct State<L> {
    /// The number of slots in each instance.
    limit: Option<u32>,
    /// By id: the instances that take requests, and those that still have some.
    instances: HashMap<String, Arc<TrackedInstance>>,
    pub picker: Picker,
    pub ownership: SlotOwnership,
    pub holds: Holds,
    /// While no instance serves and some are broken: since when, and for how long requests still wait.
    pub outage: Option<(Instant, Duration)>,
    queue: BTreeMap<Ticket, (RequestSummary, oneshot::Sender<L>)>,
    last_ticket: u64,
    /// Whether the last takeover left this proxy a free slot that its queue did not take, or no instance at all.
    cannot_use_slots: bool,
    in_flight: u32,
    meter: Meter,
    /// Since the last load report.
    peak_queue_length: usize,
    pub has_unreported_demand: bool,
    /// Whether the revision is in a shared runner, and its policy wants no instance.
    pub is_on_disk: bool,
    /// Whether no report has yet shown the request that has woken the revision.
    pub has_unreported_wake: bool,
    /// Whether the Revision's status says so.
    pub has_failed: bool,
    /// Since when its status has said that it waits for a pod, or that a rollout allows it none.
    pub lacks_pods_since: Option<Instant>,
    /// Whether the revision is gone.
    pub is_closed: bool,
}

impl<L> State<L> {
    pub fn new(limit: Option<u32>, target: u32) -> Self {
        Self {
            limit,
            instances: HashMap::new(),
            picker: Picker::new(limit.is_none().then_some(target)),
            ownership: SlotOwnership::default(),
            holds: Holds::default(),
            outage: None,
            queue: BTreeMap::new(),
            last_ticket: 0,
            cannot_use_slots: false,
            in_flight: 0,
            meter: Meter::default(),
            peak_queue_length: 0,
            has_unreported_demand: false,
            is_on_disk: false,
            has_unreported_wake: false,
            has_failed: false,
            lacks_pods_since: None,
            is_closed: false,
        }
    }

    pub fn set_instances(
        &mut self,
        serving: HashMap<String, SocketAddr>,
        endpoint: impl Fn(&str, SocketAddr) -> Endpoint,
    ) {
        self.instances.retain(|id, instance| {
            let is_serving = serving.get(id).copied() == instance.endpoint.socket_address();
            instance.is_serving.store(is_serving, Relaxed);
            if !is_serving {
                instance.endpoint.disconnect();
            }
            is_serving || (instance.is_in_use() && !serving.contains_key(id))
        });
        let serving = serving.into_iter().map(|(id, address)| {
            let new = |id: &String| TrackedInstance::new(id.clone(), endpoint(id, address));
            self.instances.entry(id).or_insert_with_key(new).clone()
        });
        self.picker.instances = serving.collect();
    }

    pub fn instance(&self, id: &str) -> Option<&Arc<TrackedInstance>> {
        self.instances.get(id)
    }

    pub fn is_busy(&self, id: &str) -> bool {
        self.instances.get(id).is_some_and(|instance| instance.is_busy())
    }

    pub fn instances_in_use(&self) -> impl Iterator<Item = &Arc<TrackedInstance>> {
        self.picker.instances.iter().chain(self.active_instances())
    }

    pub fn used_slots(&self) -> Slots {
        self.active_instances().map(|instance| (instance.id.clone(), instance.active())).collect()
    }

    /// Also counts the request as an arrival.
    pub fn issue_ticket(&mut self) -> Ticket {
        self.meter.count_arrival();
        self.last_ticket += 1;
        Ticket { number: self.last_ticket, issued: Instant::now() }
    }

    pub fn has_issued_tickets(&self) -> bool {
        self.last_ticket > 0
    }

    /// Takes a free slot, until [`Self::release_slot`]. The caller then calls [`Self::update_meter`].
    pub fn take_slot(&mut self, request: RequestSummary) -> Option<Pick> {
        let has_room = |instance: &TrackedInstance| self.holds.admit(&instance.id) && self.has_free_slot(instance);
        let pick = self.picker.pick(request, has_room)?;
        pick.instance.active.fetch_add(1, Relaxed);
        self.in_flight += 1;
        Some(pick)
    }

    /// Takes the least busy instance that is awake, and none of its slots.
    pub fn take_for_check(&mut self) -> Option<Arc<TrackedInstance>> {
        let awake = self.picker.instances.iter().filter(|instance| !self.is_on_disk && self.holds.admit(&instance.id));
        let instance = awake.min_by_key(|instance| (!instance.is_reachable(), instance.active()))?;
        instance.checks.fetch_add(1, Relaxed);
        Some(instance.clone())
    }

    /// Takes a free slot for the request that has waited longest, and removes that request from the queue.
    pub fn take_slot_for_queue(&mut self) -> Option<(oneshot::Sender<L>, Pick)> {
        let (_, &(request, _)) = self.queue.first_key_value()?;
        let pick = self.take_slot(request)?;
        self.queue.pop_first().map(|(_, (_, sender))| (sender, pick))
    }

    /// How long the first queued request has waited. It is zero if slots are not what it waits for.
    pub fn longest_wait(&self) -> Duration {
        let first = self.queue.keys().next().filter(|_| !self.cannot_use_slots);
        first.map_or(Duration::ZERO, |ticket| ticket.issued.elapsed())
    }

    /// For just after a takeover has succeeded, and its slots have been given out.
    pub fn record_unused_slots(&mut self) {
        let instances = &self.picker.instances;
        self.cannot_use_slots =
            self.has_queue() && (instances.is_empty() || instances.iter().any(|instance| self.has_free_slot(instance)));
    }

    fn has_free_slot(&self, instance: &TrackedInstance) -> bool {
        self.limit.is_none_or(|limit| instance.active() < self.ownership.share(&instance.id, limit))
    }

    pub fn release_slot(&mut self, instance: &TrackedInstance, is_check: bool) {
        self.in_flight -= u32::from(!is_check);
        if is_check { &instance.checks } else { &instance.active }.fetch_sub(1, Relaxed);
    }

    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn enqueue(&mut self, ticket: Ticket, request: RequestSummary) -> Result<oneshot::Receiver<L>, RequestError> {
        if self.is_closed {
            return Err(RequestError::NoRevision);
        }
        if self.queue.len() >= MAX_QUEUED_REQUESTS {
            return Err(RequestError::QueueFull);
        }
        let (sender, receiver) = oneshot::channel();
        self.queue.insert(ticket, (request, sender));
        self.update_meter();
        Ok(receiver)
    }

    pub fn dequeue(&mut self, ticket: Ticket) {
        if self.queue.remove(&ticket).is_some() {
            self.update_meter();
        }
    }

    /// Wakes every queued request without a slot.
    pub fn clear_queue(&mut self) {
        self.queue.clear();
    }

    /// Returns whether the queue has reached a new peak, and no report of an earlier peak is pending.
    pub fn record_queue_peak(&mut self) -> bool {
        if self.queue.len() <= self.peak_queue_length {
            return false;
        }
        self.peak_queue_length = self.queue.len();
        !std::mem::replace(&mut self.has_unreported_demand, true)
    }

    pub fn is_lone_request_waking(&self) -> bool {
        (self.queue.len(), self.in_flight) == (1, 0) && !self.picker.instances.is_empty() && self.holds.is_waking()
    }

    /// Like [`Self::record_queue_peak`], for the requests that an instance has been sent just after it woke.
    pub fn record_peak_after_wake(&mut self) -> bool {
        self.holds.is_new_peak(self.in_flight) && !std::mem::replace(&mut self.has_unreported_demand, true)
    }

    /// Returns whether a request that has got a slot wakes the revision, and no report of a wake is pending.
    pub fn record_wake_from_disk(&mut self) -> bool {
        self.is_on_disk && self.in_flight == 1 && !std::mem::replace(&mut self.has_unreported_wake, true)
    }

    pub fn needs_takeover(&self) -> bool {
        self.has_queue() && self.ownership.could_gain_slots()
    }

    /// `None` ends the task that runs takeovers.
    pub fn begin_takeover(&mut self) -> Option<(AskPeers, u64)> {
        self.ownership.is_taking_over = self.needs_takeover();
        self.ownership.begin_takeover().filter(|_| self.ownership.is_taking_over)
    }

    pub fn update_meter(&mut self) {
        self.meter.set_concurrency(self.in_flight + self.queue.len() as u32);
    }

    pub fn demand(&self, revision: &Key) -> Demand {
        Demand {
            namespace: revision.namespace.clone(),
            revision: revision.name.clone(),
            in_flight: self.in_flight,
            queued: self.queue.len() as u32,
        }
    }

    /// The load since the last call, if there was any. The counts of responses are left at 0.
    pub fn take_load(&mut self, revision: &Key) -> Option<Load> {
        self.peak_queue_length = self.queue.len();
        self.has_unreported_wake &= self.in_flight == 0 && self.queue.is_empty();
        let (concurrency, requests) = self.meter.take()?;
        let busy = self.active_instances().map(|instance| instance.id.clone()).collect();
        Some(Load { now: self.demand(revision), concurrency, requests, busy, answered: 0, failed: 0 })
    }

    fn active_instances(&self) -> impl Iterator<Item = &Arc<TrackedInstance>> {
        self.instances.values().filter(|instance| instance.active() > 0)
    }
}
