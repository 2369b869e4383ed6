//! Work by key. A key waits at most once, is never worked on twice at a time, and is retried when it fails.

mod worker;

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    fmt::Display,
    hash::Hash,
    panic::AssertUnwindSafe,
    time::Duration,
};

use anyhow::anyhow;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

pub use self::worker::yielding;
use self::worker::{TIME_LIMIT, Worker, Workers};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(30);

/// While there is new work, one start in this many is for the work that can wait.
const SHARE: u32 = 8;

/// While work is under way, one start in this many begins more. A beginning must lead to fewer starts than that.
const SHARE_OF_BEGINNINGS: u32 = 16 * SHARE;

/// When to come back even if nothing changes.
pub type Outcome = anyhow::Result<Option<Duration>>;

pub struct Queue<T> {
    /// `None` while nothing runs the queue.
    state: Mutex<Option<State<T>>>,
    added: Notify,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Lane {
    First,
    Now,
    Next,
    Later,
}

struct State<T> {
    /// By lane. They may also hold keys that are no longer wanted.
    order: [VecDeque<T>; 4],
    wanted: HashMap<T, Lane>,
    starts: u32,
    gives_way_until: Option<Instant>,
    running: HashSet<T>,
    timers: HashMap<T, Instant>,
    due: BTreeSet<(Instant, T)>,
    retries: HashMap<T, Duration>,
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
        self.with(|state| state.add(key, Lane::Now));
        self.added.notify_one();
    }

    /// For work that leads to much more. What has begun is finished first, so that of many, the first are done early.
    pub fn add_next(&self, key: T) {
        self.with(|state| state.add(key, Lane::Next));
        self.added.notify_one();
    }

    /// For work that probably changes nothing, or that nobody waits for.
    pub fn add_later(&self, key: T) {
        self.with(|state| state.add(key, Lane::Later));
        self.added.notify_one();
    }

    /// For this long, work that leads to much more is begun only in its share of the starts, or while nothing runs.
    pub fn give_way(&self, time: Duration) {
        self.with(|state| state.gives_way_until = Some(Instant::now() + time));
    }

    /// Whether new work is waiting for its turn.
    pub fn has_backlog(&self) -> bool {
        let lanes = [Lane::Now, Lane::Next];
        self.with(|state| lanes.iter().any(|lane| !state.order[*lane as usize].is_empty())).unwrap_or(false)
    }

    /// For work that a request is waiting on.
    pub fn add_first(&self, key: T) {
        self.with(|state| state.add(key, Lane::First));
        self.added.notify_one();
    }

    /// Works until dropped. What is added at other times is forgotten, so `feed` starts by adding everything.
    pub async fn run(&self, width: usize, feed: impl Future<Output = ()>, work: impl AsyncFn(&T) -> Outcome) {
        *self.state.lock() = Some(State {
            order: Default::default(),
            wanted: HashMap::new(),
            starts: 0,
            gives_way_until: None,
            running: HashSet::new(),
            timers: HashMap::new(),
            due: BTreeSet::new(),
            retries: HashMap::new(),
        });
        let _running = Running(self);
        let attempt = async |worker: Worker, key: T| {
            let outcome = match worker.run(AssertUnwindSafe(work(&key)).catch_unwind()).await {
                Some(Ok(outcome)) => outcome,
                Some(Err(_)) => Err(anyhow!("a bug in ebb caused a panic")),
                None => Err(anyhow!("no answer within {TIME_LIMIT:?}")),
            };
            self.with(|state| state.finish(key, outcome));
        };
        let dispatch = async {
            let (workers, mut attempts) = (Workers::new(width), FuturesUnordered::new());
            loop {
                while let Some(worker) = workers.take() {
                    let Some(key) = self.with(State::start).flatten() else { break };
                    attempts.push(attempt(worker, key));
                }
                let timer = self.with(|state| state.next_alarm()).flatten().filter(|_| workers.has_room());
                tokio::select! {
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
    fn add(&mut self, key: T, lane: Lane) {
        if self.wanted.get(&key).is_none_or(|known| lane < *known) {
            self.wanted.insert(key.clone(), lane);
            self.order[lane as usize].push_back(key);
        }
    }

    fn start(&mut self) -> Option<T> {
        while self.due.first().is_some_and(|(time, _)| *time <= Instant::now()) {
            let (_, key) = self.due.pop_first()?;
            self.add(key, Lane::Now);
        }
        loop {
            let share = match self.starts {
                starts if starts % SHARE == SHARE - 1 => Some(Lane::Later),
                starts if starts == SHARE_OF_BEGINNINGS - 2 => Some(Lane::Next),
                _ => None,
            };
            let is_free = self.holds_until().is_none_or(|until| until <= Instant::now());
            let idle = is_free.then_some([Lane::Next, Lane::Later]).into_iter().flatten();
            let mut lanes = [Lane::First].into_iter().chain(share).chain([Lane::Now]).chain(idle);
            let key = lanes.find_map(|lane| self.order[lane as usize].pop_front())?;
            if !self.running.contains(&key) && self.wanted.remove(&key).is_some() {
                self.starts = (self.starts + 1) % SHARE_OF_BEGINNINGS;
                self.timers.remove(&key).map(|time| self.due.remove(&(time, key.clone())));
                self.running.insert(key.clone());
                return Some(key);
            }
        }
    }

    /// Until when beginnings wait for what is running.
    fn holds_until(&self) -> Option<Instant> {
        let is_busy = !self.running.is_empty() && !self.order[Lane::Next as usize].is_empty();
        self.gives_way_until.filter(|_| is_busy)
    }

    fn next_alarm(&self) -> Option<Instant> {
        self.due.first().map(|(time, _)| *time).into_iter().chain(self.holds_until()).min()
    }

    fn finish(&mut self, key: T, outcome: Outcome) {
        self.running.remove(&key);
        let last_retry = self.retries.remove(&key);
        let delay = outcome.unwrap_or_else(|error| {
            let delay = last_retry.map_or(FIRST_RETRY, |last| LAST_RETRY.min(last * 2));
            // One failure is usually a race with a deletion.
            match last_retry {
                None => tracing::debug!("{key}: {error:#}"),
                Some(_) => tracing::warn!("{key}: {error:#}"),
            }
            self.retries.insert(key.clone(), delay);
            Some(delay)
        });
        if let Some(lane) = self.wanted.get(&key) {
            self.order[*lane as usize].push_back(key);
        } else if let Some(time) = delay.and_then(|delay| Instant::now().checked_add(delay)) {
            self.timers.insert(key.clone(), time);
            self.due.insert((time, key));
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;

    /// The millisecond at which each piece of work started. Each takes 10.
    async fn starts(
        width: usize,
        feed: impl AsyncFnOnce(&Queue<char>),
        outcome: impl Fn(usize) -> Outcome,
    ) -> Vec<(char, u128)> {
        let (queue, log, start) = (Queue::default(), Mutex::new(Vec::new()), Instant::now());
        let work = async |key: &char| {
            log.lock().push((*key, start.elapsed().as_millis()));
            sleep(Duration::from_millis(10)).await;
            outcome(log.lock().len())
        };
        timeout(Duration::from_secs(100), queue.run(width, feed(&queue), work)).await.unwrap_err();
        log.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn key_added_while_it_runs_runs_once_more_afterwards() {
        let feed = async |queue: &Queue<char>| {
            queue.add('a');
            sleep(Duration::from_millis(5)).await;
            "aab".chars().for_each(|key| queue.add(key));
        };
        assert_eq!(starts(4, feed, |_| Ok(None)).await, [('a', 0), ('b', 5), ('a', 10)]);
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_yields_holds_no_place_and_has_no_limit_on_time_until_it_resumes() {
        let (queue, log, start) = (Queue::default(), Mutex::new(Vec::new()), Instant::now());
        let work = async |key: &char| {
            if key.is_uppercase() {
                yielding(sleep(2 * TIME_LIMIT)).await;
            }
            log.lock().push((*key, start.elapsed().as_secs()));
            sleep(if *key == 'B' { 9 * TIME_LIMIT } else { Duration::from_secs(1) }).await;
            Ok(None)
        };
        let feed = async { "ABc".chars().for_each(|key| queue.add(key)) };
        timeout(Duration::from_secs(310), queue.run(1, feed, work)).await.unwrap_err();
        assert_eq!(log.into_inner(), [('c', 0), ('A', 120), ('B', 121), ('B', 301)]);
    }

    #[tokio::test(start_paused = true)]
    async fn urgent_key_passes_the_others() {
        let feed = async |queue: &Queue<char>| {
            "abc".chars().for_each(|key| queue.add(key));
            queue.add_first('c');
        };
        assert_eq!(starts(1, feed, |_| Ok(None)).await, [('c', 0), ('a', 10), ('b', 20)]);
    }

    #[tokio::test(start_paused = true)]
    async fn urgent_key_that_is_running_is_next() {
        let feed = async |queue: &Queue<char>| {
            "abcde".chars().for_each(|key| queue.add(key));
            sleep(Duration::from_millis(15)).await;
            queue.add_first('d');
            "fg".chars().for_each(|key| queue.add(key));
        };
        let order = String::from_iter(starts(2, feed, |_| Ok(None)).await.into_iter().map(|(key, _)| key));
        assert!(order.rfind('d') < order.find('f'), "{order}");
    }

    #[tokio::test(start_paused = true)]
    async fn new_work_goes_ahead_of_a_resync_and_does_not_starve_it() {
        let feed = async |queue: &Queue<char>| {
            "wxyz".chars().for_each(|key| queue.add_later(key));
            "azbcdefgh".chars().for_each(|key| queue.add(key));
        };
        let order = String::from_iter(starts(1, feed, |_| Ok(None)).await.into_iter().map(|(key, _)| key));
        assert_eq!(order, "azbcdefwghxy");
    }

    #[tokio::test(start_paused = true)]
    async fn work_under_way_goes_ahead_of_beginnings_and_does_not_starve_them() {
        let feed = async |queue: &Queue<char>| {
            queue.add_later('z');
            "ab".chars().for_each(|key| queue.add_next(key));
            assert!(queue.has_backlog());
            ('\u{100}'..).take(200).for_each(|key| queue.add(key));
        };
        let starts = starts(1, feed, |_| Ok(None)).await;
        let turn = |key| starts.iter().position(|(started, _)| *started == key).unwrap();
        assert_eq!(['z', 'a', 'b'].map(turn), [7, 126, 202]);
    }

    #[tokio::test(start_paused = true)]
    async fn while_giving_way_beginnings_go_one_at_a_time_and_other_work_does_not_wait() {
        let feed = async |queue: &Queue<char>| {
            queue.give_way(Duration::from_millis(25));
            "abcd".chars().for_each(|key| queue.add_next(key));
            "xy".chars().for_each(|key| queue.add(key));
        };
        let expected = [('x', 0), ('y', 0), ('a', 10), ('b', 20), ('c', 25), ('d', 25)];
        assert_eq!(starts(4, feed, |_| Ok(None)).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_and_panics_back_off_and_delays_are_kept() {
        let outcome = |count| match count {
            1 => Err(anyhow!("failed")),
            2 => panic!("a bug"),
            3 => Ok(Some(Duration::from_secs(1))),
            _ => Ok(None),
        };
        let starts = starts(1, async |queue: &Queue<char>| queue.add('a'), outcome).await;
        assert_eq!(starts, [('a', 0), ('a', 60), ('a', 170), ('a', 1180)]);
    }
}
