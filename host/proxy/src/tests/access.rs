//! Who is let in. The sync loop runs against an in-memory API with no controller, and the revision has no pod, so a
//! request that is let in joins the queue.

mod annotations;
mod gateways;
mod policies;

use ebb_api::ingress::REPORTED_FOR;
use ebb_testing::{FakeApi, settle};
use tokio::time::{Instant, sleep};

use super::*;
use crate::{
    access::UNKNOWN_ADDRESS_WAIT,
    listener_role::ListenerRole::{Gateway, Internal, Public},
};

const QUEUED: &str = "queued";

/// Pods of the Service's namespace `team`, and of `shop`.
const OWN: &str = "10.0.0.1";
const OTHER: &str = "10.0.0.2";
const OUTSIDER: &str = "203.0.113.9";

const LOCAL_HOST: &str = "app.team";
const PUBLIC_HOST: &str = "app.team.example.com";
const MAPPED_HOST: &str = "www.example.org";

struct Cluster {
    api: FakeApi,
    proxy: Arc<Proxy>,
    _tasks: Tasks,
}

fn object(api_version: &str, kind: &str, key: &str, mut fields: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
    (fields["metadata"]["namespace"], fields["metadata"]["name"]) = (namespace.into(), name.into());
    fields
}

fn pod(key: &str, address: &str, mut fields: Value) -> Value {
    fields["status"]["podIPs"] = Value::from_iter(address.split(' ').map(|address| json!({"ip": address})));
    fields["metadata"]["uid"] = key.into();
    object("v1", "Pod", key, fields)
}

fn namespace(name: &str) -> Value {
    let metadata = json!({"name": name, "labels": {"kubernetes.io/metadata.name": name}});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

fn revision(name: &str, tier: &str) -> Value {
    let metadata = json!({"labels": {keys::CONFIGURATION: "app", "tier": tier}});
    let fields = json!({"metadata": metadata, "spec": {"containers": []}});
    object("serving.knative.dev/v1", "Revision", &format!("team/{name}"), fields)
}

/// A host is public if it has three labels or more.
fn kingress(name: &str, hosts: &[&str], mut traffic: Value) -> Value {
    let paths = json!([{"splits": [{"serviceNamespace": "team", "serviceName": "ebb-gateway", "servicePort": 80}]}]);
    let rules = hosts.iter().map(|host| {
        let visibility = if host.split('.').count() > 2 { "ExternalIP" } else { "ClusterLocal" };
        json!({"hosts": [host], "visibility": visibility, "http": {"paths": paths}})
    });
    traffic["hosts"] = json!(hosts);
    let annotations = json!({TRAFFIC: json!([traffic]).to_string(), keys::INGRESS_CLASS.preferred(): EBB_CLASS});
    let fields = json!({"metadata": {"annotations": annotations}, "spec": {"rules": Value::from_iter(rules)}});
    object("networking.internal.knative.dev/v1alpha1", "Ingress", &format!("team/{name}"), fields)
}

fn route(hosts: &[&str], revision: &str) -> Value {
    kingress("app", hosts, json!({"splits": [{"revision": revision, "percent": 100}]}))
}

fn policy(name: &str, spec: Value) -> Value {
    object("networking.k8s.io/v1", "NetworkPolicy", &format!("team/{name}"), json!({"spec": spec}))
}

/// Admits the namespace's own pods, and ebb's.
fn own_namespace_policy() -> Value {
    let system = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "knative-serving"}}});
    policy("own", json!({"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}, system]}]}))
}

fn network_config(data: Value) -> Value {
    object("v1", "ConfigMap", "knative-serving/config-network", json!({"data": data}))
}

impl Cluster {
    /// With a public Service and a DomainMapping of it, unless `objects` replaces them. Returns as soon as the proxy
    /// would serve.
    async fn start(objects: impl IntoIterator<Item = Value>) -> Self {
        let api = FakeApi::new();
        let usual = [
            pod("team/own", OWN, json!({})),
            pod("shop/other", OTHER, json!({"spec": {"serviceAccountName": "cart"}})),
            revision("app-1", "back"),
            route(&[LOCAL_HOST, PUBLIC_HOST], "app-1"),
            kingress(MAPPED_HOST, &[MAPPED_HOST], json!({"alias": LOCAL_HOST})),
        ];
        let namespaces = ["team", "shop", "edge", "knative-serving"].map(namespace);
        namespaces.into_iter().chain(usual).chain(objects).for_each(|object| drop(api.put(object)));
        let (proxy, synced, mut tasks) = (Arc::new(Proxy::default()), CancellationToken::new(), Tasks::default());
        let discovery = Discovery::Pods { peer_port: 1 };
        sync::start(&api.client(), proxy.clone(), "proxy".into(), discovery, synced.clone(), &mut tasks);
        tasks.supervise(synced.cancelled()).await.unwrap();
        proxy.backends.read().values().for_each(|backend| backend.responses.set_on(true));
        Self { api, proxy, _tasks: tasks }
    }

    async fn put(&self, object: Value) {
        self.api.put(object);
        settle().await;
    }

    async fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.api.patch(kind, name, patch);
        settle().await;
    }

    fn connect(&self, listener: ListenerRole, from: &str) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (client, _) = client::Client::new(&self.proxy, listener, origin::Origin::new(from.parse().unwrap(), false));
        let permit = self.proxy.descriptors.admit_client();
        tokio::spawn(connection::serve(theirs, permit, client.into(), CancellationToken::new()));
        ours
    }

    fn queued(&self, revision: &str) -> u32 {
        let backend = self.proxy.backend_named(&format!("team/{revision}")).unwrap();
        backend.demand_if_used().map_or(0, |demand| demand.queued)
    }

    /// Returns [`QUEUED`], or the answer from its status on. `head` is a host, perhaps with lines of headers after it.
    async fn ask_on(&self, connection: &mut DuplexStream, head: &str) -> String {
        let (before, mut answer) = (self.queued("app-1"), vec![0; 4096]);
        let request = format!("GET / HTTP/1.1\r\nhost: {}\r\n\r\n", head.replace('\n', "\r\n"));
        connection.write_all(request.as_bytes()).await.unwrap();
        loop {
            if let Ok(read) = timeout(Duration::from_millis(10), connection.read(&mut answer)).await {
                return String::from_utf8_lossy(&answer[..read.unwrap()]).replace("HTTP/1.1 ", "");
            } else if self.queued("app-1") > before {
                return QUEUED.into();
            }
        }
    }

    async fn ask(&self, listener: ListenerRole, from: &str, head: &str) -> String {
        let answer = self.ask_on(&mut self.connect(listener, from), head).await;
        settle().await;
        answer
    }

    /// Each row's answer must be [`QUEUED`], or have the status and the words that follow it.
    async fn check(&self, rows: &[(ListenerRole, &str, &str, &str)]) {
        for (listener, from, head, expected) in rows {
            let (answer, (start, words)) =
                (self.ask(*listener, from, head).await, expected.split_once(' ').unwrap_or((expected, "")));
            assert!(answer.starts_with(start) && answer.contains(words), "{from} to {head}: {answer}");
        }
    }

    /// The answer to a request that is sent two seconds before the API shows `late`.
    async fn ask_before(&self, late: Value, listener: ListenerRole, from: &str, head: &str) -> String {
        let publish = async {
            sleep(Duration::from_secs(2)).await;
            assert_eq!(self.queued("app-1"), 0);
            self.put(late).await;
        };
        tokio::join!(self.ask(listener, from, head), publish).0
    }

    fn assert_no_load(&self) {
        let backend = self.proxy.backend_named("team/app-1").unwrap();
        assert_eq!((backend.take_load(), self.queued("app-1")), (None, 0));
        assert_eq!(backend.responses.take(), None, "a stranger has no say in the percentiles");
    }
}
