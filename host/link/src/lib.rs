//! The channels from proxies and pod helpers to the controller: authenticated lines of JSON over TCP.
//!
//! Helpers outlive upgrades of ebb, so within a [`VERSION`] messages only ever gain fields and variants, and a
//! receiver ignores those it does not know.

mod channel;
mod handshake;
pub mod helper;
mod instance;
#[cfg(feature = "kubernetes")]
pub mod probe;
pub mod proxy;

pub use channel::{Channel, Error, Receiver, Sender};
pub use handshake::{Identity, Secret, accept, connect};
pub use instance::{Instance, InstanceState};

pub const VERSION: u32 = 1;

/// The controller's port.
pub const PORT: u16 = 8090;

/// The Secret in ebb's namespace that holds the root [`Secret`], and the entry in it.
pub const SECRET_NAME: &str = "ebb-link";
pub const SECRET_ENTRY: &str = "key";
