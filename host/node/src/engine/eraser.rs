//! Removes files that belong to a container's user, from a container that has the right to.

use std::path::Path;

use anyhow::ensure;

use super::{Engine, Mount, itself::Errand};

const TARGET: &str = "/ebb-leftovers";

impl Engine {
    /// Leaves the folder empty.
    pub async fn erase(&self, folder: &Path) -> anyhow::Result<()> {
        let errand = Errand {
            name: &format!("erase_{}", folder.file_name().unwrap_or_default().display()),
            command: "erase",
            mount: Mount { source: folder.into(), target: TARGET.into(), is_writable: true, is_own: false },
            network: "none",
            // For folders with the sticky bit.
            capability: "FOWNER",
        };
        let (container, _) = self.launch_itself(errand).await?;
        let ended = container.wait().await;
        container.remove().await;
        ended.map(drop)
    }
}

/// `ebb erase`, in its container.
pub fn run_eraser() -> anyhow::Result<()> {
    let rest = crate::scratch::empty(TARGET.as_ref())?;
    ensure!(rest.is_empty(), "cannot remove {rest:?}");
    Ok(())
}
