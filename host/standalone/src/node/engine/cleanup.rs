//! Removes files that belong to a container's user. ebb's user may not, so a container does it.

use std::path::Path;

use anyhow::ensure;

use crate::{
    host_dir::HostDir,
    node::engine::{
        config::Mount,
        system_container::{SystemContainer, SystemContainers},
    },
};

const MOUNT_POINT: &str = "/ebb-leftovers";

pub async fn clear_dir(containers: &SystemContainers, dir: &Path) -> anyhow::Result<()> {
    let spec = SystemContainer {
        name: &format!("erase_{}", dir.file_name().unwrap_or_default().display()),
        subcommand: "erase",
        mount: Mount { source: dir.into(), target: MOUNT_POINT.into(), is_writable: true, relabel: false },
        network: "none",
        // For directories with the sticky bit.
        capability: "FOWNER",
    };
    let (container, output, _) = containers.start(spec).await?;
    let exit = container.wait(container.forward_output(output, |_| {})).await;
    container.remove().await;
    exit.map(drop)
}

/// `ebb erase`, which runs in the container.
pub fn run_cleanup() -> anyhow::Result<()> {
    let remaining = HostDir::open_ambient(MOUNT_POINT.as_ref())?.clear()?;
    ensure!(remaining.is_empty(), "cannot remove {remaining:?}");
    Ok(())
}
