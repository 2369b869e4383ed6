//! WASI with nothing granted, so that components from any language load.
//!
//! Wasmtime's synchronous WASI blocks on a tokio runtime, where no deadline reaches a plugin and where a call from
//! an asynchronous task panics. Every such function that a plugin can reach is replaced here by one that returns at
//! once. The rest need a file or a socket, and a plugin can get neither.

mod clocks;
mod io;
mod random;

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::{
    UdpSocket,
    bindings::{
        clocks::{monotonic_clock, wall_clock},
        random::{insecure, random as secure},
        sockets::network::{ErrorCode, IpAddressFamily},
        sync::io::{poll, streams},
    },
};

use crate::call::Call;

pub fn link(linker: &mut Linker<Call>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    poll::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    streams::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    monotonic_clock::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    wall_clock::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    secure::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    insecure::add_to_linker::<_, HasSelf<Call>>(linker, |call| call)?;
    linker
        .instance("wasi:sockets/udp-create-socket@0.2.12")?
        .func_wrap("create-udp-socket", |_, _: (IpAddressFamily,)| {
            Ok((Err::<Resource<UdpSocket>, _>(ErrorCode::AccessDenied),))
        })
}
