//! Serves what plugins return to Envoys, over one aggregated state-of-the-world stream each.
//!
//! An Envoy gives its class, without the suffix, as `node.cluster`. It needs the certificate in the Secret
//! `ebb-gateway-tls`.

mod messages;
mod server;
mod session;
mod store;
#[cfg(test)]
mod tests;

pub use self::{messages::secret, server::serve, store::XdsStore};
