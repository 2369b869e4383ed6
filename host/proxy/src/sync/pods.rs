//! Turns pods into the instances that take requests, from the Kubernetes API and the announcements of the pods'
//! helpers.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::Arc,
};

use ebb_api::{keys, pod::Pod};
use ebb_kube::Key;
use ebb_link::{Instance, InstanceState, helper::tls_port, proxy::Announcement, standby};
use kube::ResourceExt;

use super::event::LinkId;
use crate::backend::{Backend, Helper};

/// Both maps are by revision, and then by the id of the instance.
#[derive(Default)]
pub struct PodTracker {
    /// Each announcement lasts only as long as the link that brought it.
    announced: HashMap<Key, HashMap<String, (LinkId, Announcement)>>,
    /// The pods that exist, and that serve or once did.
    served: HashMap<Key, HashSet<String>>,
}

impl PodTracker {
    /// Returns the revision.
    pub fn apply(&mut self, link: LinkId, announcement: Announcement) -> Key {
        let (key, instance) = (Key::new(&announcement.namespace, &announcement.revision), &announcement.instance);
        let instances = self.announced.entry(key.clone()).or_default();
        if instance.state == InstanceState::Unknown {
            // The helper may have moved to another controller, whose announcement must stay.
            instances.retain(|id, (from, _)| (id, *from) != (&instance.id, link));
        } else {
            instances.insert(instance.id.clone(), (link, announcement));
        }
        if instances.is_empty() {
            self.announced.remove(&key);
        }
        key
    }

    /// Drops a link's announcements. Returns the revisions that may have changed.
    pub fn remove_link(&mut self, link: LinkId) -> Vec<Key> {
        let revisions = self.announced.keys().cloned().collect();
        self.announced.retain(|_, pods| {
            pods.retain(|_, (from, _)| *from != link);
            !pods.is_empty()
        });
        revisions
    }

    /// By id. With `is_local` the pods share an address, and an annotation gives each one's port. On a cluster that
    /// annotation is ignored, because a tenant could set it to any port.
    pub fn serving_instances(
        &self,
        backend: &Backend,
        listed: &[Arc<Pod>],
        is_local: bool,
    ) -> HashMap<String, SocketAddr> {
        let app_port = backend.settings.port;
        let port_for = |plain, has_tls| if has_tls { tls_port(plain, app_port) } else { plain };
        let port = |pod: &Pod| match is_local {
            true => pod.annotations().get(keys::HOST_PORT)?.parse().ok(),
            false => Some(port_for(pod.serving_port(app_port), pod.has_tls())),
        };
        let mut unlisted: HashMap<_, _> =
            self.announced(&backend.key).map(|one| (one.instance.id.as_str(), one)).collect();
        let mut serving = Vec::new();
        for pod in listed {
            let has_pods_address = |instance: &&Instance| pod.status.ip.is_none() || pod.status.ip == instance.address;
            let announced = unlisted.remove(pod.id()).map(|one| &one.instance).filter(has_pods_address);
            if pod.labels().get(keys::REVISION_UID) == Some(&backend.uid)
                && pod.is_serving(announced.and_then(|instance| instance.state.is_ready()))
            {
                let ip = pod.status.ip.or(announced.and_then(|instance| instance.address));
                serving.extend(ip.zip(port(pod)).map(|address| (pod.id(), address)));
            }
        }
        // An announcement can arrive before this proxy's watch has brought the pod.
        let early = unlisted.into_values().filter(|one| !is_local && one.instance.state == InstanceState::Ready);
        serving.extend(early.filter_map(|Announcement { instance, has_tls, .. }| {
            Some((instance.id.as_str(), (instance.address?, port_for(app_port, *has_tls))))
        }));
        serving.into_iter().map(|(id, address)| (id.into(), address.into())).collect()
    }

    /// By the id of each instance that can stand by, whether or not it takes requests now.
    pub fn helpers(&self, revision: &Key, listed: &[Arc<Pod>], is_local: bool) -> HashMap<String, Helper> {
        let helper = |id: &str, ip, port, is_terminating| {
            (id.into(), Helper { address: SocketAddr::new(ip, port), is_terminating })
        };
        let announced = self.announced(revision).filter(|one| one.can_stand_by && !is_local).map(|one| &one.instance);
        let announced = announced.filter_map(|Instance { id, address, state }| {
            Some(helper(id, (*address)?, standby::PORT, *state == InstanceState::Stopping))
        });
        let listed = listed.iter().filter(|pod| !pod.has_ended()).filter_map(|pod| {
            let port = pod.annotations().get(keys::WAKE_PORT)?;
            let port = if is_local { port.parse().ok()? } else { standby::PORT };
            Some(helper(pod.id(), pod.status.ip?, port, pod.is_terminating()))
        });
        announced.chain(listed).collect()
    }

    pub fn record_serving(&mut self, revision: &Key, listed: &[Arc<Pod>], serving: impl Iterator<Item = String>) {
        let old = self.served.remove(revision).unwrap_or_default();
        let remaining = listed.iter().map(|pod| pod.id()).filter(|pod| old.contains(*pod)).map(String::from);
        let served = HashSet::from_iter(remaining.chain(serving));
        self.served.extend((!served.is_empty()).then(|| (revision.clone(), served)));
    }

    pub fn has_served(&self, revision: &Key, pod: &Pod) -> bool {
        self.served.get(revision).is_some_and(|served| served.contains(pod.id()))
    }

    /// The ids of the instances that wait to be drained.
    pub fn stopping(&self, revision: &Key) -> impl Iterator<Item = &str> {
        let instances = self.announced(revision).map(|one| &one.instance);
        instances.filter(|instance| instance.state == InstanceState::Stopping).map(|instance| instance.id.as_str())
    }

    fn announced(&self, revision: &Key) -> impl Iterator<Item = &Announcement> {
        self.announced.get(revision).into_iter().flat_map(HashMap::values).map(|(_, announcement)| announcement)
    }
}
