//! The host's side of one instance.

use std::sync::Arc;

use wasmtime::{ResourceLimiter, component::ResourceTable};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    WasiHttpCtx, WasiHttpCtxView, WasiHttpView,
    p2::body::{HostOutgoingBody, StreamContext},
};

use crate::{
    config::GuestConfig,
    host_memory::{FREE_BYTES, MAX_CALL_BYTES, MAX_HANDLES},
    memory::Reservation,
    network::Network,
    outbound::Outbound,
    output::Output,
    sockets::Sockets,
};

/// Calls other than those of wasi:http are many, and each adds at most one buffer.
const CALLS_PER_MEASUREMENT: u32 = 16;

pub struct Guest {
    pub config: Arc<GuestConfig>,
    pub sockets: Sockets,
    pub table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    outbound: Outbound,
    memory: Reservation,
    /// The most that the runner has held for the instance, and at least what is free.
    host_bytes: usize,
    calls: u32,
    /// Why the instance's resources were taken away. It explains the trap that follows.
    pub out_of_memory: Option<wasmtime::Error>,
    /// False if the instance ends by a trap, by its timeout or with its pod.
    pub has_returned: bool,
}

impl Guest {
    pub fn new(config: &Arc<GuestConfig>, network: &Arc<Network>, memory: Reservation) -> wasmtime::Result<Self> {
        let mut wasi = WasiCtx::builder();
        wasi.envs(&config.environment).stdout(Output(config.log.clone())).stderr(Output(config.log.clone()));
        // `Sockets` makes each socket, with rules of its own.
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).max_random_size(MAX_CALL_BYTES as u64);
        for (folder, guest_path) in &config.mounts {
            wasi.preopened_dir(folder, guest_path, FsPerms::ReadOnly)?;
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(ebb_net::http::PARSER_HEAD_BYTES);
        Ok(Self {
            config: config.clone(),
            sockets: Sockets::new(config.clone(), network.clone()),
            table,
            wasi: wasi.build(),
            http,
            outbound: Outbound::new(config.clone(), network.clone()),
            memory,
            host_bytes: FREE_BYTES,
            calls: 0,
            out_of_memory: None,
            has_returned: false,
        })
    }

    /// Runs before a call into the host, where no trap can be raised. So past the limit it takes all resources away,
    /// and the next use of a handle traps.
    fn charge_host_memory(&mut self) {
        let bytes = self.outbound.meter.measure(&mut self.table);
        let free = self.memory.set_host_bytes(bytes.min(FREE_BYTES));
        if (free.is_ok() && bytes <= self.host_bytes) || self.out_of_memory.is_some() {
            return;
        }
        let refusal = || wasmtime::format_err!("out of memory");
        match free.and_then(|()| self.memory.memory_growing(self.host_bytes, bytes, None)) {
            Ok(true) => self.host_bytes = bytes,
            result => {
                self.out_of_memory = Some(result.err().unwrap_or_else(refusal));
                self.abort_bodies();
                self.table = ResourceTable::new();
                self.table.set_max_capacity(0);
            }
        }
    }

    /// wasmtime ends a dropped body of WASI 0.2 as if it were complete.
    fn abort_bodies(&mut self) {
        for body in self.table.iter_mut().filter_map(|entry| entry.downcast_mut::<HostOutgoingBody>()) {
            std::mem::replace(body, HostOutgoingBody::new(StreamContext::Response, None, 1, 1).0).abort();
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if !self.has_returned {
            self.abort_bodies();
        }
    }
}

impl AsMut<Reservation> for Guest {
    fn as_mut(&mut self) -> &mut Reservation {
        &mut self.memory
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.calls = self.calls.wrapping_add(1);
        if self.calls.is_multiple_of(CALLS_PER_MEASUREMENT) {
            self.charge_host_memory();
        }
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.charge_host_memory();
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.outbound }
    }
}
