//! A revision's pods, and the requests that they are answering.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use ebb_sandbox::autoscaler;
use fastrand::Rng;

use super::processor::{Computed, Processors};
use crate::simulator::{standby::Standby, trace::Request};

pub struct Pods {
    startup: u64,
    /// The most requests that a pod takes.
    slots: u32,
    /// When each starting pod will be ready, the earliest first.
    starting: VecDeque<u64>,
    /// Indices into `all`.
    ready: Vec<usize>,
    /// Every pod that is ready or still finishing requests, and the vacant entries of pods that are gone.
    all: Vec<Pod>,
    vacant: Vec<usize>,
    /// The number of pods that have been ready.
    count: u64,
    in_flight: u32,
    /// The share of a request's time that it spends computing, which it does first.
    cpu_share: f64,
    computing: Processors<Running>,
    /// When each running request that needs no more processor time ends, and on which pod.
    requests: BinaryHeap<Reverse<(u64, usize, Running)>>,
    has_started_one: bool,
    standby: Option<Standby>,
    /// The pod in standby, which is not among the ready ones, and when it goes. It sleeps once it has no request.
    kept: Option<(usize, u64)>,
    /// A ready pod whose app is waking, and when it takes requests.
    waking: Option<(usize, u64)>,
}

#[derive(Clone, Copy, Default)]
struct Pod {
    /// Unlike its index, this is never used again.
    number: u64,
    requests: u32,
    is_draining: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Running {
    arrival: u64,
    start: u64,
    /// The part of its time that needs no processor.
    rest: u64,
}

/// A request that has ended.
#[derive(Clone, Copy)]
pub struct Response {
    pub arrival: u64,
    /// When it reached a pod, if it did.
    pub start: Option<u64>,
    pub has_failed: bool,
}

impl Pods {
    pub fn new(ready: u32, startup: u64, container_concurrency: u32, standby: Option<Standby>) -> Self {
        Self {
            startup,
            slots: if container_concurrency == 0 { u32::MAX } else { container_concurrency },
            starting: VecDeque::new(),
            ready: (0..ready as usize).collect(),
            all: (1..=ready.into()).map(|number| Pod { number, ..Pod::default() }).collect(),
            vacant: Vec::new(),
            count: ready.into(),
            in_flight: 0,
            cpu_share: 0.0,
            computing: Processors::new(1.0),
            requests: BinaryHeap::new(),
            has_started_one: false,
            standby,
            kept: None,
            waking: None,
        }
    }

    pub fn with_processor(self, cpu_share: f64, cores: f64) -> Self {
        Self { cpu_share, computing: Processors::new(cores), ..self }
    }

    pub fn observe(&self) -> autoscaler::Pods {
        let (ready, starting) = (self.ready.len() as u32, self.starting.len() as u32);
        let startup_ms = self.has_started_one.then_some((self.startup / 1000) as u32);
        autoscaler::Pods { ready, starting, desired: ready + starting, startup_ms }
    }

    /// Starting, ready or finishing requests.
    pub fn running(&self) -> u32 {
        (self.starting.len() + self.all.len() - self.vacant.len()) as u32 - self.asleep()
    }

    pub fn asleep(&self) -> u32 {
        self.kept.is_some_and(|(index, _)| self.all[index].requests == 0).into()
    }

    pub fn is_in_standby(&self) -> bool {
        self.kept.is_some()
    }

    /// Whether the only pod that could take a request is asleep, or still waking.
    pub fn needs_wake(&self) -> bool {
        self.asleep() > 0 || (self.waking.is_some() && self.ready.len() == 1)
    }

    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Each ready pod's number, and a running total of its processor time. `time` must not pass the next event.
    pub fn processor_times(&self, time: u64) -> impl Iterator<Item = (u64, f64)> {
        self.ready.iter().map(move |index| (self.all[*index].number, self.computing.used(*index, time)))
    }

    pub fn next_event(&self) -> Option<u64> {
        let request_end = self.requests.peek().map(|Reverse((end, ..))| *end);
        let [standby_end, wake_end] = [self.kept, self.waking].map(|pod| pod.map(|(_, time)| time));
        let start_end = self.starting.front().copied();
        [request_end, self.computing.next_event(), start_end, standby_end, wake_end].into_iter().flatten().min()
    }

    /// Ends the requests, the starts, the wake and the standby that are due. Returns whether a pod became ready.
    pub fn advance(&mut self, now: u64, mut on_end: impl FnMut(Response)) -> bool {
        while let Some(Computed { pod, request, has_timed_out }) = self.computing.pop(now) {
            if has_timed_out {
                on_end(self.end_request(pod, request, true));
            } else {
                self.requests.push(Reverse((now + request.rest, pod, request)));
            }
        }
        while let Some(&Reverse((_, index, request))) = self.requests.peek().filter(|Reverse((end, ..))| *end <= now) {
            self.requests.pop();
            on_end(self.end_request(index, request, false));
        }
        self.waking.take_if(|(_, end)| *end <= now);
        if let Some((index, _)) = self.kept.take_if(|(_, end)| *end <= now) {
            self.drain(index);
        }
        let started = self.starting.partition_point(|ready| *ready <= now);
        for _ in self.starting.drain(..started) {
            let index = self.vacant.pop().unwrap_or(self.all.len());
            self.all.resize(self.all.len().max(index + 1), Pod::default());
            self.count += 1;
            self.all[index] = Pod { number: self.count, ..Pod::default() };
            self.ready.push(index);
        }
        self.has_started_one |= started > 0;
        started > 0
    }

    /// Gives a request to a pod, if one has room. As in the proxy, that is the less busy of two chosen at random.
    pub fn assign(&mut self, request: Request, now: u64, random: &mut Rng) -> bool {
        let requests = |index: &&usize| self.all[**index].requests;
        let has_room =
            |index: &&usize| requests(index) < self.slots && self.waking.is_none_or(|(pod, _)| pod != **index);
        let pair = [random.choice(&self.ready), random.choice(&self.ready)];
        let chosen = pair.into_iter().flatten().filter(has_room).min_by_key(requests);
        let Some(&index) = chosen.or_else(|| self.ready.iter().find(has_room)) else { return false };
        self.all[index].requests += 1;
        self.in_flight += 1;
        let work = (request.duration as f64 * self.cpu_share) as u64;
        let running = Running { arrival: request.arrival, start: now, rest: request.duration - work };
        if work > 0 {
            self.computing.start(index, now, work, running);
        } else {
            self.requests.push(Reverse((now + running.rest, index, running)));
        }
        true
    }

    /// Starting pods go first, then idle ones. A busy one finishes its requests.
    pub fn resize(&mut self, count: u32, now: u64) {
        let count = count as usize;
        if count > 0 {
            self.wake(now);
        }
        self.starting.resize(count.saturating_sub(self.ready.len()), now + self.startup);
        if count < self.ready.len() {
            self.ready.sort_by_key(|index| self.all[*index].requests == 0);
            let mut removed = self.ready.split_off(count).into_iter();
            self.waking.take_if(|(index, _)| !self.ready.contains(index));
            if let Some(standby) = self.standby.filter(|_| count == 0) {
                self.kept = removed.next().map(|index| (index, now.saturating_add(standby.duration)));
            }
            removed.for_each(|index| self.drain(index));
        }
    }

    /// Policies see the pod as ready at once, since Kubernetes has done so all along.
    fn wake(&mut self, now: u64) {
        let wake_time = self.standby.filter(|_| self.asleep() > 0).map_or(0, |standby| standby.wake_time);
        if let Some((index, _)) = self.kept.take() {
            self.ready.push(index);
            self.waking = Some((index, now + wake_time));
        }
    }

    fn end_request(&mut self, index: usize, request: Running, has_failed: bool) -> Response {
        self.all[index].requests -= 1;
        self.in_flight -= 1;
        self.remove_if_drained(index);
        Response { arrival: request.arrival, start: Some(request.start), has_failed }
    }

    fn drain(&mut self, index: usize) {
        self.all[index].is_draining = true;
        self.remove_if_drained(index);
    }

    fn remove_if_drained(&mut self, index: usize) {
        if let Pod { requests: 0, is_draining: true, .. } = self.all[index] {
            self.vacant.push(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use ebb_api::standby::Mode;

    use super::*;

    const REQUEST: Request = Request { arrival: 0, duration: 100 };

    #[test]
    fn starting_and_idle_pods_go_first_and_a_busy_one_drains() {
        let (mut pods, mut random) = (Pods::new(2, 10, 1, None), Rng::with_seed(1));
        assert!(pods.assign(REQUEST, 0, &mut random));
        pods.resize(3, 0);
        let counts = [2, 1, 0].map(|count| {
            pods.resize(count, 1);
            (pods.observe().ready, pods.running())
        });
        assert_eq!(counts, [(2, 2), (1, 1), (0, 1)]);
        assert!(!pods.assign(REQUEST, 0, &mut random));
        pods.advance(100, drop);
        assert_eq!((pods.running(), pods.next_event()), (0, None));
    }

    const STANDBY: Option<Standby> = Some(Standby { mode: Mode::Stopped, duration: 500, wake_time: 3 });

    #[test]
    fn a_pod_that_is_still_starting_does_not_stand_by() {
        let mut pods = Pods::new(0, 10, 1, STANDBY);
        pods.resize(1, 0);
        pods.resize(0, 5);
        assert_eq!((pods.running(), pods.asleep(), pods.next_event()), (0, 0, None));
    }

    #[test]
    fn a_pod_in_standby_finishes_its_request_and_then_sleeps_unseen_by_the_policy() {
        let (mut pods, mut random) = (Pods::new(2, 10, 1, STANDBY), Rng::with_seed(1));
        assert!(pods.assign(REQUEST, 0, &mut random));
        pods.resize(0, 1);
        assert_eq!((pods.running(), pods.asleep(), pods.observe().desired), (1, 0, 0));
        pods.advance(100, drop);
        assert_eq!((pods.running(), pods.asleep(), pods.observe().desired), (0, 1, 0));
        assert_eq!(pods.next_event(), Some(501));
        pods.advance(501, drop);
        assert_eq!((pods.running(), pods.asleep(), pods.next_event()), (0, 0, None));
    }
}
