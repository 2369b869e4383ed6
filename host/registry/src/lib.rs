//! Talks to OCI registries: the digests of tags, and Wasm artifacts.

mod artifact;
mod client;
mod logins;
#[cfg(test)]
mod tests;

pub use client::Registries;
pub use logins::{Keyring, Login, Logins, pull_secrets};

/// In hexadecimal.
pub fn sha256(content: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, content))
}
