//! The pods' cores, which the requests that are computing on a pod share equally.

use std::collections::{BTreeMap, BTreeSet};

use crate::simulator::units::SECOND;

/// A request fails once it has lost this much time to the others on its pod. That is a revision's default timeout.
const MAX_DELAY: u64 = 300 * SECOND;

/// `T` is what the caller wants back when a request has finished computing.
pub struct Processors<T> {
    cores: f64,
    /// By the pod's index.
    pods: Vec<Processor<T>>,
    /// When the next request leaves each busy pod's processor.
    events: BTreeSet<(u64, usize)>,
    next_id: u64,
}

/// The `progress` at which a request is done, as bits, which sort as the numbers do; and a number of its own.
type Key = (u64, u64);

struct Processor<T> {
    /// Each with its deadline.
    requests: BTreeMap<Key, (u64, T)>,
    deadlines: BTreeSet<(u64, Key)>,
    /// The processor time that a request would have had by `updated`, had it been there since the pod was last idle.
    progress: f64,
    /// The processor time of all requests, by `updated`.
    used: f64,
    updated: u64,
}

pub struct Computed<T> {
    pub pod: usize,
    pub request: T,
    pub has_timed_out: bool,
}

impl<T> Processors<T> {
    pub fn new(cores: f64) -> Self {
        Self { cores, pods: Vec::new(), events: BTreeSet::new(), next_id: 0 }
    }

    pub fn next_event(&self) -> Option<u64> {
        self.events.first().map(|(time, _)| *time)
    }

    /// `work` is the time that the request needs with a core to itself.
    pub fn start(&mut self, pod: usize, now: u64, work: u64, request: T) {
        self.pods.resize_with(self.pods.len().max(pod + 1), Processor::new);
        self.next_id += 1;
        let (id, deadline) = (self.next_id, now + work + MAX_DELAY);
        self.change(pod, now, |processor| {
            let key = ((processor.progress + work as f64).to_bits(), id);
            processor.deadlines.insert((deadline, key));
            processor.requests.insert(key, (deadline, request));
        });
    }

    /// Takes a request that is done by `now`, or has timed out. `now` must not pass the next event.
    pub fn pop(&mut self, now: u64) -> Option<Computed<T>> {
        let &(_, pod) = self.events.first().filter(|(time, _)| *time <= now)?;
        let has_timed_out = self.pods[pod].next_end(self.cores)? > now;
        self.change(pod, now, |processor| {
            let key = if has_timed_out { processor.deadlines.first()?.1 } else { *processor.requests.keys().next()? };
            let (deadline, request) = processor.requests.remove(&key)?;
            processor.deadlines.remove(&(deadline, key));
            Some(Computed { pod, request, has_timed_out })
        })
    }

    /// The processor time that the pods with this index have used by `time`, which must not pass the next event.
    pub fn used(&self, pod: usize, time: u64) -> f64 {
        self.pods.get(pod).map_or(0.0, |processor| processor.used_by(time, self.cores))
    }

    fn change<R>(&mut self, pod: usize, now: u64, change: impl FnOnce(&mut Processor<T>) -> R) -> R {
        let processor = &mut self.pods[pod];
        if let Some(time) = processor.next_event(self.cores) {
            self.events.remove(&(time, pod));
        }
        processor.advance(now, self.cores);
        let result = change(processor);
        self.events.extend(processor.next_event(self.cores).map(|time| (time, pod)));
        result
    }
}

impl<T> Processor<T> {
    fn new() -> Self {
        Self { requests: BTreeMap::new(), deadlines: BTreeSet::new(), progress: 0.0, used: 0.0, updated: 0 }
    }

    /// The share of a core that each request gets.
    fn speed(&self, cores: f64) -> f64 {
        (cores / self.requests.len() as f64).min(1.0)
    }

    fn used_by(&self, time: u64, cores: f64) -> f64 {
        self.used + (time - self.updated) as f64 * cores.min(self.requests.len() as f64)
    }

    fn advance(&mut self, now: u64, cores: f64) {
        let gained = (now - self.updated) as f64 * self.speed(cores);
        self.progress = if self.requests.is_empty() { 0.0 } else { self.progress + gained };
        (self.used, self.updated) = (self.used_by(now, cores), now);
    }

    fn next_end(&self, cores: f64) -> Option<u64> {
        let (done, _) = self.requests.keys().next()?;
        Some(self.updated + ((f64::from_bits(*done) - self.progress) / self.speed(cores)).round() as u64)
    }

    fn next_event(&self, cores: f64) -> Option<u64> {
        Some(self.next_end(cores)?.min(self.deadlines.first()?.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts requests, each given as its pod, its start and its work. Returns the end of each that did not time out.
    fn ends<const N: usize>(processors: &mut Processors<usize>, requests: [(usize, u64, u64); N]) -> [Option<u64>; N] {
        let mut ends = [None; N];
        let mut run_until = |processors: &mut Processors<usize>, end| {
            while let Some(now) = processors.next_event().filter(|time| *time <= end) {
                let computed = processors.pop(now).unwrap();
                ends[computed.request] = (!computed.has_timed_out).then_some(now);
            }
        };
        for (number, (pod, start, work)) in requests.into_iter().enumerate() {
            run_until(processors, start);
            processors.start(pod, start, work, number);
        }
        run_until(processors, u64::MAX);
        ends
    }

    #[test]
    fn requests_slow_each_other_only_while_they_outnumber_their_pods_cores() {
        let requests = [(0, 0, 100), (1, 0, 100), (0, 40, 20)];
        let mut one_core = Processors::new(1.0);
        assert_eq!(ends(&mut one_core, requests), [Some(120), Some(100), Some(80)]);
        assert_eq!([0, 1, 2].map(|pod| one_core.used(pod, 500)), [120.0, 100.0, 0.0]);
        assert_eq!(ends(&mut Processors::new(2.0), requests), [Some(100), Some(100), Some(60)]);
        assert_eq!(ends(&mut Processors::new(0.5), requests), [Some(240), Some(200), Some(120)]);
    }

    #[test]
    fn a_request_that_times_out_leaves_the_core_to_the_others() {
        // The first two fail at 800 s, when the third has had 20 s of its 70.
        let requests = [(0, 0, 500 * SECOND), (0, 0, 500 * SECOND), (0, 740 * SECOND, 70 * SECOND)];
        assert_eq!(ends(&mut Processors::new(1.0), requests), [None, None, Some(850 * SECOND)]);
    }
}
