//! Finds the component in the manifest of a Wasm artifact.

use anyhow::{Context, bail};
use oci_spec::image::Descriptor;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    layers: Vec<Descriptor>,
}

pub fn component_layer(manifest: &[u8]) -> anyhow::Result<Descriptor> {
    let Manifest { mut layers } = serde_json::from_slice(manifest).ok().context("the manifest is malformed")?;
    // `application/wasm` by the CNCF's layout, and `application/vnd.wasm.content.layer.v1+wasm` from older tools.
    layers.retain(|layer| layer.media_type().to_string().ends_with("wasm"));
    match <[_; 1]>::try_from(layers) {
        Ok([layer]) => Ok(layer),
        Err(_) => bail!(
            "it is not a Wasm artifact, which has one layer of type application/wasm; push the component with \
             `ebb push`, or `ebb plugin push` for a plugin. A Service runs a container only without runtimeClassName: wasm"
        ),
    }
}
