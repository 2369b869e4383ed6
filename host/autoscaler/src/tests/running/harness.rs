//! The scaling loop with one revision, one proxy, and pods that are ready a second after they are wanted.

use std::{
    fs,
    sync::{Arc, LazyLock},
    time::Duration,
};

use ebb_api::SYSTEM_NAMESPACE;
use ebb_kube::{Environment, Tasks};
use ebb_link::proxy::{Demand, FromProxy, Load};
use ebb_link_server::{LinkServer, ProxySession};
use ebb_plugins::Plugins;
use ebb_sandbox::Sandbox;
use ebb_testing::{FakeApi, START, settle};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Autoscaler, Context,
    tests::objects::{self, NAMESPACE},
};

/// With a cache, so that not every test compiles its policies.
static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(Some(ebb_testing::code_cache().into())).unwrap());

/// The policy in `tests/plugins/faulty`.
static FAULTY: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read(ebb_testing::component("faulty")).unwrap());

pub struct Harness {
    pub api: FakeApi,
    pub context: Arc<Context>,
    autoscaler: Arc<Autoscaler>,
    /// `None` while the proxy is not connected.
    pub proxy: Option<ProxySession>,
    /// What the proxy reports each second.
    pub load: Load,
    leading: Tasks,
    tasks: Tasks,
}

impl Harness {
    /// `annotations` are those of the PodAutoscaler, as in `window=6s`.
    pub async fn start(annotations: &str) -> Self {
        Self::start_with(annotations, |_, _| {}).await
    }

    /// With the Plugin `faulty`.
    pub async fn start_with_faulty(annotations: &str) -> Self {
        Self::start_with(annotations, |api, _| install_faulty(api)).await
    }

    pub async fn start_with(annotations: &str, prepare: impl FnOnce(&FakeApi, &mut Environment)) -> Self {
        let api = FakeApi::new();
        let mut environment = api.environment();
        environment.capabilities.static_proxies = vec!["proxy".into()];
        prepare(&api, &mut environment);
        let (cluster, mut tasks) = api.cluster_in(environment).await;
        let (links, plugins) =
            (LinkServer::new(&cluster), Plugins::new(cluster.clone(), SANDBOX.clone(), None).unwrap());
        let loading = plugins.clone();
        tasks.spawn("the loop that loads Plugins", async move { loading.run().await });
        let proxy = Some(ProxySession::open(&links, "proxy").0);
        let context =
            Arc::new(Context { cluster, links, plugins, reconciles: Arc::default(), warmups: Default::default() });
        let started = Instant::now();
        let autoscaler = Arc::new(Autoscaler::with_clock(&context, Arc::new(move || START + started.elapsed())));

        let now = Demand { namespace: NAMESPACE.into(), revision: "app".into(), in_flight: 0, queued: 0 };
        let load = Load { now, ..Load::default() };
        let mut this = Self { api, context, autoscaler, proxy, load, leading: Tasks::default(), tasks };
        let mut pod_autoscaler = objects::autoscaler();
        pod_autoscaler["metadata"]["annotations"] = objects::scaling_annotations(annotations);
        for object in [objects::revision(), pod_autoscaler, objects::deployment(0)] {
            this.api.put(object);
        }
        this.run_for(1).await;
        this.lead().await;
        this
    }

    /// Starts a new term as leader. An earlier term ends in good order.
    pub async fn lead(&mut self) {
        std::mem::take(&mut self.leading).run_until(async {}).await.unwrap();
        self.autoscaler.save_all().await;
        self.autoscaler.reset();
        let autoscaler = self.autoscaler.clone();
        self.leading.spawn("the scaling loop", async move { autoscaler.run().await });
        settle().await;
    }

    pub async fn run_for(&mut self, seconds: u32) {
        for _ in 0..seconds {
            let has_load = self.load.concurrency > 0.0 || self.load.requests > 0.0;
            self.send(FromProxy::Report { loads: Vec::from_iter(has_load.then(|| self.load.clone())) });
            self.context.links.end_second();
            let second = self.leading.supervise(sleep(Duration::from_secs(1)));
            self.tasks.supervise(second).await.unwrap().unwrap();

            let (pods, replicas) = (self.api.all("Pod").len(), self.replicas() as usize);
            (pods..replicas).for_each(|number| drop(self.api.put(objects::ready_pod(number))));
            (replicas..pods).for_each(|number| self.api.remove("Pod", &number.to_string()));
            settle().await;
        }
    }

    /// From now on, this many requests are in flight.
    pub fn hold(&mut self, requests: u32) {
        (self.load.concurrency, self.load.now.in_flight) = (requests as f32, requests);
    }

    /// Tells of waiting requests at once, as a proxy does. The next report no longer has them.
    pub async fn queue(&self, queued: u32) {
        self.send(FromProxy::Demand(Demand { queued, ..self.load.now.clone() }));
        settle().await;
    }

    fn send(&self, message: FromProxy) {
        if let Some(proxy) = &self.proxy {
            proxy.receive(message);
        }
    }

    /// Changes the PodAutoscaler's annotations, and waits a second.
    pub async fn annotate(&mut self, words: &str) {
        self.api.patch(
            "PodAutoscaler",
            "app",
            json!({"metadata": {"annotations": objects::scaling_annotations(words)}}),
        );
        self.run_for(1).await;
    }

    pub fn replicas(&self) -> u64 {
        self.api.get("Deployment", "app-deployment")["spec"]["replicas"].as_u64().unwrap()
    }

    pub fn status(&self) -> Value {
        self.api.get("PodAutoscaler", "app")["status"].take()
    }

    /// As `REASON: MESSAGE`, or empty if the condition is absent.
    pub fn condition(&self, name: &str) -> String {
        let status = self.status();
        let found = status["conditions"].as_array().unwrap().iter().find(|condition| condition["type"] == name);
        found.map(reason_and_message).unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_event(&self, start: &str) {
        let events = Vec::from_iter(self.api.all("Event").iter().map(reason_and_message));
        assert!(events.iter().any(|event| event.starts_with(start)), "{events:#?}");
    }
}

pub fn install_faulty(api: &FakeApi) {
    let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": "faulty"});
    let data = json!({"wasm": ByteString(FAULTY.clone())});
    api.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data}));
    api.put(plugin("faulty", json!({"source": {"configMap": {"name": "faulty", "key": "wasm"}}})));
}

pub fn plugin(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": name}, "spec": spec})
}

fn reason_and_message(object: &Value) -> String {
    ["reason", "message"].map(|field| object[field].as_str().unwrap_or_default()).join(": ")
}
