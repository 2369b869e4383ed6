//! The open links, and the latest state that each proxy and helper has reported on them.

use std::collections::{HashMap, HashSet};

use ebb_kube::Key;
use ebb_link::{
    InstanceState,
    proxy::{Announcement, Serving, ToProxy},
};
use jiff::Timestamp;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

/// Distinguishes a link from a later link of the same proxy or helper.
pub type SessionId = u64;

#[derive(Default)]
pub struct Sessions {
    last_id: SessionId,
    /// By the name of the proxy.
    proxies: HashMap<String, LinkedProxy>,
    /// By the id of the instance.
    instances: HashMap<String, AnnouncedInstance>,
}

pub struct LinkedProxy {
    pub session: SessionId,
    pub knows_runners: bool,
    outbox: UnboundedSender<ToProxy>,
    /// By KIngress.
    pub serving: HashMap<Key, Serving>,
}

pub struct AnnouncedInstance {
    session: SessionId,
    pub announcement: Announcement,
    /// The sessions of the proxies that have no request on the instance, and will send it none.
    drained_by: HashSet<SessionId>,
    /// When the instance went from ready to unready, if that was its last change.
    pub lost_readiness: Option<Timestamp>,
}

impl Sessions {
    pub fn next_id(&mut self) -> SessionId {
        self.last_id += 1;
        self.last_id
    }

    pub fn proxy(&self, name: &str) -> Option<&LinkedProxy> {
        self.proxies.get(name)
    }

    pub fn instance(&self, id: &str) -> Option<&AnnouncedInstance> {
        self.instances.get(id)
    }

    /// Replaces an earlier session of the same proxy. The messages for the proxy begin with the current state, and `orders`.
    pub fn add_proxy(
        &mut self,
        name: &str,
        knows_runners: bool,
        orders: impl Iterator<Item = ToProxy>,
    ) -> (SessionId, UnboundedReceiver<ToProxy>) {
        let (session, (outbox, messages)) = (self.next_id(), mpsc::unbounded_channel());
        let announcements = self.instances.values().map(|known| ToProxy::Instance(known.announcement.clone()));
        announcements.chain(orders).for_each(|message| drop(outbox.send(message)));
        self.proxies.insert(name.into(), LinkedProxy { session, knows_runners, outbox, serving: HashMap::new() });
        (session, messages)
    }

    pub fn remove_proxy(&mut self, session: SessionId) {
        self.proxies.retain(|_, proxy| proxy.session != session);
    }

    /// Returns the KIngress, unless a later session has replaced this one.
    pub fn set_serving(&mut self, session: SessionId, serving: Serving) -> Option<Key> {
        let proxy = self.proxies.values_mut().find(|proxy| proxy.session == session)?;
        let key = Key::new(&serving.namespace, &serving.name);
        match serving.fingerprint {
            Some(_) => proxy.serving.insert(key.clone(), serving),
            None => proxy.serving.remove(&key),
        };
        Some(key)
    }

    /// Passes an announcement on to the proxies. Returns the revision, unless nothing has changed.
    pub fn announce(&mut self, session: SessionId, announcement: Announcement) -> Option<Key> {
        let (id, state) = (announcement.instance.id.clone(), announcement.instance.state);
        if let Some(known) = self.instances.get_mut(&id).filter(|known| known.announcement == announcement) {
            known.session = known.session.max(session);
            return None;
        }
        self.broadcast(&ToProxy::Instance(announcement.clone()));
        let revision = Key::new(&announcement.namespace, &announcement.revision);
        let before = self.instances.get(&id).map(|known| known.announcement.instance.state);
        let lost_readiness =
            (before == Some(InstanceState::Ready) && state == InstanceState::Unready).then(Timestamp::now);
        let drained_by = HashSet::new();
        self.instances.insert(id, AnnouncedInstance { session, announcement, drained_by, lost_readiness });
        Some(revision)
    }

    /// Cancels an instance's announcement, so that the proxies go by its state in the Kubernetes API again. With a
    /// `session`, an announcement from any other session stays. Returns the revision, unless nothing has changed.
    pub fn withdraw(&mut self, id: &str, session: Option<SessionId>) -> Option<Key> {
        self.instances.get(id).filter(|known| session.is_none_or(|session| session == known.session))?;
        let mut announcement = self.instances.remove(id)?.announcement;
        announcement.instance.state = InstanceState::Unknown;
        let revision = Key::new(&announcement.namespace, &announcement.revision);
        self.broadcast(&ToProxy::Instance(announcement));
        Some(revision)
    }

    pub fn mark_drained(&mut self, id: &str, proxy: SessionId) {
        if let Some(instance) = self.instances.get_mut(id) {
            instance.drained_by.insert(proxy);
        }
    }

    /// Whether every linked proxy has drained an instance.
    pub fn is_drained(&self, id: &str) -> bool {
        self.instance(id)
            .is_some_and(|instance| self.proxies.values().all(|proxy| instance.drained_by.contains(&proxy.session)))
    }

    pub fn broadcast(&self, message: &ToProxy) {
        self.proxies.values().for_each(|proxy| drop(proxy.outbox.send(message.clone())));
    }
}
