//! Puts KIngresses into the table of hosts, and keeps what the controllers were told of each.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{Ingress, certified_key},
};
use ebb_kube::{Cache, Key};
use ebb_link::proxy::Serving;
use k8s_openapi::api::core::v1::Secret;
use tokio::time::Instant;

use crate::{Proxy, hosts::Parts};

/// How long the watch of Revisions may lag behind that of KIngresses.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Routes {
    served: HashMap<Key, Serving>,
    /// KIngresses whose new version names a revision or a Service that is not known, and since when.
    held: HashMap<Key, Instant>,
}

pub fn needs(ingress: &Ingress) -> Vec<Key> {
    revisions(ingress).chain(copies(ingress)).collect()
}

/// The Secret for each entry of `spec.tls`. A gateway has its own.
fn copies(ingress: &Ingress) -> impl Iterator<Item = Key> {
    let entries = ingress.spec.tls.iter().filter(|_| ingress.is_direct());
    entries.map(|tls| Key::new(SYSTEM_NAMESPACE, ingress.certificate_copy(tls)))
}

/// The controller looks up a plain Service only after the KIngress has come to name it.
fn lacks_upstream(ingress: &Ingress) -> bool {
    let known = ingress.upstreams();
    ingress
        .paths()
        .flat_map(|path| path.shares())
        .any(|(_, split)| !split.is_proxy() && !known.contains_key(&split.id()))
}

fn revisions(ingress: &Ingress) -> impl Iterator<Item = Key> {
    // A tag's revision is among the splits of its own hosts.
    let splits = ingress.traffic().unwrap_or_default().into_iter().flat_map(|traffic| traffic.splits);
    splits.map(|split| Key::of(ingress).sibling(split.revision))
}

impl Routes {
    /// Returns what has changed for the controllers.
    pub fn update(
        &mut self,
        key: &Key,
        ingress: Option<&Ingress>,
        secrets: &Cache<Secret>,
        proxy: &Proxy,
    ) -> Vec<Serving> {
        let backends = proxy.backends.read();
        let fingerprint = ingress.map(Ingress::fingerprint);
        let is_changed = self.served.get(key).is_some_and(|served| served.fingerprint != fingerprint);
        let is_early = ingress.is_some_and(|ingress| revisions(ingress).any(|key| !backends.contains_key(&key)));
        let mut is_patient = || self.held.entry(key.clone()).or_insert_with(Instant::now).elapsed() < PATIENCE;
        if is_changed && (is_early || ingress.is_some_and(lacks_upstream)) && is_patient() {
            return Vec::new();
        }
        self.held.remove(key);

        let copies = ingress.into_iter().flat_map(copies);
        let certificates: Vec<_> = copies.map(|copy| certified_key(&*secrets.get(&copy)?).ok().map(Arc::new)).collect();
        let mut hosts = proxy.hosts.write();
        let rivals =
            hosts.set(key, ingress.map(|ingress| Parts { ingress, backends: &backends, certificates: &certificates }));
        let refusal = match ingress.map(Ingress::traffic) {
            Some(Err(error)) => Some(format!("the traffic annotation is malformed: {error}")),
            _ if is_early => Some("a Revision that it names does not exist".into()),
            _ => hosts.refusal(key),
        };
        // The controller says why a certificate is missing, if that lasts.
        let fingerprint = fingerprint.filter(|_| certificates.iter().all(Option::is_some));
        let own = Serving { namespace: key.namespace.clone(), name: key.name.clone(), fingerprint, refusal };
        let others = rivals
            .iter()
            .filter_map(|rival| Some(Serving { refusal: hosts.refusal(rival), ..self.served.get(rival)?.clone() }));
        let mut news: Vec<_> = others.chain([own]).collect();
        news.retain(|serving| {
            let subject = Key::new(&serving.namespace, &serving.name);
            match ingress.is_none() && subject == *key {
                true => self.served.remove(key).is_some(),
                false => self.served.insert(subject, serving.clone()).as_ref() != Some(serving),
            }
        });
        news
    }

    pub fn all(&self) -> impl Iterator<Item = Serving> {
        self.served.values().cloned()
    }

    pub fn held(&self) -> Vec<Key> {
        self.held.keys().cloned().collect()
    }
}
