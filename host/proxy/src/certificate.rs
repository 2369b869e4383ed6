//! Follows the Secret with the proxies' certificate for internal channels, which the controller renews.

use ebb_kube::{
    Tasks,
    secrets::{SystemSecret, secret_text},
};
use ebb_link::{Credentials, MutualTls, PROXY_SECRET};
use kube::Client;

/// While the Secret is missing or damaged, the last certificate stays in use.
pub fn watch(client: &Client, tasks: &mut Tasks) -> MutualTls {
    let (secret, tls) = (SystemSecret::new(client, PROXY_SECRET), MutualTls::default());
    let updated = tls.clone();
    secret.cache.subscribe(move |_, secret| {
        let credentials = Credentials::from_entries(|entry| secret_text(secret?, entry));
        if let Some(Err(error)) = credentials.map(|credentials| updated.set(&credentials)) {
            tracing::warn!("cannot use the Secret {PROXY_SECRET}: {error}");
        }
    });
    drop(secret.cache.start(tasks));
    tls
}
