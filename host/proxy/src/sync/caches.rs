//! The Kubernetes objects that the proxy watches.

use ebb_api::{
    SYSTEM_NAMESPACE,
    access::IngressPolicy,
    access::is_written_by_ebb,
    ingress::{CERTIFICATE, Ingress},
    keys,
    pod::Pod,
    serving::Revision,
    wasm::runner,
};
use ebb_kube::{Cache, CachedApi, Key, Kind, Tasks};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use tokio::sync::mpsc::UnboundedSender;

use super::{event::Event, routes};

pub struct Caches {
    pub revisions: CachedApi<Revision>,
    /// Indexed by the revisions and the certificates that they need.
    pub ingresses: CachedApi<Ingress>,
    pub certificates: CachedApi<Secret>,
    /// Indexed by revision.
    pub pods: CachedApi<Pod>,
    /// Indexed by [`namespace_key`].
    pub runner_pods: CachedApi<Pod>,
    /// The controllers and the proxies.
    pub system_pods: CachedApi<Pod>,
    /// Indexed by [`namespace_key`], except for those that ebb has written. Only a cluster has any.
    pub policies: CachedApi<IngressPolicy>,
}

impl Caches {
    /// Each change is sent to `events`.
    pub fn new(client: &Client, events: &UnboundedSender<Event>) -> Self {
        let pods = Cache::indexed(|pod: &Pod| Key::from_label(pod, keys::REVISION).into_iter().collect());
        let policies =
            Cache::indexed(|policy| Vec::from_iter((!is_written_by_ebb(policy)).then(|| namespace_key(policy))));
        let caches = Self {
            policies: CachedApi::with_cache(client, policies),
            revisions: CachedApi::all_of(client),
            ingresses: CachedApi::with_cache(client, Cache::indexed(routes::dependencies)),
            certificates: CachedApi::all_of(client).in_namespace(SYSTEM_NAMESPACE).labelled(CERTIFICATE),
            pods: CachedApi::with_cache(client, pods).labelled(keys::REVISION_UID),
            runner_pods: CachedApi::with_cache(client, Cache::indexed(|pod| vec![namespace_key(pod)]))
                .labelled(runner::SELECTOR),
            system_pods: CachedApi::all_of(client).in_namespace(SYSTEM_NAMESPACE).labelled(keys::SYSTEM_SELECTOR),
        };
        send_changes(&caches.revisions, events, |revision| Some(Event::Revision(Key::of(revision))));
        send_changes(&caches.ingresses, events, |ingress| Some(Event::Ingress(Key::of(ingress))));
        send_changes(&caches.pods, events, |pod| Key::from_label(pod, keys::REVISION).map(Event::Pods));
        send_changes(&caches.certificates, events, |secret| Some(Event::Certificate(Key::of(secret))));
        send_changes(&caches.runner_pods, events, |pod| pod.metadata.namespace.clone().map(Event::RunnerPods));
        send_changes(&caches.system_pods, events, |_| Some(Event::SystemPods));
        send_changes(&caches.policies, events, |policy| policy.metadata.namespace.clone().map(Event::Policies));
        caches
    }

    /// Starts the watches. The future is ready once every cache has its first list.
    pub fn start(&self, tasks: &mut Tasks) -> impl Future<Output = ()> + Send + use<> {
        let lists = [
            self.revisions.start(tasks).boxed(),
            self.ingresses.start(tasks).boxed(),
            self.certificates.start(tasks).boxed(),
            self.pods.start(tasks).boxed(),
            self.runner_pods.start(tasks).boxed(),
            self.system_pods.start(tasks).boxed(),
        ];
        futures::future::join_all(lists).map(drop)
    }
}

pub fn namespace_key(object: &impl Kind) -> Key {
    Key::of(object).sibling("")
}

fn send_changes<K: Kind>(cache: &Cache<K>, events: &UnboundedSender<Event>, event: fn(&K) -> Option<Event>) {
    let events = events.clone();
    cache.subscribe(move |old, new| {
        if let Some(event) = new.or(old).and_then(event) {
            let _ = events.send(event);
        }
    });
}
