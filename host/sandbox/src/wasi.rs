//! WASI with nothing granted, so that components from any language load.
//!
//! Wasmtime's synchronous WASI blocks on a tokio runtime, where no deadline reaches a plugin and where a call from
//! an asynchronous task panics. Every such function that a plugin can reach is replaced here by one that returns at
//! once. The rest need a file or a socket, and a plugin can get neither.

mod clocks;
mod io;
mod printed;

use std::time::Duration;

use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::{
    WasiCtx, WasiCtxView, WasiView,
    p2::{
        UdpSocket,
        bindings::{
            clocks::{monotonic_clock, wall_clock},
            sockets::network::{ErrorCode, IpAddressFamily},
            sync::io::{poll, streams},
        },
    },
};

use self::printed::Printed;
pub use self::printed::capture;
use crate::plugin::Call;

/// The host makes random bytes where the deadline cannot interrupt it, so it makes few at a time.
const MAX_RANDOM_BYTES: u64 = 64 << 10;

pub struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    /// The time at which the call began, from the Unix epoch.
    now: Duration,
    pub printed: Printed,
}

impl Wasi {
    pub fn new(now: Duration) -> Self {
        let context = WasiCtx::builder()
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            // Hash maps then iterate in the same order when a call is replayed.
            .insecure_random_seed(0)
            .build();
        Self { context, table: ResourceTable::new(), now, printed: Printed::default() }
    }
}

impl WasiView for Call {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi.context, table: &mut self.wasi.table }
    }
}

pub fn link(linker: &mut Linker<Call>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    poll::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    streams::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    monotonic_clock::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    wall_clock::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    linker
        .instance("wasi:sockets/udp-create-socket@0.2.12")?
        .func_wrap("create-udp-socket", |_, _: (IpAddressFamily,)| {
            Ok((Err::<Resource<UdpSocket>, _>(ErrorCode::AccessDenied),))
        })
}
