//! Keeps the proxy in step with the cluster and the controllers. One task makes every change, in order.

mod links;
mod outages;
mod peers;
mod pods;
mod routes;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Weak},
};

use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{CERTIFICATE, Ingress},
    keys,
    pod::Pod,
    serving::Revision,
};
use ebb_kube::{Cache, Key, Kind};
use ebb_link::proxy::{Announcement, FromProxy, REPORT_INTERVAL, Trust};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, ResourceExt, runtime::watcher::Config};
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    time::{MissedTickBehavior, interval},
};
use tokio_util::sync::CancellationToken;

use self::{
    links::{LinkId, Links},
    peers::Peers,
    pods::Pods,
    routes::Routes,
};
use crate::{
    Proxy,
    backend::{Backend, Notice},
};

/// How the controllers, the other proxies and the apps are found.
#[derive(Clone, Copy)]
pub enum Neighbours {
    Pods { peer_port: u16 },
    Local { controller: SocketAddr },
}

enum Event {
    Revision(Key),
    Ingress(Key),
    /// The pods of this revision changed.
    Pods(Key),
    /// A proxy's or a controller's pod changed.
    System,
    Backend(Key, Notice),
    Linked(LinkId, UnboundedSender<Arc<FromProxy>>),
    Unlinked(LinkId),
    Announced(LinkId, Announcement),
    Trust(Trust),
    /// The copy of a certificate changed.
    Certificate(Key),
    Tick,
}

struct Caches {
    revisions: Cache<Revision>,
    /// Indexed by the revisions and the certificates that they need.
    ingresses: Cache<Ingress>,
    certificates: Cache<Secret>,
    /// Indexed by revision.
    pods: Cache<Pod>,
    system: Cache<Pod>,
}

/// Cancels `synced` once the proxy knows everything that existed at its start.
pub async fn run(client: Client, proxy: Arc<Proxy>, name: String, neighbours: Neighbours, synced: CancellationToken) {
    let (events, mut inbox) = mpsc::unbounded_channel();
    let caches = Caches {
        revisions: Cache::default(),
        ingresses: Cache::indexed(routes::needs),
        certificates: Cache::default(),
        pods: Cache::indexed(|pod| Key::from_label(pod, keys::REVISION).into_iter().collect()),
        system: Cache::default(),
    };
    report(&caches.revisions, &events, |revision| Some(Event::Revision(Key::of(revision))));
    report(&caches.ingresses, &events, |ingress| Some(Event::Ingress(Key::of(ingress))));
    report(&caches.pods, &events, |pod| Key::from_label(pod, keys::REVISION).map(Event::Pods));
    report(&caches.certificates, &events, |secret| Some(Event::Certificate(Key::of(secret))));
    report(&caches.system, &events, |_| Some(Event::System));

    let mut keeper = Keeper {
        caches: &caches,
        proxy: &proxy,
        links: Links::new(client.clone(), name.clone(), events.clone()),
        peers: Peers::new(name),
        neighbours,
        pods: Pods::default(),
        routes: Routes::default(),
        closed: Vec::new(),
        events,
    };
    let keep = async {
        tokio::join!(
            caches.revisions.synced(),
            caches.ingresses.synced(),
            caches.certificates.synced(),
            caches.pods.synced(),
            caches.system.synced()
        );
        keeper.handle(Event::System);
        while let Ok(event) = inbox.try_recv() {
            keeper.handle(event);
        }
        synced.cancel();
        let mut ticks = interval(REPORT_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            keeper.handle(tokio::select! {
                Some(event) = inbox.recv() => event,
                _ = ticks.tick() => Event::Tick,
            });
        }
    };
    tokio::join!(
        keep,
        caches.revisions.watch(&client, Config::default()),
        caches.ingresses.watch(&client, Config::default()),
        caches.pods.watch(&client, Config::default().labels(keys::REVISION_UID)),
        caches.certificates.watch_in(&client, SYSTEM_NAMESPACE, Config::default().labels(CERTIFICATE)),
        caches.system.watch_in(&client, SYSTEM_NAMESPACE, Config::default().labels(keys::SYSTEM_SELECTOR)),
    );
}

fn report<K: Kind>(cache: &Cache<K>, events: &UnboundedSender<Event>, event: fn(&K) -> Option<Event>) {
    let events = events.clone();
    cache.subscribe(move |old, new| {
        if let Some(event) = new.or(old).and_then(event) {
            let _ = events.send(event);
        }
    });
}

struct Keeper<'a> {
    caches: &'a Caches,
    proxy: &'a Proxy,
    events: UnboundedSender<Event>,
    neighbours: Neighbours,
    links: Links,
    peers: Peers,
    pods: Pods,
    routes: Routes,
    /// The backends of deleted revisions. Each lives until its last request ends.
    closed: Vec<Weak<Backend>>,
}

impl Keeper<'_> {
    fn handle(&mut self, event: Event) {
        match event {
            Event::Revision(key) => self.update_revision(&key),
            Event::Ingress(key) => self.update_ingress(&key),
            Event::Pods(key) => self.update_pods(&key),
            Event::System => match self.neighbours {
                Neighbours::Pods { peer_port } => {
                    let pods = self.caches.system.all();
                    let controllers = pods.iter().filter(|pod| pod.is_component("controller") && !pod.has_ended());
                    self.links.follow(controllers.filter_map(|pod| Some((pod.status.ip?, ebb_link::PORT).into())));
                    self.peers.follow(&pods, peer_port, self.proxy);
                }
                Neighbours::Local { controller } => self.links.follow([controller]),
            },
            Event::Backend(key, Notice::PodIdle) => self.update_pods(&key),
            Event::Backend(key, Notice::QueueGrew) => {
                if let Some(backend) = self.backend(&key) {
                    self.links.send(FromProxy::Demand(backend.take_demand()));
                }
            }
            Event::Linked(link, outbox) => {
                self.links.open(link, outbox, self.routes.all().map(FromProxy::Serving));
                // Requests that came while there was no link must not wait for the next report.
                for demand in self
                    .proxy
                    .backends
                    .read()
                    .values()
                    .map(|backend| backend.take_demand())
                    .filter(|demand| demand.queued > 0)
                {
                    self.links.send(FromProxy::Demand(demand));
                }
            }
            Event::Unlinked(link) => {
                self.links.close(link);
                self.pods.forget(link).iter().for_each(|key| self.update_pods(key));
            }
            Event::Announced(link, announcement) => {
                let key = self.pods.hear(link, announcement);
                self.update_pods(&key);
            }
            Event::Trust(trust) => self.proxy.hosts.write().trust = trust,
            Event::Certificate(key) => self.update_ingresses_of(&key),
            Event::Tick => {
                let loads = self.proxy.backends.read().values().filter_map(|backend| backend.take_load()).collect();
                self.links.send(FromProxy::Report { loads });
                let descriptors = &self.proxy.descriptors;
                descriptors.relieve();
                self.proxy.backends.read().values().for_each(|backend| backend.sweep(descriptors));
                self.peers.sweep(descriptors);
                self.proxy.hosts.read().sweep(descriptors);
                self.closed.retain(|backend| backend.strong_count() > 0);
                self.routes.held().iter().for_each(|key| self.update_ingress(key));
            }
        }
    }

    fn backend(&self, key: &Key) -> Option<Arc<Backend>> {
        self.proxy.backends.read().get(key).cloned()
    }

    fn update_revision(&mut self, key: &Key) {
        let (revision, old) = (self.caches.revisions.get(key), self.backend(key));
        // A Revision's spec never changes, but its status may tell of an outage.
        if revision.as_ref().and_then(|revision| revision.uid()) == old.as_ref().map(|old| old.uid.clone()) {
            return self.update_outage(key);
        }
        let mut backends = self.proxy.backends.write();
        backends.remove(key);
        if let Some(revision) = revision {
            let (events, name) = (self.events.clone(), key.clone());
            let notify = move |notice| drop(events.send(Event::Backend(name.clone(), notice)));
            let backend =
                Backend::new((&*revision).into(), revision.uid().unwrap_or_default(), (&revision.spec).into(), notify);
            self.peers.assign(&backend);
            backends.insert(key.clone(), backend);
        }
        drop(backends);
        self.closed.extend(old.as_ref().map(Arc::downgrade));
        self.update_pods(key);
        self.update_ingresses_of(key);
        old.inspect(Backend::close);
    }

    fn update_ingresses_of(&mut self, need: &Key) {
        for ingress in self.caches.ingresses.related(need) {
            self.update_ingress(&Key::of(&*ingress));
        }
    }

    fn update_ingress(&mut self, key: &Key) {
        for serving in
            self.routes.update(key, self.caches.ingresses.get(key).as_deref(), &self.caches.certificates, self.proxy)
        {
            self.links.send(FromProxy::Serving(serving));
        }
    }

    fn update_outage(&self, key: &Key) {
        let (Some(backend), Some(revision)) = (self.backend(key), self.caches.revisions.get(key)) else { return };
        let grace = || outages::grace(&revision, &self.caches.pods.related(key), |pod| self.pods.has_served(key, pod));
        backend.set_outage((!backend.has_pods()).then(grace).flatten());
    }

    fn update_pods(&mut self, key: &Key) {
        let (backend, listed, mut serving) = (self.backend(key), self.caches.pods.related(key), HashMap::new());
        if let Some(backend) = &backend {
            let is_local = matches!(self.neighbours, Neighbours::Local { .. });
            serving = self.pods.serving(backend, &listed, is_local);
            backend.set_pods(serving.clone());
        }
        self.pods.note_serving(key, &listed, serving.into_keys());
        self.update_outage(key);
        let users = || backend.clone().into_iter().chain(self.closed.iter().filter_map(Weak::upgrade));
        for pod in self.pods.stopping(key).filter(|pod| !users().any(|backend| backend.is_busy(pod))) {
            self.links.send(FromProxy::Drained { pod: pod.into() });
        }
    }
}
