//! What the controller's loops can ask about proxies, instances and load.

use std::sync::{Arc, Weak};

use anyhow::Context;
use ebb_api::{
    ingress::{Ingress, NOT_CONFIGURED},
    pod::Pod,
    status::Condition,
};
use ebb_kube::{Cluster, Key};
use ebb_link::{InstanceState, proxy::Announcement};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::{
    Certificates, LinkEvent, ObservedLoad, Runners,
    event::Subscribers,
    load::Loads,
    orders::Orders,
    pods::HelperIdentity,
    responses::Measurements,
    sessions::{SessionId, Sessions},
};

/// Locks are taken in this order: `measurements`, `sessions`, then `loads` or a cache. None is held while subscribers run.
pub struct LinkServer {
    pub certificates: Certificates,
    pub runners: Arc<Runners>,
    pub(crate) cluster: Weak<Cluster>,
    pub(crate) sessions: Mutex<Sessions>,
    pub(crate) loads: Mutex<Loads>,
    pub(crate) measurements: Mutex<Measurements>,
    subscribers: Arc<Subscribers<LinkEvent>>,
    answer_subscribers: Subscribers<Key>,
    /// Marked as changed whenever a drain may have ended.
    pub(crate) drain_changes: watch::Sender<()>,
    pub(crate) orders: Arc<Orders>,
}

impl LinkServer {
    pub fn new(cluster: &Arc<Cluster>) -> Arc<Self> {
        let subscribers = Arc::<Subscribers<LinkEvent>>::default();
        let links = Arc::new(Self {
            certificates: Certificates::default(),
            runners: Runners::follow(cluster, subscribers.clone()),
            cluster: Arc::downgrade(cluster),
            sessions: Mutex::default(),
            loads: Mutex::default(),
            measurements: Mutex::default(),
            subscribers,
            answer_subscribers: RwLock::default(),
            drain_changes: watch::Sender::new(()),
            orders: Orders::follow(cluster),
        });
        let drain_changes = links.drain_changes.clone();
        cluster.system_pods.subscribe(move |_, _| drain_changes.send_replace(()));
        let server = links.clone();
        cluster.pods.subscribe(move |old, new| {
            if let Some(old) = old.filter(|old| new.is_none_or(|new| new.id() != old.id() || new.has_ended())) {
                server.withdraw(old.id(), None);
            }
        });
        links
    }

    /// The subscriber must not block.
    pub fn subscribe(&self, subscriber: impl Fn(&LinkEvent) + Send + Sync + 'static) {
        self.subscribers.write().push(Box::new(subscriber));
    }

    /// Calls `subscriber` with each revision that begins to answer requests. It must not block.
    pub fn subscribe_to_answers(&self, subscriber: impl Fn(&Key) + Send + Sync + 'static) {
        self.answer_subscribers.write().push(Box::new(subscriber));
    }

    /// When a proxy last reported a response from a revision.
    pub fn last_answer(&self, revision: &Key) -> Option<Timestamp> {
        self.loads.lock().last_answer(revision)
    }

    /// Adds the reports since the last call to each revision's history, as one sample.
    pub fn end_second(&self) {
        self.measurements.lock().tick();
        let newly_active = self.loads.lock().tick();
        self.publish_activity(newly_active);
    }

    /// A revision's load, with up to `seconds` of history.
    pub fn observe(&self, revision: &Key, seconds: u32) -> ObservedLoad {
        self.loads.lock().observe(revision, seconds)
    }

    /// Whether many of a revision's recent requests have failed.
    pub fn is_failing(&self, revision: &Key) -> bool {
        self.loads.lock().is_failing(revision)
    }

    /// Gives a revision the history that it would have if it had received this share of the load of `others`.
    pub fn inherit<'a>(&self, revision: &Key, others: impl Iterator<Item = &'a Key>, share: f32) {
        self.loads.lock().inherit(revision, others, share);
        self.publish(LinkEvent::Activity(revision.clone()));
    }

    /// Whether every ready proxy is reporting. Only then does a lack of reported load mean that there are no requests.
    pub fn is_every_proxy_reporting(&self) -> bool {
        let (ready, sessions, loads) = (self.ready_proxies(), self.sessions.lock(), self.loads.lock());
        ready.iter().all(|name| sessions.proxy(name).is_some_and(|proxy| loads.is_reporting(proxy.session)))
    }

    /// Whether the proxy of this name can use the shared runners. `None` if it is not linked.
    pub fn knows_runners(&self, proxy: &str) -> Option<bool> {
        self.sessions.lock().proxy(proxy).map(|proxy| proxy.knows_runners)
    }

    /// Whether a pod may be sent requests.
    pub fn is_serving(&self, pod: &Pod) -> bool {
        let announced = self.sessions.lock().instance(pod.id()).map(|known| known.announcement.instance.state);
        pod.is_serving(announced.and_then(InstanceState::is_ready))
    }

    /// Whether a pod's helper is linked and has announced a state.
    pub fn has_announced(&self, pod: &Pod) -> bool {
        self.sessions.lock().instance(pod.id()).is_some()
    }

    /// When a pod's helper reported that the pod, which was ready, is no longer ready.
    pub fn lost_readiness(&self, pod: &Pod) -> Option<Timestamp> {
        self.sessions.lock().instance(pod.id())?.lost_readiness
    }

    /// Whether every ready proxy serves this version of a KIngress. If `was_served`, a proxy that has not reported on
    /// it yet is assumed to serve it.
    pub fn serving_condition(&self, ingress: &Ingress, was_served: bool) -> Condition {
        let (key, fingerprint) = (Key::of(ingress), Some(ingress.fingerprint()));
        let (ready, sessions) = (self.ready_proxies(), self.sessions.lock());
        let report =
            |name: &str| sessions.proxy(name)?.serving.get(&key).filter(|serving| serving.fingerprint == fingerprint);
        let waiting = |message| Condition::waiting(NOT_CONFIGURED, message);
        match ready.iter().find_map(|name| report(name)?.refusal.as_ref()) {
            Some(cause) => Condition::failed("NotServed", format!("The proxy cannot serve this: {cause}.")),
            None if was_served => Condition::ok(),
            None if ready.is_empty() => {
                waiting("No proxy is ready. Check the Deployment ebb-proxy in knative-serving.")
            }
            None if ready.iter().all(|name| report(name).is_some()) => Condition::ok(),
            None => waiting("Waiting for every proxy to serve this."),
        }
    }

    /// Checks a helper's report against its pod, and passes it on to the proxies. Returns what it has passed on.
    pub(crate) fn announce(
        &self,
        session: SessionId,
        helper: &HelperIdentity,
        state: InstanceState,
    ) -> anyhow::Result<Announcement> {
        // The pod is read under the lock. Otherwise its deletion could be handled between the check and the
        // announcement, and nothing would withdraw the announcement.
        let mut sessions = self.sessions.lock();
        let pod = self.cluster.upgrade().and_then(|cluster| cluster.pods.get(&helper.pod)).context("no such pod")?;
        let announcement = helper.verify(&pod, state)?;
        let changed = sessions.announce(session, announcement.clone());
        drop(sessions);
        self.publish_activity(changed);
        Ok(announcement)
    }

    pub(crate) fn withdraw(&self, instance: &str, session: Option<SessionId>) {
        let changed = self.sessions.lock().withdraw(instance, session);
        self.publish_activity(changed);
    }

    /// A proxy that is stopping counts too, because it may still have requests on the instance.
    pub(crate) fn is_drained(&self, instance: &str) -> bool {
        let Some(cluster) = self.cluster.upgrade() else { return false };
        let (system, sessions) = (cluster.system_pods.all(), self.sessions.lock());
        let mut proxies = system.iter().filter(|pod| pod.is_component("proxy") && pod.was_last_seen_ready());
        proxies.all(|proxy| sessions.proxy(&proxy.name_any()).is_some()) && sessions.is_drained(instance)
    }

    pub(crate) fn publish(&self, event: LinkEvent) {
        self.subscribers.read().iter().for_each(|subscriber| subscriber(&event));
    }

    pub(crate) fn publish_answer(&self, revision: &Key) {
        self.answer_subscribers.read().iter().for_each(|subscriber| subscriber(revision));
    }

    fn publish_activity(&self, revisions: impl IntoIterator<Item = Key>) {
        revisions.into_iter().for_each(|revision| self.publish(LinkEvent::Activity(revision)));
    }

    fn ready_proxies(&self) -> Vec<String> {
        self.cluster.upgrade().map(|cluster| cluster.ready_proxies()).unwrap_or_default()
    }
}
