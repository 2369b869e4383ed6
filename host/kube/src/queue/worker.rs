//! Limits how many keys a queue works on at once, and for how long.

use std::{pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until, timeout},
};

/// A request to the API server can hang, and its key would then never be worked on again.
pub const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Work keeps its slot during a shorter wait, so that the order of the queue holds.
const SHORT_WAIT: Duration = Duration::from_millis(100);

tokio::task_local! {
    static WORKER: Arc<Worker>;
}

pub struct Workers {
    slots: Arc<Semaphore>,
    /// Notified when work that has not ended gives up its slot.
    pub yielded: Notify,
}

pub struct Worker {
    workers: Arc<Workers>,
    /// With the time at which it was taken.
    slot: Mutex<Option<(OwnedSemaphorePermit, Instant)>>,
}

impl Workers {
    pub fn new(count: usize) -> Arc<Self> {
        Arc::new(Self { slots: Arc::new(Semaphore::new(count)), yielded: Notify::new() })
    }

    pub fn has_room(&self) -> bool {
        self.slots.available_permits() > 0
    }

    pub fn take(self: &Arc<Self>) -> Option<Worker> {
        let permit = self.slots.clone().try_acquire_owned().ok()?;
        Some(Worker { workers: self.clone(), slot: Mutex::new(Some((permit, Instant::now()))) })
    }
}

impl Worker {
    /// `None` if the work has held its slot for [`TIME_LIMIT`] without a break.
    pub async fn run<T>(self, work: impl Future<Output = T>) -> Option<T> {
        let worker = Arc::new(self);
        let deadline = || worker.slot.lock().as_ref().map_or_else(Instant::now, |(_, since)| *since) + TIME_LIMIT;
        let overdue = async {
            while deadline() > Instant::now() {
                sleep_until(deadline()).await;
            }
        };
        tokio::select! {
            biased;
            outcome = WORKER.scope(worker.clone(), work) => Some(outcome),
            () = overdue => None,
        }
    }
}

/// Lets the queue start other work while `wait` takes long. [`TIME_LIMIT`] does not apply, so `wait` must end by itself.
pub async fn without_worker_slot<T>(wait: impl Future<Output = T>) -> T {
    let mut wait = pin!(wait);
    if let Ok(result) = timeout(SHORT_WAIT, &mut wait).await {
        return result;
    }
    let worker = WORKER.try_with(Arc::clone).ok();
    let Some(worker) = worker.filter(|worker| worker.slot.lock().take().is_some()) else { return wait.await };
    worker.workers.yielded.notify_one();
    let result = wait.await;
    let permit = worker.workers.slots.clone().acquire_owned().await;
    *worker.slot.lock() = permit.ok().map(|permit| (permit, Instant::now()));
    result
}
