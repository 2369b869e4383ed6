//! A revision's pods, and the requests that they are answering.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use ebb_sandbox::autoscaler;
use fastrand::Rng;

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
    /// When each running request ends, and on which pod.
    running: BinaryHeap<Reverse<(u64, usize)>>,
    has_started_one: bool,
}

#[derive(Clone, Copy, Default)]
struct Pod {
    requests: u32,
    is_draining: bool,
}

impl Pods {
    pub fn new(ready: u32, startup: u64, container_concurrency: u32) -> Self {
        Self {
            startup,
            slots: if container_concurrency == 0 { u32::MAX } else { container_concurrency },
            starting: VecDeque::new(),
            ready: (0..ready as usize).collect(),
            all: vec![Pod::default(); ready as usize],
            vacant: Vec::new(),
            running: BinaryHeap::new(),
            has_started_one: false,
        }
    }

    pub fn observe(&self) -> autoscaler::Pods {
        let (ready, starting) = (self.ready.len() as u32, self.starting.len() as u32);
        let startup_ms = self.has_started_one.then_some((self.startup / 1000) as u32);
        autoscaler::Pods { ready, starting, desired: ready + starting, startup_ms }
    }

    /// Starting, ready or draining.
    pub fn existing(&self) -> u32 {
        (self.starting.len() + self.all.len() - self.vacant.len()) as u32
    }

    pub fn in_flight(&self) -> u32 {
        self.running.len() as u32
    }

    pub fn next_event(&self) -> Option<u64> {
        self.running.peek().map(|Reverse((end, _))| *end).into_iter().chain(self.starting.front().copied()).min()
    }

    /// Ends the requests and the starts that are due. Returns whether a pod became ready.
    pub fn advance(&mut self, now: u64) -> bool {
        while let Some(&Reverse((_, index))) = self.running.peek().filter(|Reverse((end, _))| *end <= now) {
            self.running.pop();
            self.all[index].requests -= 1;
            self.remove_if_drained(index);
        }
        let started = self.starting.partition_point(|ready| *ready <= now);
        for _ in self.starting.drain(..started) {
            let index = self.vacant.pop().unwrap_or(self.all.len());
            self.all.resize(self.all.len().max(index + 1), Pod::default());
            self.all[index] = Pod::default();
            self.ready.push(index);
        }
        self.has_started_one |= started > 0;
        started > 0
    }

    /// Gives a request to a pod, if one has room. As in the proxy, that is the less busy of two chosen at random.
    pub fn assign(&mut self, end: u64, random: &mut Rng) -> bool {
        let requests = |index: &&usize| self.all[**index].requests;
        let has_room = |index: &&usize| requests(index) < self.slots;
        let pair = [random.choice(&self.ready), random.choice(&self.ready)];
        let chosen = pair.into_iter().flatten().filter(has_room).min_by_key(requests);
        let Some(&index) = chosen.or_else(|| self.ready.iter().find(has_room)) else { return false };
        self.all[index].requests += 1;
        self.running.push(Reverse((end, index)));
        true
    }

    /// Starting pods go first, then idle ones. A busy one finishes its requests.
    pub fn resize(&mut self, count: u32, now: u64) {
        let count = count as usize;
        self.starting.resize(count.saturating_sub(self.ready.len()), now + self.startup);
        if count < self.ready.len() {
            self.ready.sort_by_key(|index| self.all[*index].requests == 0);
            for index in self.ready.split_off(count) {
                self.all[index].is_draining = true;
                self.remove_if_drained(index);
            }
        }
    }

    fn remove_if_drained(&mut self, index: usize) {
        if let Pod { requests: 0, is_draining: true } = self.all[index] {
            self.vacant.push(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starting_and_idle_pods_go_first_and_a_busy_one_drains() {
        let (mut pods, mut random) = (Pods::new(2, 10, 1), Rng::with_seed(1));
        assert!(pods.assign(100, &mut random));
        pods.resize(3, 0);
        let counts = [2, 1, 0].map(|count| {
            pods.resize(count, 1);
            (pods.observe().ready, pods.existing())
        });
        assert_eq!(counts, [(2, 2), (1, 1), (0, 1)]);
        assert!(!pods.assign(100, &mut random));
        pods.advance(100);
        assert_eq!((pods.existing(), pods.next_event()), (0, None));
    }
}
