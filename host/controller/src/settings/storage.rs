//! Keeps the config maps' last good values in a Secret, and tells in Events when they stand in for a map.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ebb_api::{
    SYSTEM_NAMESPACE,
    config::{SAVED_SECRET, Saved},
};
use ebb_kube::Key;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Client, runtime::watcher};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::{LastGood, Settings};
use crate::{
    cluster::Cluster,
    events::{Events, Severity},
    write,
};

const RETRY: Duration = Duration::from_secs(5);

impl Settings {
    /// Follows the Secret, for ever.
    pub async fn watch(&self, client: &Client) {
        let only = watcher::Config::default().fields(&format!("metadata.name={SAVED_SECRET}"));
        self.secrets.watch_in(client, SYSTEM_NAMESPACE, only).await;
    }

    pub(super) async fn saved(&self) -> Saved {
        self.secrets.filled().await;
        Saved::read(self.secret().as_deref())
    }

    /// The leader's part, for ever.
    pub async fn lead(&self, cluster: &Cluster) {
        let events = Events::default();
        let (mut last_good, mut secret_changes) = (self.last_good.subscribe(), self.secret_changes.clone());
        let keep = async {
            let mut told = BTreeMap::new();
            loop {
                let LastGood { values, warnings } = last_good.borrow_and_update().clone();
                let secret = match self.save(cluster, &values).await {
                    Ok(secret) => secret,
                    Err(error) => {
                        tracing::warn!("cannot save the config maps' values in the Secret {SAVED_SECRET}: {error}");
                        sleep(RETRY).await;
                        continue;
                    }
                };
                for (name, warning) in warnings.iter().filter(|(name, warning)| told.get(*name) != Some(*warning)) {
                    events.add(&*secret, name, Severity::Warning, warning.reason, warning.message.clone());
                }
                told = warnings;
                tokio::select! {
                    _ = last_good.changed() => {}
                    _ = secret_changes.changed() => {}
                }
            }
        };
        tokio::join!(events.send(&cluster.client, || false), keep);
    }

    async fn save(&self, cluster: &Cluster, values: &Saved) -> kube::Result<Arc<Secret>> {
        let Some(stored) = self.secret() else {
            let created = write::system_secret(&cluster.client, SAVED_SECRET, None, values.encode()).await?;
            return Ok(self.secrets.learn(created));
        };
        if Saved::read(Some(&stored)) == *values {
            return Ok(stored);
        }
        let stale = stored.data.iter().flatten().map(|(name, _)| (name.clone(), Value::Null));
        let fresh = values.encode().map(|(name, text)| (name.into(), json!(ByteString(text.into()))));
        cluster.patch(&self.secrets, &*stored, json!({"data": Map::from_iter(stale.chain(fresh))})).await
    }

    fn secret(&self) -> Option<Arc<Secret>> {
        self.secrets.get(&Key::new(SYSTEM_NAMESPACE, SAVED_SECRET))
    }
}
