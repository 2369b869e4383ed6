//! The controller's end of the links: it hears helpers and proxies, and passes on what each must know of the other.

mod helper;
mod key;
mod loads;
mod proxy;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use ebb_api::{
    ingress::{Ingress, NOT_CONFIGURED},
    pod::Pod,
    serving::Revision,
    status::Condition,
};
use ebb_kube::{Cluster, Key};
use ebb_link::{
    Identity, Instance, InstanceState, Secret,
    proxy::{Announcement, REPORT_INTERVAL, Serving, ToProxy, Trust},
};
use jiff::Timestamp;
pub use key::LinkKey;
use loads::Loads;
pub use loads::ObservedLoad;
use parking_lot::{Mutex, RwLock};
pub use proxy::ProxySession;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc::UnboundedSender, watch},
    time::{MissedTickBehavior, interval},
};

/// Tells a connection from a later one of the same peer.
type Session = u64;

pub enum LinkEvent {
    /// A request waits for this revision.
    Demand(Key),
    /// This revision has load after none, or one of its pods has changed state.
    Activity(Key),
    /// A proxy serves another version of this KIngress.
    Serving(Key),
}

type Listener = Box<dyn Fn(&LinkEvent) + Send + Sync>;
type AnswerListener = Box<dyn Fn(&Key) + Send + Sync>;

pub struct LinkServer {
    pub key: LinkKey,
    pub listening_since: Timestamp,
    cluster: Weak<Cluster>,
    state: Mutex<State>,
    listeners: RwLock<Vec<Listener>>,
    answer_listeners: RwLock<Vec<AnswerListener>>,
    /// Marked whenever a drain may have ended.
    drains: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    sessions: Session,
    /// By name.
    proxies: HashMap<String, Proxy>,
    /// By uid.
    pods: HashMap<String, Announced>,
    loads: Loads,
    /// `None` until all of it is known.
    trust: Option<Trust>,
}

struct Proxy {
    session: Session,
    outbox: UnboundedSender<ToProxy>,
    serving: HashMap<Key, Serving>,
}

struct Announced {
    session: Session,
    announcement: Announcement,
    /// The sessions of the proxies that have let go of it.
    drained: HashSet<Session>,
    /// When it went from ready to unready, if that was its last change.
    lost_readiness: Option<Timestamp>,
}

impl LinkServer {
    pub fn new(cluster: &Arc<Cluster>) -> Arc<Self> {
        let links = Arc::new(Self {
            key: LinkKey::default(),
            cluster: Arc::downgrade(cluster),
            state: Mutex::default(),
            listeners: RwLock::default(),
            answer_listeners: RwLock::default(),
            listening_since: Timestamp::now(),
            drains: watch::Sender::new(()),
        });
        let drains = links.drains.clone();
        cluster.system_pods.subscribe(move |_, _| drains.send_replace(()));
        let server = links.clone();
        cluster.pods.subscribe(move |old, new| {
            if let Some(old) = old.filter(|old| new.is_none_or(|new| new.id() != old.id() || new.has_ended())) {
                server.withdraw(old.id(), None);
            }
        });
        links
    }

    /// The listener must not block.
    pub fn subscribe(&self, listener: impl Fn(&LinkEvent) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    /// Tells of each revision that begins to answer requests. The listener must not block.
    pub fn subscribe_to_answers(&self, listener: impl Fn(&Key) + Send + Sync + 'static) {
        self.answer_listeners.write().push(Box::new(listener));
    }

    /// When a proxy last told of a response from a revision.
    pub fn last_answer(&self, revision: &Key) -> Option<Timestamp> {
        self.state.lock().loads.last_answer(revision)
    }

    /// Since when a pod's helper has said that it is no longer ready.
    pub fn lost_readiness(&self, pod: &Pod) -> Option<Timestamp> {
        self.state.lock().pods.get(pod.id())?.lost_readiness
    }

    pub async fn serve(self: &Arc<Self>, listener: TcpListener) {
        let mut seconds = interval(REPORT_INTERVAL);
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = seconds.tick() => self.end_second(),
                (stream, _) = ebb_net::accept(&listener) => {
                    if let Some(root) = self.key.get() {
                        tokio::spawn(self.clone().converse(stream, root));
                    }
                }
            }
        }
    }

    /// Adds the reports since the last call to each revision's history, as one sample.
    pub fn end_second(&self) {
        let woken = self.state.lock().loads.tick();
        woken.into_iter().for_each(|key| self.publish(LinkEvent::Activity(key)));
    }

    /// The pods of a Revision that are not being deleted. Each is `Ready` or `Unready`.
    pub fn instances(&self, revision: &Revision) -> Vec<Instance> {
        let pods = self.cluster.upgrade().map(|cluster| cluster.pods_of(revision)).unwrap_or_default();
        let state = |pod| if self.is_serving(pod) { InstanceState::Ready } else { InstanceState::Unready };
        pods.iter().map(|pod| Instance { id: pod.id().into(), address: pod.status.ip, state: state(pod) }).collect()
    }

    /// Whether a pod may be sent requests.
    pub fn is_serving(&self, pod: &Pod) -> bool {
        pod.is_serving(self.state.lock().pods.get(pod.id()).and_then(|pod| pod.announcement.state.is_ready()))
    }

    /// Whether a pod's helper has spoken.
    pub fn has_heard(&self, pod: &Pod) -> bool {
        self.state.lock().pods.contains_key(pod.id())
    }

    /// A revision's load, with up to `seconds` of history.
    pub fn observe(&self, revision: &Key, seconds: u32) -> ObservedLoad {
        self.state.lock().loads.observe(revision, seconds)
    }

    /// Gives a revision the history that it would have with this share of the load of others.
    pub fn inherit<'a>(&self, revision: &Key, others: impl Iterator<Item = &'a Key>, share: f32) {
        self.state.lock().loads.inherit(revision, others, share);
        self.publish(LinkEvent::Activity(revision.clone()));
    }

    /// Whether the load is fully known, so that silence means no requests.
    pub fn hears_every_proxy(&self) -> bool {
        let (ready, state) = (self.ready_proxies(), self.state.lock());
        ready.iter().all(|name| state.proxies.get(name).is_some_and(|proxy| state.loads.hears(proxy.session)))
    }

    /// Whether every ready proxy serves this version of a KIngress. If `was_served`, one that has yet to say is believed.
    pub fn served(&self, ingress: &Ingress, was_served: bool) -> Condition {
        let (key, fingerprint) = (Key::of(ingress), Some(ingress.fingerprint()));
        let (ready, state) = (self.ready_proxies(), self.state.lock());
        let word = |name: &String| {
            state.proxies.get(name)?.serving.get(&key).filter(|serving| serving.fingerprint == fingerprint)
        };
        let waiting = |message| Condition::waiting(NOT_CONFIGURED, message);
        match ready.iter().find_map(|name| word(name)?.refusal.as_ref()) {
            Some(cause) => Condition::failed("NotServed", format!("The proxy cannot serve this: {cause}.")),
            None if was_served => Condition::ok(),
            None if ready.is_empty() => {
                waiting("No proxy is ready. Check the Deployment ebb-proxy in knative-serving.")
            }
            None if ready.iter().all(|name| word(name).is_some()) => Condition::ok(),
            None => waiting("Waiting for every proxy to serve this."),
        }
    }

    pub fn trust(&self, trust: Trust) {
        let mut state = self.state.lock();
        if state.trust.replace(trust.clone()).as_ref() != Some(&trust) {
            state.proxies.values().for_each(|proxy| drop(proxy.outbox.send(ToProxy::Trust(trust.clone()))));
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, root: Secret) {
        let Ok(source) = stream.peer_addr().map(|source| source.ip().to_canonical()) else { return };
        let session = {
            let mut state = self.state.lock();
            state.sessions += 1;
            state.sessions
        };
        match ebb_link::accept(stream, &root).await {
            Ok((Identity::Proxy { pod }, channel)) => proxy::converse(&self, &pod, channel).await,
            Ok((Identity::Helper { namespace, pod, address, revision_uid }, channel)) => {
                let claim = helper::Claim { pod: Key::new(namespace, pod), revision_uid, address, source };
                helper::converse(&self, session, &claim, channel).await;
            }
            Err(error) => tracing::debug!("refused a link from {source}: {error}"),
        }
    }

    fn announce(&self, session: Session, announcement: Announcement) {
        let mut state = self.state.lock();
        if let Some(known) = state.pods.get_mut(&announcement.pod).filter(|known| known.announcement == announcement) {
            known.session = known.session.max(session);
            return;
        }
        state.relay(&announcement);
        let revision = Key::new(&announcement.namespace, &announcement.revision);
        let before = state.pods.get(&announcement.pod).map(|known| known.announcement.state);
        let is_loss = before == Some(InstanceState::Ready) && announcement.state == InstanceState::Unready;
        let (drained, lost_readiness) = (HashSet::new(), is_loss.then(Timestamp::now));
        state.pods.insert(announcement.pod.clone(), Announced { session, announcement, drained, lost_readiness });
        drop(state);
        self.publish(LinkEvent::Activity(revision));
    }

    /// Leaves a pod to the kubelet's word, unless a session other than the given one speaks for it.
    fn withdraw(&self, pod: &str, session: Option<Session>) {
        let mut state = self.state.lock();
        let is_speaker =
            state.pods.get(pod).is_some_and(|known| session.is_none_or(|session| session == known.session));
        let Some(Announced { announcement, .. }) = is_speaker.then(|| state.pods.remove(pod)).flatten() else { return };
        let revision = Key::new(&announcement.namespace, &announcement.revision);
        state.relay(&Announcement { state: InstanceState::Unknown, ..announcement });
        drop(state);
        self.publish(LinkEvent::Activity(revision));
    }

    /// A proxy that is stopping is not ready, but may still have requests on the pod.
    fn is_drained(&self, pod: &str) -> bool {
        let Some(cluster) = self.cluster.upgrade() else { return false };
        let (system, state) = (cluster.system_pods.all(), self.state.lock());
        let mut working = system.iter().filter(|pod| pod.is_component("proxy") && pod.was_last_seen_ready());
        working.all(|proxy| proxy.metadata.name.as_ref().is_some_and(|name| state.proxies.contains_key(name)))
            && state
                .pods
                .get(pod)
                .is_some_and(|pod| state.proxies.values().all(|proxy| pod.drained.contains(&proxy.session)))
    }

    fn ready_proxies(&self) -> Vec<String> {
        self.cluster.upgrade().map(|cluster| cluster.ready_proxies()).unwrap_or_default()
    }

    fn publish(&self, news: LinkEvent) {
        self.listeners.read().iter().for_each(|listener| listener(&news));
    }
}

impl State {
    fn relay(&self, announcement: &Announcement) {
        self.proxies.values().for_each(|proxy| drop(proxy.outbox.send(ToProxy::Pod(announcement.clone()))));
    }
}
