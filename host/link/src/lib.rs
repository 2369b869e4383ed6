//! The channels between ebb's own processes. The main one is the link from a proxy or a pod's helper to the controller:
//! authenticated lines of JSON over TCP.
//!
//! Every internal connection is opened in `connector.rs` and admitted in `acceptor.rs`, so those two files decide how
//! peers are authenticated.
//!
//! Helpers outlive upgrades of ebb, so within a [`VERSION`] messages only ever gain fields and variants, and a
//! receiver ignores those it does not know.

mod acceptor;
mod channel;
mod connector;
mod error;
mod handshake;
pub mod helper;
mod instance;
#[cfg(feature = "kubernetes")]
pub mod probe;
pub mod proxy;
mod reconnect;
mod secret;
#[cfg(test)]
mod tests;

pub use acceptor::{AcceptedLink, Acceptor};
pub use channel::{Channel, Receiver, Sender, Stream};
pub use connector::{connect, connect_stream};
pub use error::Error;
pub use handshake::{Identity, VERSION};
pub use instance::{Instance, InstanceState};
pub use reconnect::Reconnect;
pub use secret::{SECRET_ENTRY, SECRET_NAME, Secret};

/// The controller's port.
pub const PORT: u16 = 8090;
