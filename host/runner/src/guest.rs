//! The host's side of one instance.

use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    WasiHttpCtx, WasiHttpCtxView, WasiHttpView,
    p2::body::{HostOutgoingBody, StreamContext},
};

use crate::{config::GuestConfig, memory::Reservation, outbound::Outbound, output::Output};

/// Each open handle takes host memory that the memory limit does not see.
const MAX_HANDLES: usize = 1024;

pub struct Guest {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    table: ResourceTable,
    outbound: Outbound,
    memory: Reservation,
    /// False if the instance ends by a trap, by its timeout or with its pod.
    pub has_returned: bool,
}

impl Drop for Guest {
    /// Aborts unfinished bodies, because wasmtime ends a dropped body as if it were complete.
    fn drop(&mut self) {
        let bodies = self.table.iter_mut().filter_map(|entry| entry.downcast_mut::<HostOutgoingBody>());
        for body in bodies.filter(|_| !self.has_returned) {
            std::mem::replace(body, HostOutgoingBody::new(StreamContext::Response, None, 1, 1).0).abort();
        }
    }
}

impl Guest {
    pub fn new(config: &Arc<GuestConfig>, memory: Reservation) -> wasmtime::Result<Self> {
        let mut wasi = WasiCtx::builder();
        wasi.envs(&config.environment).stdout(Output(config.log.clone())).stderr(Output(config.log.clone()));
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        for (folder, guest_path) in &config.mounts {
            wasi.preopened_dir(folder, guest_path, FsPerms::ReadOnly)?;
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(ebb_net::http::PARSER_HEAD_BYTES);
        Ok(Self { wasi: wasi.build(), http, table, outbound: Outbound(config.clone()), memory, has_returned: false })
    }
}

impl AsMut<Reservation> for Guest {
    fn as_mut(&mut self) -> &mut Reservation {
        &mut self.memory
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.outbound }
    }
}
