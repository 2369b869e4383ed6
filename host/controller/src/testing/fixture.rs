//! A controller on an in-memory API, with stand-ins for the registry, a proxy, a runner, the ingress loop and the
//! scaling loop.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::ensure;
use ebb_api::{
    ingress::{EBB_CLASS, Ingress, REPORTED_FOR},
    keys,
};
use ebb_kube::{Cluster, Key, Tasks};
use ebb_link::Authority;
use ebb_link::proxy::{Demand, FromProxy, Load, MeasuredResponses, Serving};
use ebb_link_server::ProxySession;
use ebb_plugins::Plugins;
use ebb_registry::{Failure, LocalImages};
use ebb_responses::Responses;
use ebb_sandbox::Sandbox;
use ebb_testing::{FakeApi, START, at, settle};
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::{Value, from_value, json};
use tokio::time::{Instant, sleep_until};

use super::{
    fake_runner::FakeRunner,
    objects::{DIGEST, NAMESPACE, Object, proxy_pod, yaml},
};
use crate::{context::Context, reconciler::Reconciler};

thread_local! {
    /// When the clock showed [`START`].
    static ORIGIN: Cell<Instant> = Cell::new(Instant::now());
}

/// Follows tokio's clock in whole seconds, so that the milliseconds of [`settle`] do not show in a requeue.
fn clock() -> Timestamp {
    at(ORIGIN.get().elapsed().as_secs().cast_signed())
}

/// The bundled plugins. All tests share them, since compiling takes seconds.
pub fn plugins() -> Arc<Plugins> {
    static PLUGINS: LazyLock<Arc<Plugins>> = LazyLock::new(|| {
        let (api, cache) = (FakeApi::new(), std::env::current_exe().unwrap().with_file_name("controller-test-code"));
        Plugins::new(Cluster::new(&api.client(), api.environment()), Sandbox::new(Some(cache.into())).unwrap(), None)
            .unwrap()
    });
    PLUGINS.clone()
}

/// Answers for every image, so that no test reaches the network. Until it has every tag, it lacks the tag
/// `absent`, and denies access to the tag `private`.
#[derive(Default)]
pub struct Registry {
    pub has_every_tag: AtomicBool,
}

impl LocalImages for Registry {
    fn resolve<'a>(&'a self, image: &'a str, _: bool) -> BoxFuture<'a, anyhow::Result<Option<String>>> {
        Box::pin(async move {
            ensure!(!image.ends_with(":absent") || self.has_every_tag.load(Relaxed), "no such tag");
            let is_denied = image.ends_with(":private") && !self.has_every_tag.load(Relaxed);
            ensure!(!is_denied, Failure::Denied("access is denied".into()));
            // The resolver itself asks no registry about these.
            Ok((!image.contains('@') && !image.starts_with("dev.local/")).then(|| DIGEST.into()))
        })
    }
}

pub struct Fixture {
    pub api: FakeApi,
    pub context: Arc<Context>,
    pub reconciler: Arc<Reconciler>,
    pub registry: Arc<Registry>,
    pub proxy: ProxySession,
    pub runner: FakeRunner,
    pub tasks: RefCell<Tasks>,
    /// The fingerprint of each KIngress that the proxy has reported.
    served: RefCell<HashMap<Key, String>>,
}

impl Fixture {
    /// With one ready proxy, and the domain `example.com`.
    pub async fn new() -> Self {
        let (api, plugins, registry) = (FakeApi::new(), plugins(), Arc::<Registry>::default());
        api.put(proxy_pod("proxy"));
        let (cluster, tasks) = api.cluster().await;
        let context = Context::new(cluster, plugins, START);
        context.links.certificates.use_temporary(Authority::generate(START.into()).unwrap().into()).unwrap();
        let reconciler = Arc::new(Reconciler::new(&context, Some(registry.clone()), clock));
        let (proxy, _) = ProxySession::open(&context.links, "proxy");
        let (runner, served) = Default::default();
        let this = Self { api, context, reconciler, registry, proxy, runner, tasks: tasks.into(), served };
        this.configure("config-domain", "{example.com: ''}");
        settle().await;
        this.api.take_writes();
        ORIGIN.set(Instant::now());
        this
    }

    pub async fn advance_to(&self, second: u64) {
        sleep_until(ORIGIN.get() + Duration::from_secs(second)).await;
        self.api.set_time(clock());
    }

    /// Keeps the stored status, unless the object has one.
    pub fn put(&self, Object(mut object): Object) {
        let name = format!("{NAMESPACE}/{}", object["metadata"]["name"].as_str().unwrap());
        let stored = self.api.get(object["kind"].as_str().unwrap(), &name);
        if object["status"].is_null() && stored["apiVersion"] == object["apiVersion"] {
            json_patch::merge(&mut object, &json!({"status": stored["status"]}));
        }
        self.api.put(object);
    }

    /// Replaces all entries of a config map.
    pub fn configure(&self, map: &str, entries: &str) {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let entries = from_value::<HashMap<String, Value>>(yaml(entries)).unwrap();
        let entries = entries.into_iter().map(|(key, value)| (key, text(value))).collect();
        let config = self.context.cluster.config().with_map(map, &entries);
        self.context.cluster.config.send_replace(Arc::new(config.unwrap_or_else(|faults| panic!("{faults}"))));
    }

    /// Has the proxy report a Revision's requests, of which `answered` have had a response.
    pub fn report_load(&self, revision: u32, in_flight: u32, answered: u32) {
        let now = Demand { namespace: NAMESPACE.into(), revision: format!("app-{revision:05}"), in_flight, queued: 0 };
        self.proxy.receive(FromProxy::Report { loads: vec![Load { now, answered, ..Load::default() }] });
    }

    /// Has the proxy report a second, in which each of these Revisions had so many requests, and failed so many.
    pub fn report_responses(&self, counts: &[(u32, u32, u32)]) {
        let name = |revision: u32| format!("app-{revision:05}");
        let revisions = counts.iter().map(|&(revision, requests, failed)| {
            let mut responses = Responses::default();
            for request in 0..requests {
                responses.record(
                    Duration::ZERO,
                    Some(Duration::from_millis(10)),
                    Some(if request < failed { 500 } else { 200 }),
                );
            }
            MeasuredResponses { namespace: NAMESPACE.into(), revision: name(revision), responses }
        });
        let loads = counts.iter().map(|&(revision, requests, failed)| {
            let now = Demand { namespace: NAMESPACE.into(), revision: name(revision), in_flight: 3, queued: 0 };
            Load { now, concurrency: 3.0, requests: requests as f32, failed, ..Load::default() }
        });
        self.context.links.end_second();
        self.proxy.receive(FromProxy::Responses { revisions: revisions.collect() });
        self.proxy.receive(FromProxy::Report { loads: loads.collect() });
        self.context.links.end_second();
    }

    /// Makes each KIngress of ebb's class ready and served. Returns whether any was not.
    pub fn serve_ingresses(&self) -> bool {
        let mut has_changed = false;
        for stored in self.api.all("Ingress") {
            let ingress: Ingress = from_value(stored.clone()).unwrap();
            let (key, fingerprint) = (Key::of(&ingress), ingress.fingerprint());
            let last = self.served.borrow_mut().insert(key.clone(), fingerprint.clone());
            if ingress.class() == EBB_CLASS && last.as_ref() != Some(&fingerprint) {
                let ready = Object(stored).with("status.conditions", "[]").ready();
                self.api.put(ready.set("status.annotations", json!({REPORTED_FOR: EBB_CLASS})));
                let Key { namespace, name } = key;
                let serving = Serving { namespace, name, fingerprint: Some(fingerprint), refusal: None };
                self.proxy.receive(FromProxy::Serving(serving));
                has_changed = true;
            }
        }
        has_changed
    }

    /// Gives each new PodAutoscaler a first status. One with `min-scale` waits for a pod, and any other is initialized
    /// with none, as with `initial-scale: 0`. Returns whether there was any.
    pub fn initialize_autoscalers(&self) -> bool {
        let mut new = self.api.all("PodAutoscaler");
        new.retain(|autoscaler| autoscaler["status"].is_null());
        for autoscaler in new.iter().cloned().map(Object) {
            self.api.put(match autoscaler.0["metadata"]["annotations"][keys::MIN_SCALE.preferred()].is_null() {
                true => autoscaler.set("status.desiredScale", 0).condition("ScaleTargetInitialized True"),
                false => autoscaler.set("status.desiredScale", 1),
            });
        }
        !new.is_empty()
    }
}
