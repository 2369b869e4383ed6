//! What a pod gives to its component.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use ebb_api::wasm::Settings;

/// Takes what a component prints, and ebb's messages about the component. It must not block.
pub type LogSink = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// The address of a host that is not to be looked up in DNS.
pub type Resolver = Box<dyn Fn(&str) -> Option<SocketAddr> + Send + Sync>;

/// All that a component can reach.
pub struct GuestConfig {
    pub settings: Settings,
    pub environment: Vec<(String, String)>,
    /// Each directory of this machine, and the path at which the component sees it.
    pub mounts: Vec<(PathBuf, String)>,
    pub log: LogSink,
    pub resolver: Resolver,
}

impl GuestConfig {
    pub(crate) fn log_message(&self, message: impl std::fmt::Display) {
        (self.log)(format!("ebb: {message}\n").as_bytes());
    }
}
