//! Compiles components, and runs their connections. A process has one runtime.

#[cfg(test)]
mod tests;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ebb_link::runner::Usage;
use ebb_sandbox::CacheDir;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::{budget::Budget, component::Component, host::Host, load_error::LoadError, priority::Priority};

/// The memory that no budget counts: the program, connections and the slot pool. An eighth of the limit comes on top, for
/// components that wait to be compiled and for what a request holds outside its component.
const OWN_BYTES: u64 = 96 << 20;

const MIN_USAGE_WINDOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RuntimeOptions {
    /// Keeps compiled code, also from one process to the next. It must hold nothing else. Without it, code stays in memory.
    pub code_directory: Option<CacheDir>,
    /// The limit of the container, which the components share with the compiler and the runtime. The default is the
    /// machine's memory.
    pub memory_bytes: Option<u64>,
}

pub struct Runtime {
    host: Arc<Host>,
    busy: Mutex<BusySample>,
}

struct BusySample {
    time: Instant,
    total: Duration,
    fraction: f32,
}

impl Runtime {
    pub fn new(options: RuntimeOptions) -> anyhow::Result<Arc<Self>> {
        let limit = options.memory_bytes.unwrap_or_else(ebb_heap::machine_bytes);
        let budget = (limit - limit / 8).saturating_sub(OWN_BYTES).max(limit / 2);
        Ok(Self::with_host(Host::new(options.code_directory, Budget::new(budget), budget)?))
    }

    /// For a pod with one component, whose container the kernel limits.
    pub(crate) fn for_pod(memory_bytes: u64) -> anyhow::Result<Arc<Self>> {
        Ok(Self::with_host(Host::new(None, Budget::new(u64::MAX / 2), memory_bytes)?))
    }

    fn with_host(host: Host) -> Arc<Self> {
        let busy = BusySample { time: Instant::now(), total: Duration::ZERO, fraction: 0.0 };
        Arc::new(Self { host: host.into(), busy: busy.into() })
    }

    /// `source` is the pinned image, by which [`Self::find`] finds the code. Dropping the future cancels the compile.
    pub async fn compile(&self, source: &str, bytes: Vec<u8>, priority: &Priority) -> Result<Component, LoadError> {
        let code = Box::pin(self.host.loader.compile(Some(source.into()), bytes, priority)).await?;
        Ok(Component::new(code, self.host.clone()))
    }

    /// The component that this process or an earlier one has compiled from `source`, if its code is intact.
    pub async fn find(&self, source: &str) -> Option<Component> {
        Some(Component::new(self.host.loader.find(source.into()).await?, self.host.clone()))
    }

    /// Runs a connection's task on the components' threads. The task must register its socket there itself.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.host.threads().spawn(task)
    }

    /// `busy` is since an earlier call, at least a second ago. So any number of callers may ask.
    pub fn usage(&self) -> Usage {
        let (mut sample, metrics) = (self.busy.lock(), self.host.threads().metrics());
        let window = sample.time.elapsed();
        if window >= MIN_USAGE_WINDOW {
            let total: Duration = (0..self.host.cores).map(|worker| metrics.worker_total_busy_duration(worker)).sum();
            let fraction = total.saturating_sub(sample.total).div_duration_f32(window) / self.host.cores as f32;
            *sample = BusySample { time: Instant::now(), total, fraction: fraction.min(1.0) };
        }
        Usage { busy: sample.fraction, memory: self.host.budget.pressure() }
    }
}
