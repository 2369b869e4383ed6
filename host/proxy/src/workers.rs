//! A thread for each core, each with a runtime of its own.
//!
//! A client's connection stays on one thread, with the connections that its requests use. In a shared runtime one thread
//! at a time watches all sockets, and every request stalls while that one is off its core.

use std::{cell::Cell, io, sync::Arc, thread};

use futures::FutureExt;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });

/// Which worker this thread is.
pub fn current() -> usize {
    NUMBER.get()
}

/// They end when this is dropped.
pub struct Workers {
    /// Each task holds a reference, so they are counted by that.
    handles: Vec<Arc<Handle>>,
    _stop: DropGuard,
}

impl Workers {
    pub fn start() -> io::Result<Self> {
        let stop = CancellationToken::new();
        let start = |number| {
            let (runtime, stop) = (Builder::new_current_thread().enable_all().build()?, stop.clone());
            let handle = Arc::new(runtime.handle().clone());
            thread::Builder::new().name(format!("requests-{number}")).spawn(move || {
                NUMBER.set(number);
                runtime.block_on(stop.cancelled());
            })?;
            Ok(handle)
        };
        let handles = (0..thread::available_parallelism()?.get()).map(start).collect::<io::Result<_>>()?;
        Ok(Self { handles, _stop: stop.drop_guard() })
    }

    /// On the worker that has the fewest.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(handle) = self.handles.iter().min_by_key(|handle| Arc::strong_count(handle)) {
            let counted = handle.clone();
            handle.spawn(task.map(move |()| drop(counted)));
        }
    }
}
