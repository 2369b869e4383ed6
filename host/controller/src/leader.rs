//! Elects the one replica that writes.

use std::time::Duration;

use ebb_api::SYSTEM_NAMESPACE;
use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const LEASE: &str = "ebb-controller";

/// After a crash, another replica takes over within this long.
const DURATION_SECONDS: u64 = 12;
/// The holder renews when this much of it is left.
const GRACE_SECONDS: u64 = 8;

/// How often a standby looks whether the lease was given up.
const POLL: Duration = Duration::from_secs(2);

/// Runs `lead` whenever this replica holds the lease, until `stop`, and then `retire` if it still does.
///
/// A lease does not fence, so any doubt ends a term.
pub async fn campaign(
    client: &Client,
    name: &str,
    lead: impl AsyncFn(),
    retire: impl AsyncFn(),
    stop: &CancellationToken,
) {
    while let Some(lease) = stop.run_until_cancelled(win(client, name)).await {
        tracing::info!("leading");
        let term = async {
            stop.run_until_cancelled(lead()).await;
            retire().await;
        };
        tokio::select! {
            () = term => {}
            change = lease.changed() => match change {
                Ok(_) => tracing::warn!("another replica has taken the lease"),
                Err(error) => tracing::warn!("cannot renew the lease: {error}"),
            },
        }
        if stop.is_cancelled() && !matches!(timeout(POLL, lease.release()).await, Ok(Ok(()))) {
            tracing::warn!("cannot give up the lease; it ends within {DURATION_SECONDS} seconds");
        }
    }
}

async fn win(client: &Client, name: &str) -> LeaseManager {
    loop {
        // A manager that has seen the lease held sleeps until it expires, so each look takes a new one.
        let attempt = async {
            let builder = LeaseManagerBuilder::new(client.clone(), LEASE).with_namespace(SYSTEM_NAMESPACE);
            let lease =
                builder.with_identity(name).with_duration(DURATION_SECONDS).with_grace(GRACE_SECONDS).build().await?;
            let is_won = timeout(POLL, lease.changed()).await.unwrap_or(Ok(false))?;
            anyhow::Ok(is_won.then_some(lease))
        };
        match attempt.await {
            Ok(Some(lease)) => return lease,
            Ok(None) => {}
            Err(error) => {
                tracing::warn!("cannot read the lease: {error}");
                sleep(POLL).await;
            }
        }
    }
}
