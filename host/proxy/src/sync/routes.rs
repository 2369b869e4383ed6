//! Puts KIngresses into the table of hosts, and keeps what the controllers were told of each.

use std::{collections::HashMap, time::Duration};

use ebb_api::ingress::Ingress;
use ebb_cache::Key;
use ebb_link::proxy::Serving;
use tokio::time::Instant;

use crate::Proxy;

/// How long the watch of Revisions may lag behind that of KIngresses.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Routes {
    served: HashMap<Key, Serving>,
    /// KIngresses whose new version names a revision that is not known, and since when.
    held: HashMap<Key, Instant>,
}

/// The revisions that a KIngress names.
pub fn revisions(ingress: &Ingress) -> Vec<Key> {
    let splits = ingress.traffic().unwrap_or_default().into_iter().flat_map(|traffic| traffic.splits);
    splits.map(|split| Key::of(ingress).sibling(split.revision)).collect()
}

impl Routes {
    /// Returns what has changed for the controllers.
    pub fn update(&mut self, key: &Key, ingress: Option<&Ingress>, proxy: &Proxy) -> Vec<Serving> {
        let backends = proxy.backends.read();
        let fingerprint = ingress.map(Ingress::fingerprint);
        let is_changed = self.served.get(key).is_some_and(|served| served.fingerprint != fingerprint);
        let is_early = ingress.is_some_and(|ingress| revisions(ingress).iter().any(|key| !backends.contains_key(key)));
        if is_changed && is_early && self.held.entry(key.clone()).or_insert_with(Instant::now).elapsed() < PATIENCE {
            return Vec::new();
        }
        self.held.remove(key);

        let mut hosts = proxy.hosts.write();
        let rivals = hosts.set(key, ingress, &backends);
        let refusal = match ingress.map(Ingress::traffic) {
            Some(Err(error)) => Some(format!("the traffic annotation is malformed: {error}")),
            _ if is_early => Some("a Revision that it names does not exist".into()),
            _ => hosts.refusal(key),
        };
        let own = Serving { namespace: key.namespace.clone(), name: key.name.clone(), fingerprint, refusal };
        let others = rivals
            .iter()
            .filter_map(|rival| Some(Serving { refusal: hosts.refusal(rival), ..self.served.get(rival)?.clone() }));
        let mut news: Vec<_> = others.chain([own]).collect();
        news.retain(|serving| {
            let key = Key::new(&serving.namespace, &serving.name);
            match serving.fingerprint {
                Some(_) => self.served.insert(key, serving.clone()).as_ref() != Some(serving),
                None => self.served.remove(&key).is_some(),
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
