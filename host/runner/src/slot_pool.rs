//! wasmtime's pooling allocator, which saves a request most of its system calls and page faults.
//!
//! The pool only makes requests faster. One that gets no slot, or whose component does not fit a slot, maps its own
//! memory. The pool exists only while a component is busy, so an idle process pays nothing for it.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmparser::{CanonicalFunction, CanonicalOption, Parser, Payload};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig, component::Linker};

use crate::{engine, guest::Guest};

const SLOTS: u32 = 256;

/// A component whose requests wait for a long time leaves slots for the others.
pub const MAX_SLOTS_PER_COMPONENT: usize = SLOTS as usize * 3 / 4;

/// No memory in a slot can grow past this.
pub const MAX_MEMORY_BYTES: u64 = 4 << 30;

// What a slot has room for, besides a heap for garbage-collected objects.
const MEMORIES: u32 = 3;
const TABLES: u32 = 8;
const TABLE_ELEMENTS: usize = 1 << 20;
const MODULE_INSTANCES: u32 = 256;
const STACKS: u32 = 4;

// This much of what a request wrote is cleared and kept for the next.
const RESIDENT_MEMORY_BYTES: usize = 256 << 10;
const RESIDENT_TABLE_BYTES: usize = 8 << 10;
const RESIDENT_STACK_BYTES: usize = 32 << 10;

pub struct SlotPool {
    pub linker: Linker<Guest>,
    free: Arc<Semaphore>,
}

impl SlotPool {
    /// Fails where address space is limited, since it reserves 4 TiB.
    pub fn new() -> wasmtime::Result<Self> {
        let mut config = engine::config();
        // Only a stack that is cleared gives its memory back.
        config.allocation_strategy(layout()).async_stack_zeroing(true);
        let linker = crate::linker::new(&Engine::new(&config)?)?;
        Ok(Self { linker, free: Arc::new(Semaphore::new(SLOTS as usize)) })
    }

    pub fn take_slot(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_owned().ok()
    }
}

/// Has room for the largest component in every slot, so that a request with a slot never finds the pool empty.
fn layout() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS)
        .max_core_instances_per_component(MODULE_INSTANCES)
        .total_core_instances(2 * SLOTS * MODULE_INSTANCES)
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(16 << 20)
        .max_memories_per_module(MEMORIES)
        .max_memories_per_component(MEMORIES)
        .total_memories(SLOTS * (MEMORIES + 1))
        .total_gc_heaps(SLOTS)
        .max_tables_per_module(TABLES)
        .max_tables_per_component(TABLES)
        .total_tables(SLOTS * TABLES)
        .table_elements(TABLE_ELEMENTS)
        .total_stacks(SLOTS * STACKS)
        .table_keep_resident(RESIDENT_TABLE_BYTES)
        .async_stack_keep_resident(RESIDENT_STACK_BYTES);
    // Before Linux 6.7 the pages kept would be the lowest, which are the unused end of the component's stack.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(RESIDENT_MEMORY_BYTES);
    }
    pool
}

/// False if the parts of a composed component may call each other asynchronously. Each such call can take a stack, and
/// wasmtime does not check that number against a slot.
pub fn has_bounded_stacks(wasm: &[u8]) -> bool {
    let (mut depth, mut is_composed, mut is_async) = (0, false, false);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload {
            Ok(Payload::Version { .. }) => depth += 1,
            Ok(Payload::End(_)) => depth -= 1,
            Ok(Payload::ComponentCanonicalSection(functions)) => {
                is_composed |= depth > 1;
                is_async |= functions.into_iter().any(|function| match function {
                    Ok(CanonicalFunction::Lift { options, .. } | CanonicalFunction::Lower { options, .. }) => {
                        options.contains(&CanonicalOption::Async)
                    }
                    _ => false,
                });
            }
            Ok(_) => {}
            Err(_) => return false,
        }
    }
    !(is_composed && is_async)
}
