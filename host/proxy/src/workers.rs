//! One thread and one runtime for each core.
//!
//! A client's connection stays on one thread, with the connections that its requests use. In a shared runtime one
//! thread at a time watches all sockets, and every request stalls while that one is off its core.

use std::{cell::Cell, io, sync::Arc, thread, time::Duration};

use futures::FutureExt;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::{
    runtime::{Builder, Handle},
    time::sleep,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::write_batch;

/// A cached block keeps its page from going back to the system after a peak.
const CACHE_LIFE: Duration = Duration::from_secs(2);

thread_local!(static WORKER_INDEX: Cell<usize> = const { Cell::new(0) });

/// One value for each worker, or one for all of them if `is_shared`.
pub struct PerWorker<T> {
    is_shared: bool,
    values: Mutex<Vec<T>>,
}

impl<T: Default> PerWorker<T> {
    pub fn new(is_shared: bool) -> Self {
        Self { is_shared, values: Mutex::default() }
    }

    /// The value for the calling thread.
    pub fn current(&self) -> MappedMutexGuard<'_, T> {
        let worker = if self.is_shared { 0 } else { WORKER_INDEX.get() };
        MutexGuard::map(self.values.lock(), |values| {
            values.resize_with(values.len().max(worker + 1), T::default);
            &mut values[worker]
        })
    }

    pub fn for_each(&self, change: impl FnMut(&mut T)) {
        self.values.lock().iter_mut().for_each(change);
    }

    pub fn clear(&self) {
        self.values.lock().clear();
    }
}

/// The threads end when this is dropped.
pub struct Workers {
    /// Each task holds a reference to its worker's handle, so the reference count is the number of tasks.
    handles: Vec<Arc<Handle>>,
    _stop: DropGuard,
}

impl Workers {
    pub fn start() -> io::Result<Self> {
        let stop = CancellationToken::new();
        let start = |index| {
            let (runtime, stop) = (Builder::new_current_thread().enable_all().build()?, stop.clone());
            let handle = Arc::new(runtime.handle().clone());
            thread::Builder::new().name(format!("requests-{index}")).spawn(move || {
                WORKER_INDEX.set(index);
                runtime.spawn(write_batch::send_batches());
                runtime.spawn(empty_cache_regularly());
                ebb_heap::with_thread_cache(|| runtime.block_on(stop.cancelled()));
            })?;
            Ok(handle)
        };
        let handles = (0..thread::available_parallelism()?.get()).map(start).collect::<io::Result<_>>()?;
        Ok(Self { handles, _stop: stop.drop_guard() })
    }

    /// Runs `task` on the worker that has the fewest tasks.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(handle) = self.handles.iter().min_by_key(|handle| Arc::strong_count(handle)) {
            let counted = handle.clone();
            handle.spawn(task.map(move |()| drop(counted)));
        }
    }
}

async fn empty_cache_regularly() {
    loop {
        sleep(CACHE_LIFE).await;
        ebb_heap::empty_thread_cache();
    }
}
