//! Decides which components are compiled now.
//!
//! Small and large components have separate lanes, so that one which takes a moment never waits for one which takes a
//! minute. In each lane the most urgent goes first, and then the one that has waited longest.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{code_store::Key, priority::Priority};

/// A component in Rust or Go is smaller, and one with an interpreter inside is larger.
const LARGE_BYTES: usize = 4 << 20;

pub struct Queue {
    small_at_once: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    next_id: u64,
    jobs: BTreeMap<u64, Job>,
}

struct Job {
    key: Key,
    is_large: bool,
    priority: Priority,
    is_running: bool,
    started: Arc<Notify>,
}

/// A place in the queue, and later the right to compile. Dropping it lets the next job start.
pub struct Ticket<'a> {
    queue: &'a Queue,
    id: u64,
}

impl Queue {
    pub fn new(small_at_once: usize) -> Self {
        Self { small_at_once, state: Mutex::default() }
    }

    /// No two jobs with one key run at once. The second starts as soon as the first has ended, to take its result.
    pub async fn wait(&self, key: Key, bytes: usize, priority: &Priority) -> Ticket<'_> {
        let (started, mut changes) = (Arc::new(Notify::new()), priority.subscribe());
        let is_large = bytes >= LARGE_BYTES;
        let job = Job { key, is_large, priority: priority.clone(), is_running: false, started: started.clone() };
        let ticket = {
            let mut state = self.state.lock();
            state.next_id += 1;
            let id = state.next_id;
            state.jobs.insert(id, job);
            Ticket { queue: self, id }
        };
        loop {
            self.start_jobs(&mut self.state.lock());
            tokio::select! {
                () = started.notified() => return ticket,
                _ = changes.changed() => {}
            }
        }
    }

    fn start_jobs(&self, state: &mut State) {
        loop {
            let running = Vec::from_iter(state.jobs.values().filter(|job| job.is_running));
            let waiting = state.jobs.iter().filter(|(_, job)| !job.is_running && self.has_room(job, &running));
            let next = waiting.max_by_key(|(id, job)| (job.priority.get(), Reverse(**id))).map(|(id, _)| *id);
            let Some(job) = next.and_then(|id| state.jobs.get_mut(&id)) else { return };
            job.start();
        }
    }

    fn has_room(&self, job: &Job, running: &[&Job]) -> bool {
        let mut in_lane = running.iter().filter(|other| other.is_large == job.is_large);
        if running.iter().any(|other| other.key == job.key) {
            false
        } else if job.is_large {
            // One uses every core and much memory, so another starts only if it is more urgent.
            in_lane.all(|other| other.priority.get() < job.priority.get())
        } else {
            in_lane.count() < self.small_at_once
        }
    }
}

impl Job {
    fn start(&mut self) {
        self.is_running = true;
        self.started.notify_one();
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        if let Some(ended) = state.jobs.remove(&self.id).filter(|job| job.is_running) {
            if let Some(same) = state.jobs.values_mut().find(|job| job.key == ended.key) {
                same.start();
            }
            self.queue.start_jobs(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use futures::FutureExt;

    use super::*;
    use crate::priority::Urgency::{self, Active, Idle, Wanted};

    type Waiting<'a> = Pin<Box<dyn Future<Output = Ticket<'a>> + 'a>>;

    fn job(queue: &Queue, key: u8, bytes: usize, urgency: Urgency) -> (Waiting<'_>, Priority) {
        let priority = Priority::new(urgency);
        let shared = priority.clone();
        (Box::pin(async move { queue.wait([key; 32], bytes, &shared).await }), priority)
    }

    fn started<'a>((waiting, _): &mut (Waiting<'a>, Priority)) -> Option<Ticket<'a>> {
        waiting.now_or_never()
    }

    #[test]
    fn the_most_urgent_goes_first_and_then_the_oldest() {
        let queue = Queue::new(1);
        let mut running = started(&mut job(&queue, 9, 1, Idle));
        let mut jobs = [(0, Idle), (1, Idle), (2, Active), (3, Idle), (4, Wanted)]
            .map(|(key, urgency)| job(&queue, key, 1, urgency));
        assert!(jobs.iter_mut().all(|job| started(job).is_none()));
        jobs[3].1.raise(Wanted);
        for index in [3, 4, 2, 0, 1] {
            drop(running);
            running = started(&mut jobs[index]);
            assert!(running.is_some(), "{index}");
        }
    }

    #[test]
    fn a_large_job_holds_up_neither_a_small_one_nor_a_more_urgent_one() {
        let queue = Queue::new(1);
        let _running = started(&mut job(&queue, 0, LARGE_BYTES, Idle)).unwrap();
        let mut large = job(&queue, 1, LARGE_BYTES, Idle);
        assert!(started(&mut large).is_none());
        assert!(started(&mut job(&queue, 2, 1, Idle)).is_some());
        large.1.raise(Wanted);
        assert!(started(&mut large).is_some());
    }

    #[test]
    fn a_job_for_the_same_bytes_follows_the_first_and_a_cancelled_one_takes_no_room() {
        let queue = Queue::new(1);
        let first = started(&mut job(&queue, 0, 1, Idle)).unwrap();
        let [mut cancelled, mut other, mut same] = [1, 2, 0].map(|key| job(&queue, key, 1, Idle));
        assert!([&mut cancelled, &mut other, &mut same].into_iter().all(|job| started(job).is_none()));
        drop((cancelled, first));
        assert!(started(&mut other).is_none());
        assert!(started(&mut same).is_some());
        assert!(started(&mut other).is_some());
    }
}
