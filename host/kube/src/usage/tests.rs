//! The meter for Kubernetes, with a scripted API server, and kubelets on loopback.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use ebb_api::{keys, pod::Pod};
use http::{Request, Response};
use jiff::Timestamp;
use kube::{Client, ResourceExt, client::Body};
use parking_lot::Mutex;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;

use super::{ContainerUsage, Cpu, KubernetesMeter, Measurement, UsageMeter, exposition};
use crate::key::Key;

const SCRAPE: &str = r#"# TYPE container_cpu_usage_seconds_total counter
container_cpu_usage_seconds_total{container="app",namespace="team",pod="a"} 1.5 7000
container_cpu_usage_seconds_total{container="app",namespace="team",pod="elsewhere"} 9 7000
container_memory_working_set_bytes{container="app",namespace="team",pod="a"} 2.097152e+06 7001
container_memory_working_set_bytes{container="app",namespace="team",pod="elsewhere"} 9 7000
pod_cpu_usage_seconds_total{namespace="team",pod="a"} 4 7000
resource_scrape_error 0
"#;

type Log = Arc<Mutex<Vec<String>>>;

struct Fixture {
    meter: KubernetesMeter,
    /// The URLs that the API server was asked for.
    api_calls: Log,
    /// The heads of the requests that the kubelet of the node `one` got. No other node exists.
    scrapes: Log,
    authority: NamedTempFile,
}

impl Fixture {
    async fn new(metrics_api: (u16, Value), kubelet: (u16, &'static str)) -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let authority = NamedTempFile::new().unwrap();
        std::fs::write(&authority, issued.cert.pem()).unwrap();
        let config =
            ServerConfig::builder_with_provider(ebb_net::tls::provider()).with_safe_default_protocol_versions();
        let config = config.unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![issued.cert.der().clone()], issued.signing_key.into()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, api_calls, scrapes) = (listener.local_addr().unwrap().port(), Log::default(), Log::default());
        tokio::spawn(serve_kubelet(listener, Arc::new(config).into(), kubelet, scrapes.clone()));

        let calls = api_calls.clone();
        let api = tower::service_fn(move |request: Request<Body>| {
            calls.lock().push(request.uri().to_string());
            let (status, body) = match request.uri().path() {
                "/api/v1/namespaces/knative-serving/serviceaccounts/ebb-usage/token" => (
                    201,
                    json!({"spec": {"audiences": []}, "status": {"token": "lesser", "expirationTimestamp": Timestamp::UNIX_EPOCH}}),
                ),
                "/api/v1/nodes/one" => {
                    let addresses =
                        json!([{"type": "Hostname", "address": "one"}, {"type": "InternalIP", "address": "127.0.0.1"}]);
                    let endpoints = json!({"kubeletEndpoint": {"Port": port}});
                    (200, json!({"status": {"addresses": addresses, "daemonEndpoints": endpoints}}))
                }
                path if path.starts_with("/apis/metrics.k8s.io/") => metrics_api.clone(),
                _ => refusal(404, "not found"),
            };
            let response = Response::builder().status(status).body(Body::from(body.to_string().into_bytes()));
            async { Ok::<_, Infallible>(response.unwrap()) }
        });
        let meter = KubernetesMeter::new(Client::new(api, "default"), authority.path().into());
        Self { meter, api_calls, scrapes, authority }
    }

    /// Each pod is given by its name, its Revision's uid and its node.
    async fn measure(&self, pods: &[(&str, &str, &str)]) -> BTreeMap<String, Measurement> {
        let pods = Vec::from_iter(pods.iter().map(|(name, revision, node)| {
            let metadata = json!({"namespace": "team", "name": name, "labels": {keys::REVISION_UID: revision}});
            Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": node}})).unwrap())
        }));
        let reports = Mutex::new(BTreeMap::new());
        let report = |pod: &Pod, found| assert!(reports.lock().insert(pod.name_any(), found).is_none());
        self.meter.measure(&pods, &report).await;
        assert_eq!(reports.lock().len(), pods.len());
        reports.into_inner()
    }

    async fn failure(&self) -> String {
        self.measure(&[("a", "r", "one")]).await.remove("a").unwrap().unwrap_err()
    }

    fn count_calls(&self, part: &str) -> usize {
        self.api_calls.lock().iter().filter(|url| url.contains(part)).count()
    }
}

async fn serve_kubelet(listener: TcpListener, acceptor: TlsAcceptor, (status, body): (u16, &str), heads: Log) {
    loop {
        let Ok(stream) = acceptor.accept(listener.accept().await.unwrap().0).await else { continue };
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        heads.lock().push(head);
        let fields = format!("connection: close\r\nlocation: /moved\r\ncontent-length: {}", body.len());
        stream.write_all(format!("HTTP/1.1 {status} \r\n{fields}\r\n\r\n{body}").as_bytes()).await.unwrap();
        let _ = stream.shutdown().await;
    }
}

fn refusal(code: u16, message: &str) -> (u16, Value) {
    (code, json!({"kind": "Status", "status": "Failure", "code": code, "message": message}))
}

fn app(cpu: Cpu) -> Measurement {
    Ok(vec![ContainerUsage {
        name: "app".into(),
        time: Timestamp::from_second(7).unwrap(),
        cpu,
        memory_bytes: 2 << 20,
    }])
}

#[tokio::test]
async fn metrics_api_is_asked_once_for_a_namespace_and_no_kubelet_is() {
    let containers = json!([{"name": "app", "usage": {"cpu": "250000000n", "memory": "2048Ki"}}, {"name": "new"}]);
    let item = json!({"metadata": {"name": "a"}, "timestamp": "1970-01-01T00:00:07Z", "containers": containers});
    let test = Fixture::new((200, json!({"items": [item]})), (200, SCRAPE)).await;
    let found = test.measure(&[("a", "r", "one"), ("b", "s", "one")]).await;
    assert_eq!([&found["a"], &found["b"]], [&app(Cpu::Cores(0.25)), &Ok(Vec::new())]);
    assert_eq!((test.count_calls(""), test.count_calls("revisionUID+in+%28r%2Cs%29")), (1, 1), "{:?}", test.api_calls);

    let names = Vec::from_iter((0..250).map(|number| number.to_string()));
    test.measure(&Vec::from_iter(names.iter().map(|name| (&**name, &**name, "one")))).await;
    assert_eq!((test.count_calls(""), test.scrapes.lock().len()), (4, 0));
}

#[tokio::test]
async fn without_a_metrics_api_each_kubelet_is_asked_once_with_the_lesser_token() {
    let test = Fixture::new(refusal(404, "not found"), (200, SCRAPE)).await;
    for _ in 0..2 {
        let found = test.measure(&[("a", "r", "one"), ("b", "r", "one"), ("elsewhere", "r", "two")]).await;
        assert_eq!([&found["a"], &found["b"]], [&app(Cpu::Total(Duration::from_millis(1500))), &Ok(Vec::new())]);
        let expected = "the cluster has no metrics API, and ebb cannot find the kubelet of two: not found";
        assert_eq!(found["elsewhere"], Err(expected.into()), "a kubelet speaks only for its own pods");
    }
    let heads = test.scrapes.lock().clone();
    assert!(heads[0].starts_with("GET /metrics/resource ") && heads[0].contains("Bearer lesser\r\n"), "{heads:?}");
    assert_eq!((heads.len(), test.count_calls("/token"), test.count_calls("/nodes/one")), (2, 1, 1));

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(300)).await;
    tokio::time::resume();
    assert!(test.measure(&[("a", "r", "one")]).await["a"].is_ok());
    assert_eq!(test.count_calls("/token"), 2, "the token is renewed before it expires");
}

#[tokio::test]
async fn kubelet_with_a_certificate_from_another_authority_gets_no_token() {
    let test = Fixture::new(refusal(404, "not found"), (200, SCRAPE)).await;
    std::fs::write(&test.authority, rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap().cert.pem())
        .unwrap();
    let failure = test.failure().await;
    assert!(failure.contains("has no certificate for its address from the cluster's authority"), "{failure}");
    assert!(test.scrapes.lock().is_empty());
}

#[tokio::test]
async fn failure_names_both_causes() {
    for (metrics_api, kubelet, expected) in [
        (refusal(503, "down"), (403, ""), "the metrics API answers 503 (down), and the kubelet of one refuses"),
        ((200, json!("text")), (302, ""), "no list of PodMetrics, and the kubelet of one answers 302"),
        (refusal(404, ""), (200, "resource_scrape_error 1\n"), "the kubelet of one cannot measure its containers"),
    ] {
        let failure = Fixture::new(metrics_api, kubelet).await.failure().await;
        assert!(failure.contains(expected), "{failure}");
    }
}

#[test]
fn container_with_a_damaged_sample_is_left_out() {
    let has_pod = |text: &str| exposition::containers(text).contains_key(&Key::new("team", "a"));
    assert!(has_pod(SCRAPE));
    for (good, bad) in [
        ("1.5 7000", "NaN 7000"),
        ("1.5 7000", "1e300 7000"),
        ("1.5 7000", "1.5"),
        ("1.5 7000", "1.5 9223372036854775807"),
        ("2.097152e+06", "-1"),
        ("container=", "container_name="),
    ] {
        assert!(!has_pod(&SCRAPE.replace(good, bad)), "{bad}");
    }
}
