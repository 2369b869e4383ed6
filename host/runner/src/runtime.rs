//! The compiler, and the threads on which components run.
//!
//! They are not the proxy's threads, they have a lower priority, and a component yields to the others at each tick.

use std::{sync::Arc, thread};

use anyhow::{Context, anyhow};
use ebb_sandbox::{CodeCache, TickGuard, Ticker};
use tokio::{
    runtime::{Builder, Handle},
    sync::Semaphore,
};
use wasmtime::{Config, Engine, component::Linker};
use wasmtime_wasi_http::p2::bindings::ProxyPre;

use crate::guest::Guest;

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
    pub(crate) proxy: ProxyPre<Guest>,
    pub(crate) runtime: Arc<Runtime>,
}

impl Runtime {
    /// `cache` is a folder that keeps compiled code from one process to the next.
    pub fn new(cache: Option<ebb_sandbox::CacheDir>) -> anyhow::Result<Arc<Self>> {
        let linker = link().map_err(|error| anyhow!("{error:#}"))?;
        let mut threads = Builder::new_multi_thread();
        threads.enable_all().thread_name("component").max_blocking_threads(32).on_thread_start(lower_priority);
        Ok(Arc::new(Self {
            ticker: Ticker::start(linker.engine().clone())?,
            linker,
            cache: cache.map(CodeCache::new),
            threads: Some(threads.build()?),
            compilers: Semaphore::new(thread::available_parallelism()?.get()),
        }))
    }

    pub async fn load(self: &Arc<Self>, bytes: Vec<u8>) -> anyhow::Result<Component> {
        let (_permit, runtime) = (self.compilers.acquire().await?, self.clone());
        let load = move || {
            let compiled = ebb_sandbox::compile(runtime.linker.engine(), runtime.cache.as_ref(), &bytes);
            let component = compiled.map_err(|error| match error {
                ebb_sandbox::Error::NotAComponent(why) => anyhow!("the image is not a WebAssembly component: {why}"),
                ebb_sandbox::Error::Invalid(why) => anyhow!("the component is invalid: {why}"),
                other => other.into(),
            })?;
            let linked = runtime.linker.instantiate_pre(&component).map_err(|error| anyhow!("{error:#}"));
            let proxy = ProxyPre::new(linked.context("the component imports more than WASI 0.2 and wasi:http")?);
            let proxy = proxy.ok().context("the component does not export wasi:http/incoming-handler@0.2")?;
            Ok(Component { proxy, runtime })
        };
        self.threads().spawn_blocking(load).await?
    }

    pub(crate) fn threads(&self) -> &Handle {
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
