//! The interfaces that a component may import.

mod config;
mod sockets_p2;
mod sockets_p3;

use wasmtime::{Engine, component::Linker};

use crate::guest::Guest;

pub fn new(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    wasmtime_wasi::p3::add_to_linker(&mut linker)?;
    wasmtime_wasi_http::p3::add_to_linker(&mut linker)?;
    config::add(&mut linker)?;
    linker.allow_shadowing(true);
    sockets_p2::replace(&mut linker)?;
    sockets_p3::replace(&mut linker)?;
    Ok(linker)
}
