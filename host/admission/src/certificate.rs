//! The webhook's certificate. Replicas share it through a Secret, and renew it long before it ends.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use ebb_api::SYSTEM_NAMESPACE;
use ebb_kube::{
    Cache, Key, Kind,
    queue::Queue,
    secrets::{self, SystemSecret},
};
use futures::{FutureExt, TryFutureExt, future::join_all};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
    runtime::watcher::Config,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use serde::Serialize;
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use super::definitions::Definitions;

const SECRET: &str = "ebb-webhook";
/// The name of both webhook configurations.
const CONFIGURATION: &str = "ebb";

const DAY: SignedDuration = SignedDuration::from_hours(24);
const LIFE_DAYS: i32 = 365;
const RENEWAL_DAYS: i32 = 270;
const RENEWAL_CHECK_INTERVAL: Duration = Duration::from_secs(3600);

/// Time for every API server to notice a new bundle. The old certificate is served meanwhile.
const BUNDLE_PROPAGATION: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
struct Issued {
    certificate: String,
    key: String,
    /// This certificate and the one before it.
    bundle: String,
    renew_at: Timestamp,
}

impl Issued {
    fn new(previous: Option<&Self>, now: Timestamp) -> anyhow::Result<Self> {
        let day = |offset: i32| {
            let date = (now + DAY * offset).to_zoned(TimeZone::UTC).date();
            rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
        };
        let mut parameters = rcgen::CertificateParams::new([format!("ebb-controller.{SYSTEM_NAMESPACE}.svc")])?;
        (parameters.not_before, parameters.not_after) = (day(-1), day(LIFE_DAYS));
        parameters.distinguished_name.push(rcgen::DnType::CommonName, format!("ebb webhook {now}"));
        let key = rcgen::KeyPair::generate()?;
        let certificate = parameters.self_signed(&key)?.pem();
        let bundle = [certificate.as_str(), previous.map_or("", |previous| &previous.certificate)].concat();
        Ok(Self { certificate, key: key.serialize_pem(), bundle, renew_at: now + DAY * RENEWAL_DAYS })
    }

    /// `None` unless the Secret holds a certificate that can be served.
    fn read(secret: &Secret) -> Option<Self> {
        let [certificate, key, bundle, renew_at] = Self::ENTRIES.map(|entry| secrets::secret_text(secret, entry));
        let issued = Self { certificate: certificate?, key: key?, bundle: bundle?, renew_at: renew_at?.parse().ok()? };
        issued.certified().is_ok().then_some(issued)
    }

    const ENTRIES: [&str; 4] = ["tls.crt", "tls.key", "ca.crt", "renew-at"];

    fn entries(self) -> impl Iterator<Item = (&'static str, String)> {
        Self::ENTRIES.into_iter().zip([self.certificate, self.key, self.bundle, self.renew_at.to_string()])
    }

    fn certified(&self) -> anyhow::Result<Arc<CertifiedKey>> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        Ok(Arc::new(CertifiedKey::from_der(chain, key, &ebb_net::tls::provider())?))
    }
}

#[derive(Debug, Default)]
pub struct Certificates(watch::Sender<Option<(Issued, Arc<CertifiedKey>)>>);

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().as_ref().map(|(_, certified)| certified.clone())
    }
}

struct Stored {
    secret: SystemSecret,
    mutating: Cache<MutatingWebhookConfiguration>,
    validating: Cache<ValidatingWebhookConfiguration>,
    definitions: Definitions,
}

impl Certificates {
    pub async fn loaded(&self) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    /// Issues and renews the certificate, as one of `tasks`.
    pub fn start(client: &Client, tasks: &mut ebb_kube::Tasks) -> Arc<Self> {
        let (this, client) = (Arc::<Self>::default(), client.clone());
        let renewed = this.clone();
        tasks.spawn("the renewal of the webhook's certificate", async move { renewed.renew(&client).await });
        this
    }

    async fn renew(&self, client: &Client) {
        let (mutating, validating, definitions) = Default::default();
        let stored = Stored { secret: SystemSecret::new(client, SECRET), mutating, validating, definitions };
        let changes = [
            stored.secret.cache.changes(),
            stored.mutating.changes(),
            stored.validating.changes(),
            stored.definitions.changes(),
        ];
        let renew = async {
            tokio::join!(stored.secret.cache.synced(), stored.mutating.synced(), stored.validating.synced());
            let queue = Queue::default();
            let feed = changes.map(|changes| queue.add_on_change("the webhook's certificate", changes));
            let work = |_| self.reconcile(client, &stored).map_ok(|()| Some(RENEWAL_CHECK_INTERVAL));
            queue.run(1, join_all(feed).map(drop), work).await;
        };
        let named = |name| Config::default().fields(&format!("metadata.name={name}"));
        tokio::join!(
            renew,
            stored.secret.cache.watch_in(client, SYSTEM_NAMESPACE, named(SECRET)),
            stored.mutating.watch(client, named(CONFIGURATION)),
            stored.validating.watch(client, named(CONFIGURATION)),
            stored.definitions.watch(client),
        );
    }

    async fn reconcile(&self, client: &Client, stored: &Stored) -> anyhow::Result<()> {
        let served = self.0.borrow().as_ref().map(|(issued, _)| issued.clone());
        let secret = stored.secret.get();
        let now = Timestamp::now();
        let issued = match secret.as_deref().and_then(Issued::read) {
            Some(issued) if now < issued.renew_at => issued,
            old => {
                let issued = Issued::new(old.or(served.clone()).as_ref(), now)?;
                stored.secret.write(secret.as_deref(), issued.clone().entries()).await?;
                tracing::info!("issued a certificate for the webhook");
                issued
            }
        };
        set_ca_bundle(client, &stored.mutating, &issued.bundle).await?;
        set_ca_bundle(client, &stored.validating, &issued.bundle).await?;
        // Admission in v1 needs no conversion, and goes ahead without.
        let converting = stored.definitions.set_ca_bundle(client, &issued.bundle).await;
        if served.is_some_and(|served| {
            served.certificate != issued.certificate && issued.bundle.contains(&served.certificate)
        }) {
            sleep(BUNDLE_PROPAGATION).await;
        }
        let certified = issued.certified()?;
        self.0.send_replace(Some((issued, certified)));
        converting.context("cannot set the caBundle of the resource definitions")
    }
}

async fn set_ca_bundle<K: Kind + Serialize>(client: &Client, cache: &Cache<K>, bundle: &str) -> anyhow::Result<()> {
    let configuration = cache.get(&Key::new("", CONFIGURATION));
    let configuration =
        json!(configuration.with_context(|| format!("the {} {CONFIGURATION} is missing", K::kind(&())))?);
    let bundle = json!(ByteString(bundle.into()));
    let stale = configuration["webhooks"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|hook| hook["clientConfig"]["caBundle"] != bundle);
    let webhooks: Vec<_> =
        stale.map(|hook| json!({"name": hook["name"], "clientConfig": {"caBundle": bundle}})).collect();
    if !webhooks.is_empty() {
        let patch = Patch::Strategic(json!({"webhooks": webhooks}));
        cache.insert(Api::all(client.clone()).patch(CONFIGURATION, &PatchParams::default(), &patch).await?);
    }
    Ok(())
}
