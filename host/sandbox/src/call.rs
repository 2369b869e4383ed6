//! The host's state during one call of a plugin.

use std::time::Duration;

use fastrand::Rng;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::{Limits, deadline::Deadline, memory::MemoryLimiter, printed::Printed, revision::Reader};

/// The deadline cannot interrupt the host while it makes random bytes, so one request gets only this many.
pub const MAX_RANDOM_BYTES: u64 = 64 << 10;

pub struct Call {
    pub wasi: WasiCtx,
    pub table: ResourceTable,
    /// The time at which the call began, from the Unix epoch.
    pub now: Duration,
    /// Absent in a call that has no time.
    pub seeded_random: Option<Rng>,
    pub printed: Printed,
    pub deadline: Deadline,
    pub memory: MemoryLimiter,
    pub(crate) revision: Reader,
}

impl Call {
    pub fn new(limits: Limits, now: Option<Duration>) -> Self {
        let wasi = WasiCtx::builder()
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            // Hash maps then iterate in the same order when a call is replayed.
            .insecure_random_seed(0)
            .build();
        let mut call = Self {
            wasi,
            table: ResourceTable::new(),
            now: Duration::ZERO,
            seeded_random: None,
            printed: Printed::default(),
            deadline: Deadline::new(limits.time),
            memory: MemoryLimiter::new(limits.memory_bytes),
            revision: Reader::default(),
        };
        call.set_time(now);
        call
    }

    pub fn set_time(&mut self, now: Option<Duration>) {
        (self.now, self.seeded_random) =
            (now.unwrap_or_default(), now.map(|now| Rng::with_seed(now.as_millis() as u64)));
    }

    /// Passes on what was printed, and forgets the time that was used.
    pub fn finish(&mut self, limits: Limits) {
        (self.printed, self.deadline, self.revision) =
            (Printed::default(), Deadline::new(limits.time), Reader::default());
    }
}

impl WasiView for Call {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}
