//! A controller that runs only the Plugin and ingress loops, with one proxy.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{BACKEND, CLASS_SUFFIX, TRAFFIC},
    keys,
};
use ebb_kube::{Environment, Key, Tasks};
use ebb_link::proxy::{FromProxy, Serving};
use ebb_link_server::{LinkServer, ProxySession};
use ebb_plugins::Plugins;
use ebb_sandbox::Sandbox;
use ebb_testing::{FakeApi, settle};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

use crate::{Context, Ingresses};

/// Compiling takes seconds, so all tests share compiled code, in a folder beside the test program.
static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(Some(ebb_testing::code_cache().into())).unwrap());

pub const NAMESPACE: &str = "team";

pub struct Controller {
    pub api: FakeApi,
    pub context: Arc<Context>,
    ingresses: Arc<Ingresses>,
    proxy: ProxySession,
    pub tasks: Tasks,
}

impl Controller {
    pub async fn leader(api: &FakeApi) -> Self {
        let mut this = Self::follower(api, api.environment(), None).await;
        this.lead().await;
        this
    }

    pub async fn follower(api: &FakeApi, environment: Environment, xds: Option<TcpListener>) -> Self {
        ebb_net::tls::provider();
        api.put(proxy_pod("proxy", "10.0.0.1", true));
        let (cluster, mut tasks) = api.cluster_in(environment).await;
        let (links, plugins) =
            (LinkServer::new(&cluster), Plugins::new(cluster.clone(), SANDBOX.clone(), None).unwrap());
        let (proxy, _) = ProxySession::open(&links, "proxy");
        let context = Arc::new(Context { cluster, links, plugins: plugins.clone(), reconciles: Arc::default() });
        let ingresses = Arc::new(Ingresses::new(&context));
        tasks.spawn("the Plugin loop", async move { plugins.run().await });
        let running = ingresses.clone();
        tasks.spawn("the ingress loop", async move { running.run(xds).await });
        settle().await;
        Self { api: api.clone(), context, ingresses, proxy, tasks }
    }

    pub async fn lead(&mut self) {
        let ingresses = self.ingresses.clone();
        self.tasks.spawn("the leadership", async move { ingresses.lead().await });
        settle().await;
    }

    /// Creates or replaces an object, and keeps its status unless it has one.
    pub async fn put(&self, mut object: Value) {
        if object["kind"] == "Ingress" && object["status"].is_null() {
            object["status"] = self.status(object["metadata"]["name"].as_str().unwrap());
        }
        self.api.put(object);
        settle().await;
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.api.patch(kind, name, patch);
        settle().await;
    }

    pub async fn remove(&self, kind: &str, name: &str) {
        self.api.remove(kind, name);
        settle().await;
    }

    pub async fn configure(&self, map: &str, key: &str, value: &str) {
        let cluster = &self.context.cluster;
        let config = cluster.config().with_map(map, &[(key.into(), value.into())].into()).unwrap();
        cluster.config.send_replace(Arc::new(config));
        settle().await;
    }

    /// The proxy reports that it serves the current version of a KIngress.
    pub async fn proxy_serves(&self, name: &str) {
        let ingresses = &self.context.cluster.ingresses;
        let key = Key::new(NAMESPACE, name);
        self.until(|| ingresses.get(&key).is_some()).await;
        let fingerprint = ingresses.get(&key).map(|ingress| ingress.fingerprint());
        self.proxy.receive(FromProxy::Serving(Serving {
            namespace: key.namespace,
            name: key.name,
            fingerprint,
            refusal: None,
        }));
        settle().await;
    }

    pub fn status(&self, name: &str) -> Value {
        self.api.get("Ingress", name)["status"].clone()
    }

    /// The condition Ready, such as `True` or `False REASON MESSAGE`. Empty if there is none.
    pub fn ready(&self, name: &str) -> String {
        let status = self.status(name);
        let ready = status["conditions"].as_array().into_iter().flatten().find(|one| one["type"] == "Ready");
        Vec::from_iter(["status", "reason", "message"].iter().filter_map(|field| ready?[field].as_str())).join(" ")
    }

    /// `state` is the status and the reason.
    pub fn is(&self, name: &str, state: &str, message: &str) -> bool {
        let ready = self.ready(name);
        ready.starts_with(state) && ready.contains(message)
    }

    #[track_caller]
    pub fn assert(&self, name: &str, state: &str, message: &str) {
        assert!(self.is(name, state, message), "{state:?} with {message:?}, not {:?}", self.ready(name));
    }

    /// For tests with sockets, whose clock cannot be paused. Checks after each change of a KIngress.
    pub async fn until(&self, check: impl Fn() -> bool) {
        let mut changes = self.context.cluster.ingresses.changes();
        let wait = async {
            while !check() {
                changes.changed().await.unwrap();
            }
        };
        assert!(timeout(Duration::from_secs(120), wait).await.is_ok(), "{:#}", json!(self.api.all("Ingress")));
    }

    pub fn names(&self, kind: &str) -> Vec<String> {
        Vec::from_iter(self.api.all(kind).iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()))
    }
}

pub async fn pass_seconds(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
    settle().await;
}

pub fn class(name: &str) -> String {
    format!("{name}{CLASS_SUFFIX}")
}

pub fn rule(host: &str, service: &str) -> Value {
    let split = json!({"serviceNamespace": NAMESPACE, "serviceName": service, "servicePort": 80, "percent": 100});
    let visibility = if host.ends_with(NAMESPACE) { "ClusterLocal" } else { "ExternalIP" };
    json!({"hosts": [host], "visibility": visibility, "http": {"paths": [{"splits": [split]}]}})
}

/// As an operator would write it.
pub fn kingress(name: &str, class_name: &str, spec: Value) -> Value {
    let annotations = json!({keys::INGRESS_CLASS.preferred(): class(class_name)});
    let metadata = json!({"namespace": NAMESPACE, "name": name, "annotations": annotations});
    json!({"apiVersion": "networking.internal.knative.dev/v1alpha1", "kind": "Ingress", "metadata": metadata, "spec": spec})
}

/// As ebb would generate it for a Route.
pub fn generated(name: &str, class_name: &str, host: &str) -> Value {
    let mut ingress = kingress(name, class_name, json!({"rules": [rule(host, BACKEND)]}));
    ingress["metadata"]["annotations"][TRAFFIC] = "[]".into();
    ingress
}

pub fn proxy_pod(name: &str, address: &str, is_ready: bool) -> Value {
    let labels = json!({"app.kubernetes.io/name": "ebb", keys::COMPONENT: "proxy"});
    let conditions = json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]);
    let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": name, "labels": labels});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": {"podIP": address, "conditions": conditions}})
}

pub fn service(namespace: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

/// A gateway's Service with one pod. A pod that is ready is probed, so it must be a server of the test.
pub fn put_gateway(api: &FakeApi, namespace: &str, name: &str, pod: &str, is_ready: bool) {
    let pod: std::net::SocketAddr = pod.parse().unwrap();
    api.put(service(namespace, name, json!({"ports": [{"name": "http", "port": 80}]})));
    api.put(json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": namespace, "name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [pod.ip()], "conditions": {"ready": is_ready}}],
        "ports": [{"name": "http", "port": pod.port()}],
    }));
}

pub fn tls_secret(name: &str, host: &str) -> Value {
    let issued = rcgen::generate_simple_self_signed([host.into()]).unwrap();
    let [chain, key] = [issued.cert.pem(), issued.signing_key.serialize_pem()].map(|pem| ByteString(pem.into()));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": NAMESPACE, "name": name},
        "type": "kubernetes.io/tls",
        "data": {"tls.crt": chain, "tls.key": key},
    })
}
