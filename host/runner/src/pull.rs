//! Gets a component on Kubernetes.

use anyhow::bail;
use ebb_api::wasm::Source;
use ebb_registry::{Keyring, Registries};

use crate::bundled::HELLO;

/// The pod is its tenant's, so the registry may have any address.
pub async fn pull(image: &str, keyring: &Keyring) -> anyhow::Result<Vec<u8>> {
    match image.parse() {
        Ok(Source::Hello) => Ok(HELLO.into()),
        Ok(Source::Registry(image)) => Registries::unrestricted().component(&image, &keyring.logins(&image)).await,
        _ => bail!("on Kubernetes a component comes from a registry"),
    }
}
