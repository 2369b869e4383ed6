//! A pod's `/etc/hosts`, which maps the cluster-local names to the relay.

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use ebb_net::Backoff;

use crate::node::{
    engine::{Engine, Network},
    pod::local_pod::LocalPod,
};

const FILE: &str = "hosts";

/// For a relay that does not start or keeps exiting, and for a file that cannot be written.
const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));

pub fn path(pod: &LocalPod) -> PathBuf {
    pod.node.run_dir.path().join(pod.uid()).join(FILE)
}

pub fn write(pod: &LocalPod, network: &Network) -> anyhow::Result<()> {
    let Some(relay) = &network.relay else { return Ok(()) };
    let mut text = format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {}\n", pod.key.name);
    text += &format!("{} host.docker.internal host.containers.internal\n", relay.gateway);
    for alias in pod.template.spec.host_aliases.iter().flatten() {
        text += &format!("{} {}\n", alias.ip, alias.hostnames.as_deref().unwrap_or_default().join(" "));
    }
    text += &pod.node.local_names.hosts_lines(&relay.address);
    let written = pod.dir().and_then(|dir| match dir.read(FILE) {
        Ok(present) if present == text.as_bytes() => Ok(()),
        // In place, because a bind mount follows the file and not its name.
        _ => dir.overwrite(FILE, 0o644, text.as_bytes()),
    });
    written.with_context(|| format!("cannot write {}", path(pod).display()))
}

/// Adds the names of Services that are created while the pod runs. Replaces a relay that exits, and follows its
/// address.
pub async fn refresh(pod: &LocalPod, engine: &Arc<Engine>) -> Infallible {
    let (mut names, mut backoff) = (pod.node.local_names.services.changes(), RETRY_BACKOFF);
    loop {
        // A task, so that the end of this pod does not cancel the start of a relay.
        let engine = engine.clone();
        let network = tokio::spawn(async move { engine.ensure_network().await }).await.ok().and_then(Result::ok);
        let written =
            network.filter(|network| write(pod, network).inspect_err(|error| tracing::warn!("{error:#}")).is_ok());
        let needs_retry = async {
            if let Some(relay) = written.and_then(|network| network.relay) {
                relay.exited().await;
            }
            backoff.wait().await;
        };
        tokio::select! {
            _ = names.changed() => {}
            () = needs_retry => {}
        }
    }
}
