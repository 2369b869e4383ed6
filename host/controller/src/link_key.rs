//! The secret behind every link. The first controller makes it, and any that runs restores it.

use std::time::Duration;

use ebb_api::SYSTEM_NAMESPACE;
use ebb_kube::{Cache, Key};
use ebb_link::{SECRET_ENTRY, SECRET_NAME, Secret};
use k8s_openapi::api::core::v1 as core;
use kube::{Client, runtime::watcher::Config};
use tokio::{sync::watch, time::sleep};

use crate::{ingress, write};

/// Holds the token of the xDS server, which is derived from the key, for Envoys to mount.
const XDS_SECRET: &str = "ebb-xds";
const XDS_ENTRY: &str = "token";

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
        let (cache, tokens) = (Cache::<core::Secret>::default(), Cache::<core::Secret>::default());
        let (changed, mut changes) = watch::channel(());
        for (watched, changed) in [(&cache, changed.clone()), (&tokens, changed)] {
            watched.subscribe(move |_, _| changed.send_replace(()));
        }
        let keep = async {
            tokio::join!(cache.filled(), tokens.filled());
            loop {
                match self.settle(client, &cache, &tokens).await {
                    Ok(()) => drop(changes.changed().await),
                    Err(error) => {
                        tracing::warn!("cannot store the Secrets {SECRET_NAME} and {XDS_SECRET}: {error}");
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            }
        };
        let named = |name| Config::default().fields(&format!("metadata.name={name}"));
        tokio::join!(
            keep,
            cache.watch_in(client, SYSTEM_NAMESPACE, named(SECRET_NAME)),
            tokens.watch_in(client, SYSTEM_NAMESPACE, named(XDS_SECRET))
        );
    }

    async fn settle(
        &self,
        client: &Client,
        cache: &Cache<core::Secret>,
        tokens: &Cache<core::Secret>,
    ) -> anyhow::Result<()> {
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
        let stored = tokens.get(&Key::new(SYSTEM_NAMESPACE, XDS_SECRET));
        let known = stored.as_ref().and_then(|stored| write::secret_text(stored, XDS_ENTRY));
        if let Some(token) =
            self.get().map(|key| ingress::xds_token(&key)).filter(|token| known.as_ref() != Some(token))
        {
            tokens.learn(write::system_secret(client, XDS_SECRET, stored.as_deref(), [(XDS_ENTRY, token)]).await?);
        }
        Ok(())
    }
}
