//! Talks to OCI registries: the digests of tags, the entry points of images, Wasm artifacts and their signatures.

mod artifact;
mod challenge;
mod docker_config;
mod entrypoint;
mod failure;
mod image;
mod logins;
mod manifest;
mod provenance;
mod push;
mod resolver;
mod retry;
mod session;
mod signature;
mod signature_lookup;
#[cfg(test)]
mod tests;
mod transport;

pub use artifact::Artifact;
pub use failure::Failure;
pub use logins::{Keyring, Login, Logins, pull_secrets, service_account};
pub use provenance::{Provenance, Refusal};
pub use push::Interfaces;
pub use resolver::{Digests, Entrypoints, LocalImages, Resolver, pinned_name};
pub use transport::Registries;

/// `sha256:HEX`.
pub fn digest(content: &[u8]) -> String {
    format!("sha256:{}", sha256(content))
}

/// In hexadecimal.
pub fn sha256(content: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, content))
}
