//! Serves `wasi:http` components, each request in a fresh instance.

mod bundled;
mod config;
mod guest;
mod handler;
mod host_memory;
mod imports;
mod instantiate;
mod limits;
mod linker;
mod load_error;
mod memory;
mod network;
mod outbound;
mod output;
mod pod;
mod priority;
mod pull;
mod runtime;
mod server;
mod shared;
mod sockets;
mod workload;

pub use bundled::HELLO;
pub use config::{GuestConfig, LogSink};
pub use imports::check_component;
pub use load_error::LoadError;
pub use pod::run_pod;
pub use priority::{Priority, Urgency};
pub use runtime::{Component, Runtime, RuntimeOptions};
pub use server::Server;
pub use shared::{Fetch, SharedOptions, SharedResolver, SharedRunner, keyring, run_shared};
pub use workload::Workload;
