//! Keeps the proxy in step with the cluster and the controllers. One task makes every change, in order.

mod caches;
mod callers;
mod event;
mod gateways;
mod links;
mod measurements;
mod network;
mod outages;
mod peers;
mod pods;
mod policies;
mod routes;
mod runner_links;
mod runners;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::{Arc, Weak},
};

use ebb_api::{
    autoscaling::{ACTIVE, QUEUED, ROLLOUT_LIMIT},
    status::HasConditions,
};
use ebb_kube::{Key, Tasks};
use ebb_link::proxy::{FromProxy, REPORT_INTERVAL};
use futures::future::{OptionFuture, join};
use kube::{Client, ResourceExt};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{MissedTickBehavior, interval},
};
use tokio_util::sync::CancellationToken;

use self::{
    caches::Caches,
    event::{Event, LinkId, Outbox},
    gateways::Gateways,
    links::Links,
    measurements::Measurements,
    peers::Peers,
    pods::PodTracker,
    routes::Routes,
    runner_links::RunnerLinks,
    runners::Runners,
};
use crate::{
    backend::{Backend, BackendEvent, Settings},
    proxy::Proxy,
};

/// How the controllers, the other proxies and the apps are found.
#[derive(Clone, Copy)]
pub enum Discovery {
    /// By the addresses of their pods.
    Pods { peer_port: u16 },
    /// On this machine, where there is no other proxy and each app's pod is annotated with its port.
    Local { controller: SocketAddr },
}

impl Discovery {
    fn is_local(self) -> bool {
        matches!(self, Self::Local { .. })
    }
}

/// Starts the watches and the sync loop, which cancels `synced` once the proxy knows everything that existed at its
/// start.
pub fn start(
    client: &Client,
    proxy: Arc<Proxy>,
    name: String,
    discovery: Discovery,
    synced: CancellationToken,
    tasks: &mut Tasks,
) {
    let (events, inbox) = mpsc::unbounded_channel();
    let caches = Caches::new(client, &events);
    let listed = caches.start(tasks);
    let configured = network::start(client, &proxy, events.clone(), tasks);
    let callers =
        (!discovery.is_local()).then(|| join(callers::start(client, &proxy, tasks), caches.policies.start(tasks)));
    let sync = SyncLoop {
        caches,
        discovery,
        links: Links::new(proxy.tls.clone(), name.clone(), events.clone()),
        runner_links: RunnerLinks::new(proxy.tls.clone(), events.clone()),
        runners: Runners::default(),
        measurements: Measurements::default(),
        proxy,
        peers: Peers::new(name),
        gateways: Gateways::new(client.clone(), events.clone()),
        pods: PodTracker::default(),
        routes: Routes::default(),
        closed: Vec::new(),
        changed_policies: HashSet::new(),
        events,
    };
    tasks.spawn("the proxy's sync loop", async move {
        tokio::join!(listed, configured, OptionFuture::from(callers));
        sync.run(inbox, synced).await;
    });
}

/// The caches may change while an event is handled. That is harmless, because each change is followed by an event.
struct SyncLoop {
    caches: Caches,
    proxy: Arc<Proxy>,
    events: UnboundedSender<Event>,
    discovery: Discovery,
    links: Links,
    measurements: Measurements,
    peers: Peers,
    gateways: Gateways,
    pods: PodTracker,
    runner_links: RunnerLinks,
    runners: Runners,
    routes: Routes,
    /// The backends of deleted revisions. Each lives until its last request ends.
    closed: Vec<Weak<Backend>>,
    /// By namespace. They are applied once no event waits, or at the next tick, so a burst holds up no wake-up.
    changed_policies: HashSet<String>,
}

impl SyncLoop {
    async fn run(mut self, mut inbox: UnboundedReceiver<Event>, synced: CancellationToken) {
        self.update_system_pods();
        while let Ok(event) = inbox.try_recv() {
            self.handle(event);
        }
        while self.proxy.hosts.read().trust.is_incomplete
            && let Some(event) = inbox.recv().await
        {
            self.handle(event);
        }
        self.apply_policies();
        synced.cancel();
        let mut ticks = interval(REPORT_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(event) = inbox.recv() => self.handle(event),
                _ = ticks.tick() => self.tick(),
                panic = self.links.panicked() => std::panic::resume_unwind(panic),
                panic = self.runner_links.panicked() => std::panic::resume_unwind(panic),
            }
            if inbox.is_empty() {
                self.apply_policies();
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Revision(key) => self.update_revision(&key),
            Event::Ingress(key) => self.update_ingress(&key),
            Event::Certificate(key) => self.update_ingresses_of(&key),
            Event::SystemPods => self.update_system_pods(),
            Event::Pods(key) | Event::Backend(key, BackendEvent::InstanceIdle) => self.update_instances(&key),
            Event::Backend(key, BackendEvent::QueueGrew) => {
                if let Some(backend) = self.backend(&key) {
                    self.links.send(FromProxy::Demand(backend.take_demand()));
                    self.runners.want(&key.namespace, &backend.uid);
                }
            }
            Event::Linked(link, outbox) => self.open_link(link, outbox),
            Event::Unlinked(link) => {
                self.links.close(link);
                self.measurements.remove_link(link, &self.proxy);
                self.pods.remove_link(link).iter().for_each(|key| self.update_instances(key));
            }
            Event::Announced(link, announcement) => {
                let key = self.pods.apply(link, announcement);
                self.update_instances(&key);
            }
            Event::Measure(link, key, is_wanted) => self.measurements.set_wanted(link, key, is_wanted, &self.proxy),
            Event::RunnerPods(namespace) => {
                let pods = self.caches.runner_pods.by_index(&Key::new(&namespace, ""));
                self.runner_links.set_pods(&namespace, &pods, self.discovery.is_local());
            }
            Event::RunnerLinked(runner, outbox) => self.runners.link(runner, outbox),
            Event::RunnerUnlinked(runner) => {
                self.runners.unlink(&runner).iter().for_each(|key| self.update_instances(key));
            }
            Event::Runner(runner, message, _permit) => {
                self.runners.apply(&runner, message).iter().for_each(|key| self.update_instances(key));
            }
            Event::Network => {
                self.gateways.update(&self.proxy);
                policies::update_namespaces(|_| true, &self.caches, &self.proxy);
            }
            Event::Gateways => self.gateways.update(&self.proxy),
            Event::Policies(namespace) => drop(self.changed_policies.insert(namespace)),
        }
    }

    fn apply_policies(&mut self) {
        if !self.changed_policies.is_empty() {
            let changed = std::mem::take(&mut self.changed_policies);
            policies::update_namespaces(|namespace| changed.contains(namespace), &self.caches, &self.proxy);
        }
    }

    fn tick(&mut self) {
        self.apply_policies();
        self.measurements.report(&self.proxy, |link, message| self.links.send_to(link, message));
        let loads = self.proxy.backends.read().values().filter_map(|backend| backend.take_load()).collect();
        self.links.send(FromProxy::Report { loads });
        self.proxy.refusals.take().into_iter().for_each(|refused| self.links.send(FromProxy::Refused(refused)));
        let descriptors = &self.proxy.descriptors;
        descriptors.close_idle_clients_if_short();
        self.proxy.backends.read().values().for_each(|backend| backend.maintain(descriptors));
        self.peers.close_idle(descriptors);
        self.proxy.rate_limiter.maintain(descriptors);
        self.proxy.hosts.read().close_idle(descriptors);
        self.closed.retain(|backend| backend.strong_count() > 0);
        self.runners.release_unused(|runner| {
            let is_user =
                |backend: &Backend| backend.key.namespace == runner.namespace && backend.uses_runner(&runner.pod);
            self.proxy.backends.read().values().any(|backend| is_user(backend))
                || self.closed.iter().filter_map(Weak::upgrade).any(|backend| is_user(&backend))
        });
        self.routes.deferred().iter().for_each(|key| self.update_ingress(key));
    }

    fn open_link(&mut self, link: LinkId, outbox: Outbox) {
        self.links.open(link, outbox, self.routes.all().map(FromProxy::Serving));
        // Requests that came while there was no link must not wait for the next report.
        let backends = self.proxy.backends.read();
        for demand in backends.values().map(|backend| backend.take_demand()).filter(|demand| demand.queued > 0) {
            self.links.send(FromProxy::Demand(demand));
        }
    }

    fn update_system_pods(&mut self) {
        match self.discovery {
            Discovery::Pods { peer_port } => {
                let pods = self.caches.system_pods.all();
                let controllers = pods.iter().filter(|pod| pod.is_component("controller") && !pod.has_ended());
                self.links.set_controllers(controllers.filter_map(|pod| Some((pod.status.ip?, ebb_link::PORT).into())));
                self.peers.update(&pods, peer_port, &self.proxy);
            }
            Discovery::Local { controller } => self.links.set_controllers([controller]),
        }
    }

    fn backend(&self, key: &Key) -> Option<Arc<Backend>> {
        self.proxy.backends.read().get(key).cloned()
    }

    fn update_revision(&mut self, key: &Key) {
        let (revision, old) = (self.caches.revisions.get(key), self.backend(key));
        // A Revision's spec never changes, but its status may show an outage, or another isolation or count.
        if revision.as_ref().and_then(|revision| revision.uid()) == old.as_ref().map(|old| old.uid.clone()) {
            // Its labels may have changed.
            policies::update_revision(key, &self.caches, &self.proxy);
            return self.update_instances(key);
        }
        old.iter().for_each(|old| self.runners.set_shared(key, &old.uid, false));
        let mut backends = self.proxy.backends.write();
        backends.remove(key);
        if let Some(revision) = revision {
            let (events, name) = (self.events.clone(), key.clone());
            let notify = move |event| drop(events.send(Event::Backend(name.clone(), event)));
            let settings = Settings::of(&revision, self.proxy.tls.clone());
            let backend = Backend::new((&*revision).into(), revision.uid().unwrap_or_default(), settings, notify);
            self.peers.assign(&backend);
            backend.responses.set_on(self.measurements.is_wanted(key));
            backends.insert(key.clone(), backend);
        }
        drop(backends);
        // Before any host leads to the backend.
        policies::update_revision(key, &self.caches, &self.proxy);
        self.closed.extend(old.as_ref().map(Arc::downgrade));
        self.update_instances(key);
        self.update_ingresses_of(key);
        old.inspect(Backend::close);
    }

    fn update_ingresses_of(&mut self, dependency: &Key) {
        for ingress in self.caches.ingresses.by_index(dependency) {
            self.update_ingress(&Key::of(&*ingress));
        }
    }

    fn update_ingress(&mut self, key: &Key) {
        let ingress = self.caches.ingresses.get(key);
        self.gateways.update_ingress(key, ingress.as_deref(), &self.proxy);
        for serving in self.routes.update(key, ingress.as_deref(), &self.caches.certificates, &self.proxy) {
            self.links.send(FromProxy::Serving(serving));
        }
    }

    fn update_outage(&self, key: &Key) {
        let (Some(backend), Some(revision)) = (self.backend(key), self.caches.revisions.get(key)) else { return };
        let grace = || outages::grace(&revision, &self.caches.pods.by_index(key), |pod| self.pods.has_served(key, pod));
        backend.set_outage((!backend.has_instances()).then(grace).flatten());
        let lacks_pods = [QUEUED, ROLLOUT_LIMIT].contains(&&*revision.condition(ACTIVE).reason);
        backend.set_status(revision.has_failed(), lacks_pods);
    }

    fn update_instances(&mut self, key: &Key) {
        let (backend, listed, mut serving) = (self.backend(key), self.caches.pods.by_index(key), HashMap::new());
        if let Some(backend) = &backend {
            let revision = self.caches.revisions.get(key);
            let shared = revision.filter(|it| it.is_shared() && it.metadata.uid.as_ref() == Some(&backend.uid));
            self.runners.set_shared(key, &backend.uid, shared.is_some());
            if let Some(revision) = shared {
                backend.set_runner_instances(self.runners.instances(&revision), runners::desired_count(&revision) == 0);
                if backend.has_queue() {
                    self.runners.want(&key.namespace, &backend.uid);
                }
            } else {
                serving = self.pods.serving_instances(backend, &listed, self.discovery.is_local());
                backend.set_helpers(self.pods.helpers(key, &listed, self.discovery.is_local()));
                backend.set_instances(serving.clone());
            }
        }
        self.pods.record_serving(key, &listed, serving.into_keys());
        self.update_outage(key);
        let backends = || backend.clone().into_iter().chain(self.closed.iter().filter_map(Weak::upgrade));
        for id in self.pods.stopping(key).filter(|id| !backends().any(|backend| backend.is_busy(id))) {
            self.links.send(FromProxy::Drained { instance: id.into() });
        }
    }
}
