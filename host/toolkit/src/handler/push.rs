//! `ebb push`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use ebb_api::wasm::MAX_COMPONENT_BYTES;
use ebb_registry::Interfaces;
use tokio::task::block_in_place;

use crate::{
    interfaces,
    upload::{Destination, Pushed},
};

#[derive(clap::Args)]
#[command(after_help = "It uses the login from `docker login` or `podman login`.\n\n\
    Example:\n  ebb push app.wasm registry.example.com/team/app:v1")]
pub struct Options {
    /// A component that exports a handler of wasi:http.
    component: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

pub async fn run(Options { component, destination }: Options) -> anyhow::Result<()> {
    let bytes = block_in_place(|| read(&component)).with_context(|| format!("cannot read {}", component.display()))?;
    let interfaces = check(&bytes).with_context(|| format!("cannot push {}", component.display()))?;
    let usage = |Pushed { image, manifest, .. }: &Pushed| {
        format!("For a Service's template:\n  runtimeClassName: wasm\n  containers:\n    - image: {image}@{manifest}")
    };
    destination.push(bytes, &interfaces, usage).await
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_COMPONENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_COMPONENT_BYTES, "it is over the limit of {} MiB", MAX_COMPONENT_BYTES >> 20);
    Ok(bytes)
}

/// Refuses what no runner would accept. It compiles nothing, which would take a minute for an interpreter.
fn check(component: &[u8]) -> anyhow::Result<Interfaces> {
    let interfaces = interfaces::read(component)?;
    ensure!(
        interfaces::is_handler(&interfaces) || !interfaces::is_plugin(&interfaces),
        "it is a plugin, and not an HTTP handler; push it with `ebb plugin push`"
    );
    ebb_runner::check_component(component)?;
    Ok(interfaces)
}
