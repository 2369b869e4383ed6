//! The root secret of the links. The first controller generates it, and any running controller restores it if it is
//! deleted.

#[cfg(test)]
mod tests;

use ebb_kube::{
    Tasks,
    queue::Queue,
    secrets::{SystemSecret, secret_text},
};
use ebb_link::{Acceptor, SECRET_ENTRY, SECRET_NAME, Secret};
use futures::{FutureExt, TryFutureExt, future::join_all};
use kube::Client;
use tokio::sync::watch;

/// Holds the token of the xDS server, which is derived from the key, for Envoys to mount.
const XDS_SECRET: &str = "ebb-xds";
const XDS_ENTRY: &str = "token";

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
            join_all(synced).await;
            let queue = Queue::default();
            let feed =
                [&key, &token].map(|secret| queue.add_on_change("the link key's Secrets", secret.cache.changes()));
            queue.run(1, join_all(feed).map(drop), |_| this.reconcile(&key, &token).map_ok(|()| None)).await;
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
