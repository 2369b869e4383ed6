//! Puts KIngresses into the table of hosts, and remembers what was reported to the controllers about each.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{Ingress, certified_key},
};
use ebb_kube::{Cache, Key};
use ebb_link::proxy::Serving;
use k8s_openapi::api::core::v1::Secret;
use tokio::time::Instant;

use crate::{hosts::ResolvedIngress, proxy::Proxy};

/// How long a KIngress's old version is still served while its new version names something unknown. The watch of
/// Revisions may lag behind the watch of KIngresses.
const MAX_DEFERRAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Routes {
    served: HashMap<Key, Serving>,
    /// KIngresses whose new version names a revision or a Service that is not known, and since when.
    deferred: HashMap<Key, Instant>,
}

/// The Revisions and the Secrets that a KIngress names.
pub fn dependencies(ingress: &Ingress) -> Vec<Key> {
    revisions(ingress).chain(certificate_copies(ingress).flatten()).collect()
}

/// The Secret for each entry of `spec.tls`. `None` for an entry that only a gateway serves.
fn certificate_copies(ingress: &Ingress) -> impl Iterator<Item = Option<Key>> {
    let copy = |tls| ingress.is_served_by_proxy(tls).then(|| Key::new(SYSTEM_NAMESPACE, ingress.certificate_copy(tls)));
    ingress.spec.tls.iter().map(copy)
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
    // A tagged revision is covered too, because each tag has hosts with splits.
    let splits = ingress.traffic().unwrap_or_default().into_iter().flat_map(|traffic| traffic.splits);
    splits.map(|split| Key::of(ingress).sibling(split.revision))
}

impl Routes {
    /// Returns the changes to report to the controllers.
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
        let lacks_revision = ingress.is_some_and(|ingress| revisions(ingress).any(|key| !backends.contains_key(&key)));
        let mut may_defer = || self.deferred.entry(key.clone()).or_insert_with(Instant::now).elapsed() < MAX_DEFERRAL;
        if is_changed && (lacks_revision || ingress.is_some_and(lacks_upstream)) && may_defer() {
            return Vec::new();
        }
        self.deferred.remove(key);

        let copies = Vec::from_iter(ingress.into_iter().flat_map(certificate_copies));
        let certificates: Vec<_> =
            copies.iter().map(|copy| certified_key(&*secrets.get(copy.as_ref()?)?).ok().map(Arc::new)).collect();
        let mut hosts = proxy.hosts.write();
        let conflicting = hosts.set(
            key,
            ingress.map(|ingress| ResolvedIngress { ingress, backends: &backends, certificates: &certificates }),
        );
        let refusal = match ingress.map(Ingress::traffic) {
            Some(Err(error)) => Some(format!("the traffic annotation is malformed: {error}")),
            _ if lacks_revision => Some("a Revision that it names does not exist".into()),
            _ => hosts.refusal(key),
        };
        // The controller says why a certificate is missing, if that lasts.
        let fingerprint =
            fingerprint.filter(|_| certificates.iter().flatten().count() == copies.iter().flatten().count());
        let updated = Serving { namespace: key.namespace.clone(), name: key.name.clone(), fingerprint, refusal };
        let others = conflicting
            .iter()
            .filter_map(|other| Some(Serving { refusal: hosts.refusal(other), ..self.served.get(other)?.clone() }));
        let mut changes: Vec<_> = others.chain([updated]).collect();
        changes.retain(|serving| {
            let changed = Key::new(&serving.namespace, &serving.name);
            match ingress.is_none() && changed == *key {
                true => self.served.remove(key).is_some(),
                false => self.served.insert(changed, serving.clone()).as_ref() != Some(serving),
            }
        });
        changes
    }

    pub fn all(&self) -> impl Iterator<Item = Serving> {
        self.served.values().cloned()
    }

    pub fn deferred(&self) -> Vec<Key> {
        self.deferred.keys().cloned().collect()
    }
}
