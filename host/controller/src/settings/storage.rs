//! Keeps the config maps' last good values in a Secret, and writes an Event when they replace a deleted or invalid map.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ebb_api::config::{SAVED_SECRET, Saved};
use ebb_kube::{
    events::{Events, Severity},
    secrets::SystemSecret,
};
use ebb_net::Backoff;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use tokio::sync::watch;

const SAVE_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));

#[derive(Clone, Default)]
pub struct LastGood {
    pub values: Saved,
    /// By name, for each map that is deleted or invalid.
    pub warnings: BTreeMap<String, Warning>,
}

#[derive(Clone, PartialEq)]
pub struct Warning {
    pub reason: &'static str,
    pub message: String,
}

/// Runs for ever.
pub async fn save(client: &Client, secret: &SystemSecret, mut last_good: watch::Receiver<LastGood>) {
    let (events, mut secret_changes) = (Events::default(), secret.cache.changes());
    let keep_saved = async {
        let (mut reported, mut backoff) = (BTreeMap::new(), SAVE_BACKOFF);
        loop {
            let LastGood { values, warnings } = last_good.borrow_and_update().clone();
            let stored = match write(secret, &values).await {
                Ok(stored) => stored,
                Err(error) => {
                    tracing::warn!("cannot save the config maps' values in the Secret {SAVED_SECRET}: {error}");
                    backoff.wait().await;
                    continue;
                }
            };
            for (name, warning) in warnings.iter().filter(|(name, warning)| reported.get(*name) != Some(*warning)) {
                events.add(&*stored, name, Severity::Warning, warning.reason, warning.message.clone());
            }
            reported = warnings;
            backoff.reset();
            tokio::select! {
                _ = last_good.changed() => {}
                _ = secret_changes.changed() => {}
            }
        }
    };
    tokio::join!(events.send(client, || false), keep_saved);
}

async fn write(secret: &SystemSecret, values: &Saved) -> kube::Result<Arc<Secret>> {
    match secret.get() {
        Some(stored) if Saved::read(Some(&stored)) == *values => Ok(stored),
        stored => secret.write(stored.as_deref(), values.encode()).await,
    }
}
