//! While work is waiting, a status that only tells of progress is held back. Most are then never written, because the
//! object is ready first.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use ebb_api::status::{Condition, ConditionStatus, HasConditions, READY};
use parking_lot::Mutex;
use tokio::time::Instant;

const LONGEST_DELAY: Duration = Duration::from_secs(15);

/// Since when each task has held a status back.
pub struct Pacer<T>(Mutex<HashMap<T, Instant>>);

/// For one run of a task.
pub struct Pace {
    is_hurried: bool,
    has_held_back: AtomicBool,
}

impl<T> Default for Pacer<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Eq + Hash> Pacer<T> {
    pub fn begin(&self, task: &T, has_backlog: bool) -> Pace {
        let is_overdue = self.0.lock().get(task).is_some_and(|since| since.elapsed() >= LONGEST_DELAY);
        Pace { is_hurried: has_backlog && !is_overdue, has_held_back: false.into() }
    }

    /// Returns whether the task must run again.
    pub fn end(&self, task: &T, pace: &Pace) -> bool {
        let has_held_back = pace.has_held_back.load(Relaxed);
        match has_held_back {
            true => drop(self.0.lock().entry(task.clone()).or_insert_with(Instant::now)),
            false => drop(self.0.lock().remove(task)),
        }
        has_held_back
    }
}

impl Pace {
    /// `ready` is the condition of the status that would be written. No other reconciler may need that status.
    pub fn holds_back(&self, object: &impl HasConditions, ready: &Condition) -> bool {
        let is_progress =
            [&object.condition(READY), ready].iter().all(|condition| condition.status == ConditionStatus::Unknown);
        self.has_held_back.store(self.is_hurried && is_progress, Relaxed);
        self.is_hurried && is_progress
    }
}

#[cfg(test)]
mod tests {
    use ebb_api::serving::Service;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_progress_waits_and_only_for_a_while() {
        let (pacer, waiting) = (Pacer::default(), Condition::waiting("Deploying", ""));
        let run = |has_backlog, ready: &Condition| {
            let pace = pacer.begin(&'a', has_backlog);
            assert_eq!(pace.holds_back(&Service::default(), ready), pacer.end(&'a', &pace));
            pace.has_held_back.into_inner()
        };
        assert!(!run(false, &waiting) && !run(true, &Condition::ok()) && !run(true, &Condition::failed("Crash", "")));
        assert!(run(true, &waiting));
        tokio::time::advance(LONGEST_DELAY).await;
        assert!(!run(true, &waiting));
    }
}
