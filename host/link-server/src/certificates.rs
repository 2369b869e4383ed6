//! Keeps ebb's certificate authority in a Secret, and issues and renews the certificates of ebb's own processes.
//!
//! Every replica does this, so that a new proxy gets its certificate whoever leads. A write fails if another replica was
//! first.

mod stored_root;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use ebb_kube::{
    Tasks,
    queue::Queue,
    secrets::{SystemSecret, secret_text},
};
use ebb_link::{Authority, Credentials, MutualTls, PROXY_SECRET, Principal, ROOT_LIFE};
use futures::{FutureExt, TryFutureExt, future::join_all};
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::stored_root::{RENEW_AT, StoredRoot};

const ROOT_SECRET: &str = "ebb-ca";
const ISSUED: [(&str, Principal); 3] = [
    (PROXY_SECRET, Principal::Proxy),
    ("ebb-gateway-tls", Principal::Gateway),
    ("ebb-metrics-tls", Principal::Metrics),
];

const LIFE: Duration = Duration::from_secs(90 * 24 * 3600);
const RENEWAL_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const CHECK_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub struct Certificates {
    /// The controller's end of the internal channels.
    pub tls: MutualTls,
    authority: watch::Sender<Option<Arc<Authority>>>,
}

impl Certificates {
    pub fn authority(&self) -> Option<Arc<Authority>> {
        self.authority.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Authority>>> {
        self.authority.subscribe()
    }

    /// Uses an authority that lasts only as long as this process, so nothing is stored or renewed.
    pub fn use_temporary(&self, authority: Arc<Authority>) -> Result<(), ebb_link::Error> {
        self.tls.set(&authority.issue(Principal::Controller, Timestamp::now().into(), ROOT_LIFE)?)?;
        self.authority.send_replace(Some(authority));
        Ok(())
    }

    /// Reconciles the Secrets, as one of `tasks`. The future is ready once there is an authority.
    pub fn start(
        &self,
        client: &Client,
        tasks: &mut Tasks,
        clock: fn() -> Timestamp,
    ) -> impl Future<Output = ()> + Send + use<> {
        let reconciler = Reconciler {
            certificates: self.clone(),
            root: SystemSecret::new(client, ROOT_SECRET),
            issued: ISSUED.map(|(name, principal)| (SystemSecret::new(client, name), principal)),
            in_use: Mutex::default(),
        };
        let synced = Vec::from_iter(reconciler.secrets().map(|secret| secret.cache.start(tasks)));
        tasks.spawn("the renewal of ebb's certificates", async move {
            join_all(synced).await;
            let queue = Queue::default();
            let changes = reconciler.secrets().map(|secret| secret.cache.changes());
            let feed = join_all(changes.map(|changes| queue.add_on_change("ebb's certificates", changes)));
            queue.run(1, feed.map(drop), |_| reconciler.reconcile(clock()).map_ok(|()| Some(CHECK_INTERVAL))).await;
        });
        let mut current = self.subscribe();
        async move { drop(current.wait_for(Option::is_some).await) }
    }
}

struct Reconciler {
    certificates: Certificates,
    root: SystemSecret,
    issued: [(SystemSecret, Principal<'static>); ISSUED.len()],
    /// The root, and when the controller's own certificate is due.
    in_use: Mutex<Option<(StoredRoot, Timestamp)>>,
}

impl Reconciler {
    fn secrets(&self) -> impl Iterator<Item = &SystemSecret> {
        self.issued.iter().map(|(secret, _)| secret).chain([&self.root])
    }

    /// A root is used only once it is stored. Writing it leads to another reconcile.
    async fn reconcile(&self, now: Timestamp) -> anyhow::Result<()> {
        let secret = self.root.get();
        let stored = secret.as_ref().and_then(|secret| StoredRoot::read(secret, now));
        let last_used = self.in_use.lock().as_ref().map(|(root, _)| root.clone());
        let wanted = match stored.clone().or(last_used) {
            Some(root) => self.adopt(&root, now).and_then(|()| root.renewed(now))?,
            None => StoredRoot::generate(now)?,
        };
        if stored.as_ref() != Some(&wanted) {
            let written = self.root.write(secret.as_deref(), wanted.entries()).await;
            return written.map(drop).with_context(|| format!("cannot write the Secret {ROOT_SECRET}"));
        }
        let renewals = self.issued.iter().map(|(secret, principal)| renew(secret, *principal, &wanted.authority, now));
        join_all(renewals).await.into_iter().collect()
    }

    fn adopt(&self, root: &StoredRoot, now: Timestamp) -> Result<(), ebb_link::Error> {
        let mut in_use = self.in_use.lock();
        if in_use.as_ref().is_some_and(|(used, due)| used == root && now < *due) {
            return Ok(());
        }
        self.certificates.tls.set(&root.authority.issue(Principal::Controller, now.into(), LIFE)?)?;
        *in_use = Some((root.clone(), now + RENEWAL_AGE));
        let authority = Arc::new(root.authority.clone());
        self.certificates.authority.send_if_modified(|current| current.replace(authority.clone()) != Some(authority));
        Ok(())
    }
}

async fn renew(
    secret: &SystemSecret,
    principal: Principal<'_>,
    authority: &Authority,
    now: Timestamp,
) -> anyhow::Result<()> {
    let stored = secret.get();
    let entry = |name| secret_text(stored.as_ref()?, name);
    let is_usable = Credentials::from_entries(entry)
        .is_some_and(|credentials| credentials.roots == authority.roots() && MutualTls::new(&credentials).is_ok());
    if is_usable && entry(RENEW_AT).and_then(|time| time.parse().ok()) > Some(now) {
        return Ok(());
    }
    let entries = authority.issue(principal, now.into(), LIFE)?.into_entries();
    let written = secret.write(stored.as_deref(), entries.chain([(RENEW_AT, (now + RENEWAL_AGE).to_string())])).await;
    written.map(drop).with_context(|| format!("cannot store the certificate of {}", principal.name()))
}
