//! Serves `wasi:http` components, each request in a fresh instance.

mod guest;
mod memory;
mod outbound;
mod output;
mod pod;
mod runtime;
mod server;

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use ebb_api::wasm::Settings;
pub use pod::run_pod;
pub use runtime::{Component, Runtime};
pub use server::Serving;

/// The component `bundled://hello`.
pub const HELLO: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ebb-hello.wasm"));

/// Takes what a component prints, and ebb's remarks on it. It must not block.
pub type Log = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// Where a host is, if DNS is not to be asked.
pub type Directory = Box<dyn Fn(&str) -> Option<SocketAddr> + Send + Sync>;

/// All that a component can reach.
pub struct Grant {
    pub settings: Settings,
    pub environment: Vec<(String, String)>,
    /// Each folder of this machine, and where the component sees it.
    pub folders: Vec<(PathBuf, String)>,
    pub log: Log,
    pub directory: Directory,
}

impl Grant {
    fn remark(&self, remark: impl std::fmt::Display) {
        (self.log)(format!("ebb: {remark}\n").as_bytes());
    }
}
