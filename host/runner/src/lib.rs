//! Serves `wasi:http` components, each request in a fresh instance.

mod config;
mod guest;
mod linker;
mod memory;
mod outbound;
mod output;
mod pod;
mod runtime;
mod server;

pub use config::GuestConfig;
pub use pod::run_pod;
pub use runtime::{Component, Runtime};
pub use server::Server;

/// The component `bundled://hello`.
pub const HELLO: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ebb-hello.wasm"));
