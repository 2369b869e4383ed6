//! What all the components of a process share: threads, memory and the loader.
//!
//! Components do not run on the proxy's threads, and have a lower priority. Loading has threads of its own, so that no
//! component can delay it.

use std::{sync::Arc, thread};

use anyhow::anyhow;
use ebb_sandbox::CacheDir;
use tokio::runtime::{Builder, Handle, Runtime};
use wasmtime::Engine;

use crate::{budget::Budget, code_store::CodeStore, compiler::Compiler, engine, loader::Loader};

/// For the components' files and name lookups.
const MAX_BLOCKING_THREADS: usize = 128;

pub struct Host {
    pub loader: Arc<Loader>,
    pub budget: Arc<Budget>,
    pub cores: usize,
    threads: Threads,
    background: Threads,
}

impl Host {
    /// `memory_bytes` is about how much a compile can count on.
    pub fn new(code_directory: Option<CacheDir>, budget: Arc<Budget>, memory_bytes: u64) -> anyhow::Result<Self> {
        // Components and their code pass through this process whole.
        ebb_heap::fix_thresholds();
        let linker = Engine::new(&engine::config()).and_then(|engine| crate::linker::new(&engine));
        let (linker, cores) = (linker.map_err(|error| anyhow!("{error:#}"))?, thread::available_parallelism()?.get());
        let store = CodeStore::new(code_directory, linker.engine(), &budget);
        let loader = Arc::new(Loader::new(linker, store, Compiler::new(cores, memory_bytes, budget.clone()))?);

        let mut threads = Builder::new_multi_thread();
        threads.worker_threads(cores).max_blocking_threads(MAX_BLOCKING_THREADS).on_thread_start(lower_priority);
        let threads = Threads::start(&mut threads, "component")?;
        let background = Threads::start(Builder::new_multi_thread().worker_threads(1), "code-loader")?;
        background.handle.spawn(loader.clone().sweep_forever());
        background.handle.spawn(loader.clone().prune_forever());
        Ok(Self { loader, budget, cores, threads, background })
    }

    pub fn threads(&self) -> &Handle {
        &self.threads.handle
    }

    pub fn background(&self) -> &Handle {
        &self.background.handle
    }
}

/// A runtime that may be dropped on any thread, even on its own.
struct Threads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    fn start(builder: &mut Builder, name: &str) -> std::io::Result<Self> {
        let runtime = builder.enable_all().thread_name(name).build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Only Linux gives each thread a priority of its own.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}
