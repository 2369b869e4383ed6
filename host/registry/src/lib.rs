//! Talks to OCI registries: the digests of tags, and Wasm artifacts.

mod artifact;
mod client;
mod logins;
mod push;
mod resolver;
#[cfg(test)]
mod tests;

pub use artifact::Artifact;
pub use client::Registries;
pub use logins::{Keyring, Login, Logins, pull_secrets, service_account};
pub use resolver::{Digests, LocalImages, Resolver};

/// `sha256:HEX`.
pub fn digest(content: &[u8]) -> String {
    format!("sha256:{}", sha256(content))
}

/// In hexadecimal.
pub fn sha256(content: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, content))
}
