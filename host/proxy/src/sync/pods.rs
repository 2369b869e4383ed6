//! Which pods take requests, by what the API and the pods' helpers say.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::Arc,
};

use ebb_api::{keys, pod::Pod};
use ebb_kube::Key;
use ebb_link::{InstanceState, proxy::Announcement};
use kube::ResourceExt;

use super::links::LinkId;
use crate::backend::Backend;

/// By revision and pod.
#[derive(Default)]
pub struct Pods {
    /// The announcements in force. Each lasts only as long as the link that brought it.
    announced: HashMap<Key, HashMap<String, (LinkId, Announcement)>>,
    /// Those that exist, and that serve or once did.
    served: HashMap<Key, HashSet<String>>,
}

impl Pods {
    /// Returns the revision concerned.
    pub fn hear(&mut self, link: LinkId, announcement: Announcement) -> Key {
        let key = Key::new(&announcement.namespace, &announcement.revision);
        let pods = self.announced.entry(key.clone()).or_default();
        if announcement.state == InstanceState::Unknown {
            // The helper may have moved to another controller, which has spoken since.
            pods.retain(|pod, (from, _)| (pod, *from) != (&announcement.pod, link));
        } else {
            pods.insert(announcement.pod.clone(), (link, announcement));
        }
        if pods.is_empty() {
            self.announced.remove(&key);
        }
        key
    }

    /// Returns the revisions concerned.
    pub fn forget(&mut self, link: LinkId) -> Vec<Key> {
        let concerned = self.announced.keys().cloned().collect();
        self.announced.retain(|_, pods| {
            pods.retain(|_, (from, _)| *from != link);
            !pods.is_empty()
        });
        concerned
    }

    /// `is_local` says that the pods share an address. On a cluster a tenant could annotate any port.
    pub fn serving(&self, backend: &Backend, listed: &[Arc<Pod>], is_local: bool) -> HashMap<String, SocketAddr> {
        let port = |pod: Option<&Pod>| match is_local {
            true => pod?.annotations().get(keys::HOST_PORT)?.parse().ok(),
            false => Some(pod.map_or(backend.settings.port, |pod| pod.serving_port(backend.settings.port))),
        };
        let mut announced: HashMap<_, _> =
            self.announcements(&backend.key).map(|pod| (pod.pod.as_str(), pod)).collect();
        let mut serving = Vec::new();
        for pod in listed {
            let heard = announced.remove(pod.id()).filter(|heard| pod.status.ip.is_none_or(|ip| ip == heard.address));
            if pod.labels().get(keys::REVISION_UID) == Some(&backend.uid)
                && pod.is_serving(heard.and_then(|heard| heard.state.is_ready()))
            {
                let ip = pod.status.ip.or(heard.map(|heard| heard.address));
                serving.extend(ip.zip(port(Some(pod))).map(|address| (pod.id(), address)));
            }
        }
        // This proxy's watch has not brought these yet.
        let early = announced.into_values().filter(|pod| pod.state == InstanceState::Ready);
        serving.extend(early.filter_map(|pod| Some((pod.pod.as_str(), (pod.address, port(None)?)))));
        serving.into_iter().map(|(uid, address)| (uid.into(), address.into())).collect()
    }

    pub fn note_serving(&mut self, revision: &Key, listed: &[Arc<Pod>], serving: impl Iterator<Item = String>) {
        let old = self.served.remove(revision).unwrap_or_default();
        let remaining = listed.iter().map(|pod| pod.id()).filter(|pod| old.contains(*pod)).map(String::from);
        let served = HashSet::from_iter(remaining.chain(serving));
        self.served.extend((!served.is_empty()).then(|| (revision.clone(), served)));
    }

    pub fn has_served(&self, revision: &Key, pod: &Pod) -> bool {
        self.served.get(revision).is_some_and(|served| served.contains(pod.id()))
    }

    pub fn stopping(&self, revision: &Key) -> impl Iterator<Item = &str> {
        self.announcements(revision).filter(|pod| pod.state == InstanceState::Stopping).map(|pod| pod.pod.as_str())
    }

    fn announcements(&self, revision: &Key) -> impl Iterator<Item = &Announcement> {
        self.announced.get(revision).into_iter().flat_map(HashMap::values).map(|(_, announcement)| announcement)
    }
}
