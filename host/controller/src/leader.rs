//! Elects the one replica that writes.

use std::{pin::pin, time::Duration};

use ebb_api::SYSTEM_NAMESPACE;
use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const LEASE: &str = "ebb-controller";

/// After a crash, another replica takes over within this long.
const LEASE_DURATION_SECONDS: u64 = 12;
/// The holder renews when this much of the lease is left.
const RENEW_MARGIN_SECONDS: u64 = 8;

/// How often a replica that does not lead checks whether the lease is free.
const RETRY_PERIOD: Duration = Duration::from_secs(2);

const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Waits for the lease, and then runs `term` while renewing it, again and again until `stop`.
///
/// `term` is given a token that is cancelled when the lease is lost. A lease cannot stop a former holder from
/// writing, so a failure to renew also ends the term.
pub async fn run_election<F: Future<Output = anyhow::Result<()>>>(
    client: &Client,
    name: &str,
    term: impl Fn(CancellationToken) -> F,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    while let Some(lease) = stop.run_until_cancelled(acquire(client, name)).await {
        tracing::info!("leading");
        let lost = CancellationToken::new();
        let mut term = pin!(term(lost.clone()));
        tokio::select! {
            ended = &mut term => ended?,
            change = lease.changed() => {
                match change {
                    Ok(_) => tracing::warn!("another replica has taken the lease"),
                    Err(error) => tracing::warn!("cannot renew the lease: {error}"),
                }
                lost.cancel();
                term.await?;
            }
        }
        if stop.is_cancelled() && !matches!(timeout(RELEASE_TIMEOUT, lease.release()).await, Ok(Ok(()))) {
            tracing::warn!("cannot give up the lease; it ends within {LEASE_DURATION_SECONDS} seconds");
        }
    }
    Ok(())
}

async fn acquire(client: &Client, name: &str) -> LeaseManager {
    loop {
        // A manager that has seen the lease held sleeps until it expires, so each attempt builds a new manager.
        let attempt = async {
            let builder = LeaseManagerBuilder::new(client.clone(), LEASE).with_namespace(SYSTEM_NAMESPACE);
            let lease = builder
                .with_identity(name)
                .with_duration(LEASE_DURATION_SECONDS)
                .with_grace(RENEW_MARGIN_SECONDS)
                .build()
                .await?;
            let is_won = timeout(RETRY_PERIOD, lease.changed()).await.unwrap_or(Ok(false))?;
            anyhow::Ok(is_won.then_some(lease))
        };
        match attempt.await {
            Ok(Some(lease)) => return lease,
            Ok(None) => {}
            Err(error) => {
                tracing::warn!("cannot read the lease: {error}");
                sleep(RETRY_PERIOD).await;
            }
        }
    }
}
