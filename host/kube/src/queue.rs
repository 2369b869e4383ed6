//! Work by key. A key waits at most once, is never worked on twice at a time, and is retried when it fails.

#[cfg(test)]
mod tests;
mod worker;

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    fmt::Display,
    hash::Hash,
    panic::AssertUnwindSafe,
    time::Duration,
};

use anyhow::anyhow;
use ebb_net::Backoff;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};

pub use self::worker::without_worker_slot;
use self::worker::{TIME_LIMIT, Worker, Workers};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(30));

/// For work that a quota or somebody else's object blocks. No watch tells when that ends.
pub const BLOCKED_RETRY: Duration = Duration::from_secs(10);

/// While other work waits, background work gets one start in this many.
const BACKGROUND_SHARE: u32 = 8;

/// While normal work waits, new work gets one start in this many. One new Service must lead to fewer reconciles than
/// that, or Services would be begun faster than they are finished.
const NEW_WORK_SHARE: u32 = 16 * BACKGROUND_SHARE;

/// The value is when to reconcile again even if nothing changes.
pub type ReconcileResult = anyhow::Result<Option<Duration>>;

/// The shortest of several times to come back after.
pub fn soonest<const N: usize>(waits: [Option<Duration>; N]) -> Option<Duration> {
    waits.into_iter().flatten().min()
}

pub struct Queue<T> {
    /// `None` while nothing runs the queue.
    state: Mutex<Option<State<T>>>,
    added: Notify,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Priority {
    Urgent,
    Normal,
    New,
    Background,
}

struct State<T> {
    /// By priority. They may also hold keys that are no longer pending.
    order: [VecDeque<T>; 4],
    pending: HashMap<T, Priority>,
    starts: u32,
    defers_new_until: Option<Instant>,
    running: HashSet<T>,
    timers: HashMap<T, Instant>,
    due: BTreeSet<(Instant, T)>,
    retries: HashMap<T, Backoff>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { state: Mutex::new(None), added: Notify::new() }
    }
}

struct Running<'a, T>(&'a Queue<T>);

impl<T> Drop for Running<'_, T> {
    fn drop(&mut self) {
        *self.0.state.lock() = None;
    }
}

impl<T: Clone + Ord + Hash + Display> Queue<T> {
    pub fn add(&self, key: T) {
        self.with(|state| state.add(key, Priority::Normal));
        self.added.notify_one();
    }

    /// Adds `key` now, and again after each change. For the `feed` of [`Self::run`].
    pub async fn add_on_change<V>(&self, key: T, mut changes: watch::Receiver<V>) {
        self.add(key.clone());
        while changes.changed().await.is_ok() {
            self.add(key.clone());
        }
    }

    /// For a new Service, which leads to many reconciles. Those under way go first, so that the first of a large batch
    /// are ready early.
    pub fn add_new(&self, key: T) {
        self.with(|state| state.add(key, Priority::New));
        self.added.notify_one();
    }

    /// For work that probably changes nothing, or that nobody waits for.
    pub fn add_background(&self, key: T) {
        self.with(|state| state.add(key, Priority::Background));
        self.added.notify_one();
    }

    /// For this long, new work starts only in its share of the starts, or while nothing runs.
    pub fn defer_new(&self, time: Duration) {
        self.with(|state| state.defers_new_until = Some(Instant::now() + time));
    }

    /// Whether normal or new work is waiting for a worker.
    pub fn has_backlog(&self) -> bool {
        let priorities = [Priority::Normal, Priority::New];
        self.with(|state| priorities.iter().any(|priority| !state.order[*priority as usize].is_empty()))
            .unwrap_or(false)
    }

    /// For work that a request is waiting on.
    pub fn add_urgent(&self, key: T) {
        self.with(|state| state.add(key, Priority::Urgent));
        self.added.notify_one();
    }

    /// Works until dropped. What is added at other times is forgotten, so `feed` starts by adding everything.
    pub async fn run<F>(&self, workers: usize, feed: impl Future<Output = ()>, work: impl Fn(T) -> F)
    where
        F: Future<Output = ReconcileResult>,
    {
        *self.state.lock() = Some(State {
            order: Default::default(),
            pending: HashMap::new(),
            starts: 0,
            defers_new_until: None,
            running: HashSet::new(),
            timers: HashMap::new(),
            due: BTreeSet::new(),
            retries: HashMap::new(),
        });
        let _running = Running(self);
        let attempt = async |worker: Worker, key: T| {
            let outcome = match worker.run(AssertUnwindSafe(work(key.clone())).catch_unwind()).await {
                Some(Ok(outcome)) => outcome,
                Some(Err(_)) => Err(anyhow!("a bug in ebb caused a panic")),
                None => Err(anyhow!("no answer within {TIME_LIMIT:?}")),
            };
            self.with(|state| state.finish(key, outcome));
        };
        let dispatch = async {
            let (workers, mut attempts) = (Workers::new(workers), FuturesUnordered::new());
            loop {
                while let Some(worker) = workers.take() {
                    let Some(key) = self.with(State::start).flatten() else { break };
                    attempts.push(attempt(worker, key));
                }
                let timer = self.with(|state| state.next_deadline()).flatten().filter(|_| workers.has_room());
                // A fixed order makes the order of work repeatable. No branch can starve: each leads to the same next step.
                tokio::select! {
                    biased;
                    Some(()) = attempts.next() => {}
                    () = self.added.notified() => {}
                    () = workers.yielded.notified() => {}
                    () = sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
                }
            }
        };
        tokio::join!(feed, dispatch);
    }

    fn with<R>(&self, action: impl FnOnce(&mut State<T>) -> R) -> Option<R> {
        self.state.lock().as_mut().map(action)
    }
}

impl<T: Clone + Ord + Hash + Display> State<T> {
    fn add(&mut self, key: T, priority: Priority) {
        if self.pending.get(&key).is_none_or(|known| priority < *known) {
            self.pending.insert(key.clone(), priority);
            self.order[priority as usize].push_back(key);
        }
    }

    fn start(&mut self) -> Option<T> {
        while self.due.first().is_some_and(|(time, _)| *time <= Instant::now()) {
            let (_, key) = self.due.pop_first()?;
            self.add(key, Priority::Normal);
        }
        loop {
            let share = match self.starts {
                starts if starts % BACKGROUND_SHARE == BACKGROUND_SHARE - 1 => Some(Priority::Background),
                starts if starts == NEW_WORK_SHARE - 2 => Some(Priority::New),
                _ => None,
            };
            let is_free = self.new_work_waits_until().is_none_or(|until| until <= Instant::now());
            let idle = is_free.then_some([Priority::New, Priority::Background]).into_iter().flatten();
            let mut priorities = [Priority::Urgent].into_iter().chain(share).chain([Priority::Normal]).chain(idle);
            let key = priorities.find_map(|priority| self.order[priority as usize].pop_front())?;
            if !self.running.contains(&key) && self.pending.remove(&key).is_some() {
                self.starts = (self.starts + 1) % NEW_WORK_SHARE;
                self.timers.remove(&key).map(|time| self.due.remove(&(time, key.clone())));
                self.running.insert(key.clone());
                return Some(key);
            }
        }
    }

    /// Until when new work waits for what is running.
    fn new_work_waits_until(&self) -> Option<Instant> {
        let is_busy = !self.running.is_empty() && !self.order[Priority::New as usize].is_empty();
        self.defers_new_until.filter(|_| is_busy)
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.due.first().map(|(time, _)| *time).into_iter().chain(self.new_work_waits_until()).min()
    }

    fn finish(&mut self, key: T, outcome: ReconcileResult) {
        self.running.remove(&key);
        let mut backoff = self.retries.remove(&key).unwrap_or(BACKOFF);
        let delay = outcome.unwrap_or_else(|error| {
            // One failure is usually a race with a deletion.
            match backoff.failures() {
                0 => tracing::debug!("{key}: {error:#}"),
                _ => tracing::warn!("{key}: {error:#}"),
            }
            let delay = backoff.next_delay();
            self.retries.insert(key.clone(), backoff);
            Some(delay)
        });
        if let Some(priority) = self.pending.get(&key) {
            self.order[*priority as usize].push_back(key);
        } else if let Some(time) = delay.and_then(|delay| Instant::now().checked_add(delay)) {
            self.timers.insert(key.clone(), time);
            self.due.insert((time, key));
        }
    }
}
