//! Decides when a stopping pod has no more requests. The pod's grace period bounds the wait.

use std::{fs, time::Duration};

use tokio::time::{sleep, timeout};

use crate::state::Pod;

/// Time enough for every proxy to learn from the API that the pod is being deleted.
const DELETION_PROPAGATION_DELAY: Duration = Duration::from_secs(5);
const SOCKET_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The longest time between the kubelet's SIGTERM to the helper and its preStop hook for the app, in either order.
pub const SIGNAL_SKEW: Duration = Duration::from_secs(2);

pub async fn run(pod: &Pod) {
    pod.state.send_modify(|state| state.stopping = true);
    tokio::select! {
        () = pod.until(|state| state.drained || !state.was_ready) => {}
        // For when no controller answers. Proxies close their connections to a deleted pod as each becomes idle.
        () = until_unconnected(pod.settings.app_port) => {}
    }
    pod.state.send_modify(|state| state.drained = true);
    // A hook that finds nobody listening leaves a warning on the pod. A container that is not running has no hook.
    let _ = timeout(SIGNAL_SKEW, pod.until(|state| state.hooks_answered >= pod.settings.hooks)).await;
    // A WebSocket outlasts the drain, until the app closes it.
    let _ = pod.relayed.subscribe().wait_for(|count| *count == 0).await;
}

async fn until_unconnected(port: u16) {
    sleep(DELETION_PROPAGATION_DELAY).await;
    // A kernel without IPv6 has no second table.
    let tables = || ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string);
    while tables().any(|table| has_connection(&table, port)) {
        sleep(SOCKET_POLL_INTERVAL).await;
    }
}

/// Whether the kernel's table of sockets shows an established connection to a local port.
fn has_connection(table: &str, port: u16) -> bool {
    let suffix = format!(":{port:04X}");
    table.lines().any(|line| {
        let mut columns = line.split_whitespace();
        columns.nth(1).is_some_and(|local| local.ends_with(&suffix)) && columns.nth(1) == Some("01")
    })
}
