//! The secret behind every link. The first controller makes it, and any that runs restores it.

use std::time::Duration;

use ebb_api::SYSTEM_NAMESPACE;
use ebb_cache::{Cache, Key};
use ebb_link::{SECRET_ENTRY, SECRET_NAME, Secret};
use k8s_openapi::api::core::v1 as core;
use kube::{Client, runtime::watcher::Config};
use tokio::{sync::watch, time::sleep};

use crate::write;

pub struct LinkKey(watch::Sender<Option<Secret>>);

impl Default for LinkKey {
    fn default() -> Self {
        Self(watch::Sender::new(None))
    }
}

impl LinkKey {
    pub fn get(&self) -> Option<Secret> {
        self.0.borrow().clone()
    }

    pub async fn loaded(&self) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Secret>> {
        self.0.subscribe()
    }

    pub async fn keep(&self, client: &Client) {
        let cache = Cache::<core::Secret>::default();
        let mut changes = cache.changes();
        let keep = async {
            cache.filled().await;
            loop {
                match self.settle(client, &cache).await {
                    Ok(()) => drop(changes.changed().await),
                    Err(error) => {
                        tracing::warn!("cannot store the Secret {SECRET_NAME}: {error:#}");
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            }
        };
        let selection = Config::default().fields(&format!("metadata.name={SECRET_NAME}"));
        tokio::join!(keep, cache.watch_in(client, SYSTEM_NAMESPACE, selection));
    }

    async fn settle(&self, client: &Client, cache: &Cache<core::Secret>) -> anyhow::Result<()> {
        let stored = cache.get(&Key::new(SYSTEM_NAMESPACE, SECRET_NAME));
        match stored.as_ref().and_then(|stored| write::secret_text(stored, SECRET_ENTRY)).map(Secret) {
            Some(key) => drop(self.0.send_if_modified(|current| current.replace(key.clone()) != Some(key))),
            None => {
                let key = self.get().map_or_else(Secret::generate, Ok)?;
                cache.learn(
                    write::system_secret(client, SECRET_NAME, stored.as_deref(), [(SECRET_ENTRY, key.0)]).await?,
                );
            }
        }
        Ok(())
    }
}
