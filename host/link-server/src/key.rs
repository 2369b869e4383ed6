//! The root secret of the links. The first controller generates it, and any running controller restores it if it is
//! deleted.

use std::time::Duration;

use ebb_kube::{
    Tasks,
    secrets::{SystemSecret, secret_text},
};
use ebb_link::{Acceptor, SECRET_ENTRY, SECRET_NAME, Secret};
use kube::Client;
use tokio::{sync::watch, time::sleep};

/// Holds the token of the xDS server, which is derived from the key, for Envoys to mount.
const XDS_SECRET: &str = "ebb-xds";
const XDS_ENTRY: &str = "token";

const WRITE_RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct LinkKey(watch::Sender<Option<Secret>>);

impl LinkKey {
    pub fn get(&self) -> Option<Secret> {
        self.0.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Secret>> {
        self.0.subscribe()
    }

    pub(crate) fn acceptor(&self) -> Acceptor {
        Acceptor::new(self.0.clone())
    }

    /// Reconciles the two Secrets, as one of `tasks`. The future is ready once there is a key.
    pub fn start(&self, client: &Client, tasks: &mut Tasks) -> impl Future<Output = ()> + Send + use<> {
        let (key, token) = (SystemSecret::new(client, SECRET_NAME), SystemSecret::new(client, XDS_SECRET));
        let (this, synced) = (self.clone(), [key.cache.start(tasks), token.cache.start(tasks)]);
        tasks.spawn("the reconciler of the link key", async move {
            let (mut key_changes, mut token_changes) = (key.cache.changes(), token.cache.changes());
            futures::future::join_all(synced).await;
            loop {
                match this.reconcile(&key, &token).await {
                    Ok(()) => tokio::select! {
                        _ = key_changes.changed() => {}
                        _ = token_changes.changed() => {}
                    },
                    Err(error) => {
                        tracing::warn!("cannot store the Secrets {SECRET_NAME} and {XDS_SECRET}: {error}");
                        sleep(WRITE_RETRY_DELAY).await;
                    }
                }
            }
        });
        let mut current = self.subscribe();
        async move { drop(current.wait_for(Option::is_some).await) }
    }

    async fn reconcile(&self, key_secret: &SystemSecret, token_secret: &SystemSecret) -> anyhow::Result<()> {
        let stored = key_secret.get();
        match stored.as_ref().and_then(|stored| secret_text(stored, SECRET_ENTRY)).map(Secret) {
            Some(key) => drop(self.0.send_if_modified(|current| current.replace(key.clone()) != Some(key))),
            None => {
                let key = self.get().map_or_else(Secret::generate, Ok)?;
                key_secret.write(stored.as_deref(), [(SECRET_ENTRY, key.0)]).await?;
            }
        }
        let stored = token_secret.get();
        let known = stored.as_ref().and_then(|stored| secret_text(stored, XDS_ENTRY));
        if let Some(token) = self.get().map(|key| key.xds_token()).filter(|token| known.as_ref() != Some(token)) {
            token_secret.write(stored.as_deref(), [(XDS_ENTRY, token)]).await?;
        }
        Ok(())
    }
}
