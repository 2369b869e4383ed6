//! The compiler and instance pool that all plugins share.

use std::{sync::Arc, time::Duration};

use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig,
    component::{HasSelf, Linker},
};

use crate::{
    CodeCache, Error,
    bindings::revision,
    call::Call,
    error::describe,
    slots::{SLOTS, Slots},
    ticker::Ticker,
    usage::{Usage, UsageByName, UsageRecorder},
    wasi,
};

const TICK: Duration = Duration::from_millis(5);

// The most that one component may be made of. A component with an interpreter inside links dozens of modules.
const MEMORIES: u32 = 4;
const TABLES: u32 = 8;
const MODULE_INSTANCES: u32 = 256;
const TABLE_ELEMENTS: usize = 100_000;

// This much of the memory that a call wrote is zeroed and kept. Handing it back to the kernel would double a short call's cost.
const RESIDENT_MEMORY_BYTES: usize = 64 << 10;
const RESIDENT_TABLE_BYTES: usize = 4 << 10;

/// Where plugins run. Make one for the process; clones share it.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) linker: Arc<Linker<Call>>,
    pub(crate) slots: Arc<Slots>,
    pub(crate) cache: Option<CodeCache>,
    pub(crate) recorder: UsageRecorder,
    usage: Arc<UsageByName>,
}

impl Sandbox {
    /// Reserves address space for the pool. Between calls it keeps at most about 1 MiB of memory.
    ///
    /// `cache` is a folder that keeps compiled code from one process to the next.
    pub fn new(cache: Option<crate::CacheDir>) -> Result<Self, Error> {
        Self::start(cache).map_err(|error| Error::Start(describe(&error)))
    }

    /// The same sandbox, for loading a plugin whose calls are to count under this name.
    pub fn named(&self, name: &str) -> Self {
        Self { recorder: self.usage.recorder(name), ..self.clone() }
    }

    /// The usage of each named plugin that is loaded.
    pub fn usage(&self) -> Vec<(String, Usage)> {
        self.usage.read()
    }

    fn start(cache: Option<crate::CacheDir>) -> wasmtime::Result<Self> {
        let mut config = Config::new();
        // Without backtraces an error is only its cause, and compiled code needs no address map.
        config.epoch_interruption(true).wasm_backtrace_max_frames(None).generate_address_map(false);
        // The runner needs these of wasmtime. Plugins do not, and parallel compiles would leave idle threads behind.
        config.gc_support(false).wasm_exceptions(false).concurrency_support(false).parallel_compilation(false);
        config.allocation_strategy(pool());
        let engine = Engine::new(&config)?;

        let mut linker = Linker::new(&engine);
        wasi::link(&mut linker)?;
        revision::add_to_linker::<_, HasSelf<_>>(&mut linker, |call: &mut Call| &mut call.revision)?;
        let slots = Slots::new(Ticker::start(TICK, move || engine.increment_epoch())?);
        Ok(Self {
            linker: Arc::new(linker),
            slots: Arc::new(slots),
            cache: cache.map(CodeCache::new),
            recorder: UsageRecorder::default(),
            usage: Arc::default(),
        })
    }
}

/// Has room for the largest component in every slot, so that a call with a slot never finds the pool empty.
fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS)
        .max_core_instances_per_component(MODULE_INSTANCES)
        .total_core_instances(SLOTS * MODULE_INSTANCES)
        .max_memories_per_module(MEMORIES)
        .max_memories_per_component(MEMORIES)
        .total_memories(SLOTS * MEMORIES)
        .max_tables_per_module(TABLES)
        .max_tables_per_component(TABLES)
        .total_tables(SLOTS * TABLES)
        .table_elements(TABLE_ELEMENTS)
        .total_stacks(0)
        .max_unused_warm_slots(SLOTS)
        .table_keep_resident(RESIDENT_TABLE_BYTES);
    // Before Linux 6.7 the pages kept would be the lowest, which are the unused end of the stack.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(RESIDENT_MEMORY_BYTES);
    }
    pool
}
