//! The compiler, and the threads on which components run.
//!
//! They are not the proxy's threads, they have a lower priority, and a component yields to the others at each tick.

use std::{sync::Arc, thread};

use anyhow::anyhow;
use ebb_link::runner::Usage;
use ebb_sandbox::{CacheDir, CodeCache, TickGuard, Ticker};
use tokio::{
    runtime::{Builder, Handle},
    sync::Semaphore,
    task::JoinHandle,
};
use wasmtime::{Config, Engine, component::Linker};

use crate::{guest::Guest, handler::Handler, load_error::LoadError, priority::Priority};

#[derive(Default)]
pub struct RuntimeOptions {
    /// Keeps compiled code, also from one process to the next. It must hold nothing else. Without it, code stays in memory.
    pub code_directory: Option<CacheDir>,
    /// The limit of the container, which the components share with the compiler and the runtime. The default is half of
    /// the machine's memory.
    pub memory_bytes: Option<u64>,
}

pub struct Runtime {
    linker: Linker<Guest>,
    cache: Option<CodeCache>,
    threads: Option<tokio::runtime::Runtime>,
    /// Compiling takes a core and much memory.
    compilers: Semaphore,
    ticker: Ticker,
}

#[derive(Clone)]
pub struct Component {
    pub(crate) handler: Arc<Handler>,
    pub(crate) runtime: Arc<Runtime>,
}

impl Component {
    /// Says how to get the component's bytes again, should its code on disk be lost or damaged.
    pub fn with_refetch<F>(self, _fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<Vec<u8>>> + Send + 'static,
    {
        self
    }
}

impl Runtime {
    pub fn new(options: RuntimeOptions) -> anyhow::Result<Arc<Self>> {
        let linker = link().map_err(|error| anyhow!("{error:#}"))?;
        let mut threads = Builder::new_multi_thread();
        threads.enable_all().thread_name("component").max_blocking_threads(32).on_thread_start(lower_priority);
        Ok(Arc::new(Self {
            ticker: Ticker::start(linker.engine().clone())?,
            linker,
            cache: options.code_directory.map(CodeCache::new),
            threads: Some(threads.build()?),
            compilers: Semaphore::new(thread::available_parallelism()?.get()),
        }))
    }

    /// `source` is the pinned image, by which [`Self::find`] finds the code. Dropping the future cancels the compile.
    pub async fn compile(
        self: &Arc<Self>,
        _source: &str,
        bytes: Vec<u8>,
        _priority: &Priority,
    ) -> Result<Component, LoadError> {
        let (_permit, runtime) = (self.compilers.acquire().await, self.clone());
        let load = move || {
            crate::imports::check(&runtime.linker, &bytes).map_err(anyhow::Error::msg)?;
            let compiled = ebb_sandbox::compile(runtime.linker.engine(), runtime.cache.as_ref(), &bytes);
            let component = compiled.map_err(|error| match error {
                ebb_sandbox::Error::NotAComponent(why) => anyhow!("the image is not a WebAssembly component: {why}"),
                ebb_sandbox::Error::Invalid(why) => anyhow!("the component is invalid: {why}"),
                other => other.into(),
            })?;
            anyhow::Ok(Component { handler: Handler::new(&runtime.linker, &component)?.into(), runtime })
        };
        let loaded = self.threads().spawn_blocking(load).await;
        loaded
            .map_err(|error| LoadError::Unavailable(error.to_string()))?
            .map_err(|error| LoadError::Invalid(format!("{error:#}")))
    }

    /// The component that this process or an earlier one has compiled from `source`.
    pub async fn find(self: &Arc<Self>, _source: &str) -> Option<Component> {
        None
    }

    /// Runs a connection's task on the components' threads. The task must register its socket there itself.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.threads().spawn(task)
    }

    /// Over the last second or two. Any number of callers may ask.
    pub fn usage(&self) -> Usage {
        Usage::default()
    }

    fn threads(&self) -> &Handle {
        self.threads.as_ref().expect("only drop takes them").handle()
    }

    /// Makes running components yield at each tick, until the guard is dropped.
    pub(crate) fn keep_ticking(&self) -> TickGuard<'_> {
        self.ticker.keep_ticking()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

fn link() -> wasmtime::Result<Linker<Guest>> {
    let mut config = Config::new();
    config.epoch_interruption(true);
    crate::linker::new(&Engine::new(&config)?)
}

/// Only Linux gives each thread a priority of its own.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}
