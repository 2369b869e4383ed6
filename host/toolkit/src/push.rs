//! `ebb plugin push`.

use std::path::PathBuf;

use anyhow::ensure;
use tokio::task::block_in_place;

use crate::{
    component::Component,
    interfaces,
    upload::{Destination, Pushed},
};

#[derive(clap::Args)]
#[command(after_help = "It uses the login from `docker login` or `podman login`.\n\n\
    Example:\n  ebb plugin push headroom.wasm registry.example.com/team/headroom:v1")]
pub struct Options {
    /// A component.
    plugin: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

pub async fn run(Options { plugin, destination }: Options) -> anyhow::Result<()> {
    let bytes = block_in_place(|| Component::read(&plugin))?;
    // Loading says what else is wrong with it, but only after it has compiled.
    let is_service =
        interfaces::read(&bytes).is_ok_and(|found| interfaces::is_handler(&found) && !interfaces::is_plugin(&found));
    ensure!(!is_service, "{} is an HTTP handler, and not a plugin; push it with `ebb push`", plugin.display());
    let bytes = block_in_place(|| Component::compile(&plugin, bytes))?.bytes;
    let interfaces = interfaces::read(&bytes)?;
    let usage = |Pushed { image, reference, digest, .. }: &Pushed| {
        format!(
            "For a Plugin:\n  spec:\n    source: {{image: \"{image}\"}}\n    \
             digest: {digest}   # leave this out to follow the tag\n\
             To sign it, with no entry in a public log:\n  \
             cosign sign --key cosign.key --use-signing-config=false --tlog-upload=false {reference}"
        )
    };
    destination.push(bytes, &interfaces, usage).await
}
