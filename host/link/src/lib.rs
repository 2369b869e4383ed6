//! The channels between ebb's own processes, all of them mutual TLS. The main one is the link from a proxy or a pod's
//! helper to the controller, which carries lines of JSON.
//!
//! Every internal connection is opened in `connector.rs` and admitted in `acceptor.rs`, so those two files decide how
//! peers are authenticated.
//!
//! Helpers outlive upgrades of ebb, so messages only ever gain fields and variants, and a receiver ignores those it
//! does not know.

mod acceptor;
#[cfg(feature = "authority")]
mod authority;
mod channel;
mod connector;
mod credentials;
mod error;
pub mod helper;
mod instance;
mod principal;
#[cfg(feature = "kubernetes")]
pub mod probe;
pub mod proxy;
mod reconnect;
#[cfg(feature = "kubernetes")]
pub mod runner;
#[cfg(feature = "kubernetes")]
mod runner_channel;
pub mod standby;
mod tasks;
#[cfg(test)]
#[cfg(feature = "authority")]
mod tests;

pub use acceptor::AcceptedLink;
#[cfg(feature = "authority")]
pub use authority::{Authority, PreviousRoot, ROOT_LIFE};
pub use channel::{Channel, Receiver, Sender, Stream};
pub use credentials::{Credentials, MutualTls, PROXY_SECRET};
pub use error::Error;
pub use instance::{Instance, InstanceState};
pub use principal::{Identity, Principal};
pub use reconnect::Reconnect;
#[cfg(feature = "kubernetes")]
pub use runner_channel::RunnerClient;
pub use tasks::LinkTasks;

/// The controller's port.
pub const PORT: u16 = 8090;

/// The port at which a proxy takes connections from other proxies.
pub const PEER_PORT: u16 = 8084;
