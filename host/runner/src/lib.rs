//! Serves `wasi:http` components, each request in a fresh instance.

mod config;
mod guest;
mod handler;
mod instantiate;
mod limits;
mod linker;
mod load_error;
mod memory;
mod outbound;
mod output;
mod pod;
mod priority;
mod runtime;
mod server;
mod workload;

pub use config::GuestConfig;
pub use load_error::LoadError;
pub use pod::run_pod;
pub use priority::{Priority, Urgency};
pub use runtime::{Component, Runtime, RuntimeOptions};
pub use server::Server;
pub use workload::Workload;

/// The component `bundled://hello`.
pub const HELLO: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ebb-hello.wasm"));
