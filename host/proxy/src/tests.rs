//! The proxy between real sockets, with its tables filled by hand.

mod access;
mod cut_bodies;
mod default_certificate;
mod forwarding;
mod grpc;
mod heads;
mod http2;
mod keep_alive;
mod parking;
mod peers;
mod proxy_protocol;
mod queues;
mod responses;
mod route_rules;
mod targets;
mod tls_to_pods;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use ebb_api::{
    ingress::{EBB_CLASS, Ingress, TRAFFIC},
    keys,
    serving::RevisionSpec,
};
use ebb_kube::Key;
use ebb_link::{Authority, Credentials, MutualTls, Principal, ROOT_LIFE};
use ebb_telemetry::RevisionLabels;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::*;
use crate::{
    backend::Backend,
    endpoint::Endpoint,
    hosts::{HostTable, ResolvedIngress},
};

#[global_allocator]
static ALLOCATOR: ebb_heap::Allocator = ebb_heap::Allocator;

impl connection::Transport for DuplexStream {
    fn reset_on_drop(&self) {}
}

struct Fixture {
    proxy: Arc<Proxy>,
    backend: Arc<Backend>,
    app: TcpListener,
    public: SocketAddr,
    internal: SocketAddr,
    peer: SocketAddr,
}

fn credentials(principal: Principal) -> Credentials {
    static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::generate(SystemTime::now()).unwrap());
    AUTHORITY.issue(principal, SystemTime::now(), ROOT_LIFE).unwrap()
}

fn tls(principal: Principal) -> MutualTls {
    MutualTls::new(&credentials(principal)).unwrap()
}

fn peer(address: SocketAddr) -> Arc<Endpoint> {
    Endpoint::for_peer(address, &tls(Principal::Proxy))
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = ebb_net::listen(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn ingress(namespace: &str, created: &str, class: &str, host: &str, visibility: &str) -> Ingress {
    let traffic = json!([{"hosts": [host], "splits": [{"revision": "app", "percent": 100}]}]).to_string();
    let annotations = json!({TRAFFIC: traffic, keys::INGRESS_CLASS.preferred(): class});
    let created = format!("{created}-01-01T00:00:00Z");
    let metadata =
        json!({"namespace": namespace, "name": "app", "creationTimestamp": created, "annotations": annotations});
    let split = json!({"serviceNamespace": namespace, "serviceName": "ebb-gateway", "servicePort": 80});
    let spec =
        json!({"rules": [{"hosts": [host], "visibility": visibility, "http": {"paths": [{"splits": [split]}]}}]});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn backend(namespace: &str, spec: Value) -> Arc<Backend> {
    let spec: RevisionSpec = serde_json::from_value(spec).unwrap();
    let labels = RevisionLabels { namespace: namespace.into(), revision: "app".into(), ..RevisionLabels::default() };
    Backend::new(labels, "uid".into(), (&spec).into(), |_| {})
}

impl Fixture {
    async fn new(spec: Value) -> Self {
        Self::with(Proxy::default(), spec).await
    }

    async fn with(proxy: Proxy, spec: Value) -> Self {
        let (proxy, backend, (internal_socket, internal)) = (Arc::new(proxy), backend("team", spec), listen().await);
        let ((app, pod), (public_socket, public), (peer_socket, peer)) =
            (listen().await, listen().await, listen().await);
        proxy.tls.set(&credentials(Principal::Proxy)).unwrap();
        backend.settings.tls.set(&credentials(Principal::Proxy)).unwrap();
        backend.set_instances([("pod".into(), pod)].into());
        proxy.backends.write().insert(backend.key.clone(), backend.clone());
        let ingress = ingress("team", "2026", EBB_CLASS, "app.test", "ExternalIP");
        proxy.hosts.write().set(
            &backend.key,
            Some(ResolvedIngress { ingress: &ingress, backends: &proxy.backends.read(), certificates: &[] }),
        );
        let served = proxy.clone();
        tokio::spawn(async move {
            listener::serve(
                &served,
                vec![
                    Listener::plain(public_socket, ListenerRole::Public),
                    Listener::plain(internal_socket, ListenerRole::Internal),
                    Listener::for_peers(peer_socket),
                ],
                ebb_link::proxy::DEFAULT_DRAIN_TIME,
            )
            .await
        });
        Self { proxy, backend, app, public, internal, peer }
    }

    async fn send(&self, request: &str) -> RawConnection {
        RawConnection::open(self.public, request).await
    }

    /// Serves a public client over an in-memory pipe, which has no kernel buffers. The task ends with `false` on a
    /// failure or an abort.
    fn serve_pipe(&self, capacity: usize, close: CancellationToken) -> (DuplexStream, tokio::task::JoinHandle<bool>) {
        let ((ours, theirs), origin) = (tokio::io::duplex(capacity), origin::Origin::new([127, 0, 0, 1].into(), false));
        let (client, abort) = client::Client::new(&self.proxy, ListenerRole::Public, origin);
        let serve = connection::serve(theirs, self.proxy.descriptors.admit_client(), client.into(), close);
        (ours, tokio::spawn(async { matches!(futures::future::Abortable::new(serve, abort).await, Ok(Ok(()))) }))
    }

    async fn accept(&self) -> RawConnection {
        RawConnection(timeout(TEST_TIMEOUT, self.app.accept()).await.unwrap().unwrap().0)
    }
}

const TEST_TIMEOUT: Duration = Duration::from_secs(30);
const GET: &str = "GET / HTTP/1.1\r\nhost: app.test\r\n\r\n";
const POST: &str = "POST / HTTP/1.1\r\nhost: app.test\r\ncontent-length: 5\r\n\r\nwhole";
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\ndone";

/// The proxy closes a connection before it updates its counters, and on another thread.
async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::task::yield_now().await;
        }
    };
    timeout(TEST_TIMEOUT, wait).await.expect(what);
}

struct RawConnection(TcpStream);

impl RawConnection {
    async fn open(address: SocketAddr, text: &str) -> Self {
        let mut wire = Self(TcpStream::connect(address).await.unwrap());
        wire.write(text).await;
        wire
    }

    async fn write(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// Reads through `end`, or until the other side closes.
    async fn until(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            let Ok(byte) = timeout(TEST_TIMEOUT, self.0.read_u8()).await.expect(&text) else { break };
            text.push(byte.into());
        }
        text
    }

    /// All that is left, and whether the other side closed normally.
    async fn rest(&mut self) -> (String, bool) {
        let mut bytes = Vec::new();
        let is_clean = timeout(TEST_TIMEOUT, self.0.read_to_end(&mut bytes)).await.expect("it closes").is_ok();
        (String::from_utf8_lossy(&bytes).into(), is_clean)
    }

    async fn head(&mut self) -> String {
        self.until("\r\n\r\n").await
    }
}

#[tokio::test]
async fn connection_headers_stay_behind_and_cannot_remove_the_proxys_own() {
    let fixture = Fixture::new(json!({})).await;
    let request = "GET / HTTP/1.1\r\nHost: APP.test.:80\r\nConnection: x-secret, x-forwarded-for, upgrade\r\n\
                   X-Secret: 1\r\nUpgrade: h2c\r\nEbb-Revision: other/app\r\nTransfer-Encoding: chunked\r\n\r\n\
                   2\r\nhi\r\n0\r\n\r\n";
    let _client = fixture.send(request).await;
    let seen = fixture.accept().await.until("0\r\n\r\n").await;
    for kept in ["host: APP.test.:80\r", "x-forwarded-for: 127.0.0.1\r", "host=\"APP.test.:80\";", "\r\nhi\r\n"] {
        assert!(seen.contains(kept), "{kept:?} is missing from {seen}");
    }
    for dropped in ["secret", "upgrade", "ebb-revision"] {
        assert!(!seen.contains(dropped), "{seen}");
    }
}

#[tokio::test]
async fn bad_requests_are_refused_with_a_cause() {
    let fixture = Fixture::new(json!({})).await;
    for (head, status) in [
        ("GET / HTTP/1.1", "400"),
        ("GET / HTTP/1.1\r\nhost: app.test\r\nhost: other.test", "400"),
        ("GET / HTTP/1.1\r\nhost: evil@app.test", "400"),
        ("GET / HTTP/1.1\r\nhost: app.test:1;for=evil", "400"),
        ("GET http://other.test/ HTTP/1.1\r\nhost: app.test", "404"),
        ("CONNECT app.test:80 HTTP/1.1\r\nhost: app.test", "501"),
        (&format!("GET / HTTP/1.1\r\nhost: app.test{}", "\r\na: b".repeat(2000)), "431"),
    ] {
        let answer = fixture.send(&format!("{head}\r\n\r\n")).await.head().await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{head}: {answer}");
    }
}

#[tokio::test]
async fn connection_is_reused_until_the_app_closes_it() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    for response in [OK, "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\ndone\r\n0\r\n\r\n"] {
        app.head().await;
        app.write(response).await;
        assert!(client.until(&response[response.len() - 5..]).await.contains("done"));
        client.write(GET).await;
    }
    app.head().await;
    app.write(OK).await;
    drop(app);
    client.until("done").await;

    client.write(GET).await;
    assert!(fixture.accept().await.head().await.starts_with("GET / "));
}

#[tokio::test]
async fn unsent_request_moves_to_another_pod() {
    let fixture = Fixture::new(json!({})).await;
    let closed = listen().await.1;
    fixture.backend.set_instances([("dead".into(), closed)].into());
    let _client = fixture.send(POST).await;
    eventually("it is queued", || fixture.backend.take_demand().queued > 0).await;
    fixture.backend.set_instances([("dead".into(), closed), ("pod".into(), fixture.app.local_addr().unwrap())].into());
    assert!(fixture.accept().await.until("whole").await.ends_with("\r\n\r\nwhole"));
}

#[tokio::test]
async fn response_that_the_app_cuts_short_does_not_look_whole() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    app.head().await;
    app.write("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\npart\r\n").await;
    client.until("part\r\n").await;
    drop(app);
    assert_eq!(client.until("0\r\n\r\n").await, "");
}

#[tokio::test]
async fn reset_is_a_502_and_frees_the_slot() {
    let fixture = Fixture::new(json!({"containerConcurrency": 1})).await;
    let mut client = fixture.send(POST).await;
    // Closing a socket with unread bytes resets it.
    fixture.accept().await.until("POST").await;
    assert!(client.head().await.starts_with("HTTP/1.1 502"));
    assert!(!fixture.backend.is_busy("pod"));
}

#[tokio::test]
async fn timeout_frees_the_slot_of_a_client_that_does_not_read() {
    let fixture = Fixture::new(json!({"timeoutSeconds": 4, "containerConcurrency": 1})).await;
    let _client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    app.head().await;
    app.write("HTTP/1.1 200 OK\r\ncontent-length: 1000000000000\r\n\r\n").await;
    timeout(TEST_TIMEOUT, async { while app.0.write_all(&[0; 1 << 16]).await.is_ok() {} }).await.unwrap();
    eventually("the slot is free", || !fixture.backend.is_busy("pod")).await;
}

#[tokio::test]
async fn client_that_stops_reading_does_not_hold_a_proxy_that_is_stopping() {
    let fixture = Fixture::new(json!({"timeoutSeconds": 4})).await;
    let close = CancellationToken::new();
    let (mut client, served) = fixture.serve_pipe(1024, close.clone());
    client.write_all(GET.as_bytes()).await.unwrap();
    let mut app = fixture.accept().await;
    app.head().await;
    app.write("HTTP/1.1 200 OK\r\ncontent-length: 1000000000000\r\n\r\n").await;
    timeout(TEST_TIMEOUT, async { while app.0.write_all(&[0; 1 << 16]).await.is_ok() {} }).await.unwrap();
    tokio::time::pause();
    close.cancel();
    assert!(!timeout(4 * connection::CLOSE_TIMEOUT, served).await.expect("it is disconnected").unwrap());
}

#[tokio::test]
async fn stopping_proxy_serves_a_client_that_comes_after_a_long_silence() {
    let fixture = Fixture::new(json!({})).await;
    tokio::time::pause();
    fixture.proxy.stopping.cancel();
    tokio::time::sleep(Duration::from_secs(30)).await;
    tokio::time::resume();
    let mut client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    app.head().await;
    app.write("HTTP/1.1 204 No Content\r\n\r\n").await;
    assert!(client.head().await.contains("connection: close"));

    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(16)).await;
    tokio::time::resume();
    assert!(TcpStream::connect(fixture.public).await.is_err());
}

#[tokio::test]
async fn client_that_leaves_frees_its_slot() {
    let fixture = Fixture::new(json!({"containerConcurrency": 1})).await;
    let client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    app.head().await;
    let _next = fixture.send(GET).await;
    drop(client);
    assert_eq!(app.head().await, "");
    eventually("it counts all the same", || !fixture.backend.counters.is_empty()).await;
    assert!(fixture.accept().await.head().await.starts_with("GET / "));
}

#[test]
fn host_belongs_to_the_oldest_kingress_with_its_visibility() {
    let backends = ["old", "new", "app"].map(|team| (Key::new(team, "app"), backend(team, json!({})))).into();
    let mut hosts = HostTable::default();
    let mut set = |ingress: Ingress| {
        hosts.set(
            &Key::of(&ingress),
            Some(ResolvedIngress { ingress: &ingress, backends: &backends, certificates: &[] }),
        )
    };
    set(ingress("new", "2026", EBB_CLASS, "shop.app", "ExternalIP"));
    assert_eq!(set(ingress("old", "2025", EBB_CLASS, "shop.app", "ExternalIP")), [Key::new("new", "app")]);
    set(ingress("app", "2020", EBB_CLASS, "shop.app", "ClusterLocal"));
    set(ingress("thief", "2019", EBB_CLASS, "shop.app", "ClusterLocal"));
    set(ingress("istio", "2027", "istio.ingress.networking.knative.dev", "shop.app", "ExternalIP"));

    let namespace_for = |hosts: &HostTable, role| hosts.find("shop.app", role).unwrap().ingress.namespace.clone();
    assert_eq!(
        [namespace_for(&hosts, ListenerRole::Public), namespace_for(&hosts, ListenerRole::Internal)],
        ["old", "app"]
    );
    assert!(hosts.refusal(&Key::new("new", "app")).unwrap().contains("belongs to old/app"));
    hosts.set(&Key::new("old", "app"), None);
    assert_eq!(
        (namespace_for(&hosts, ListenerRole::Public).as_str(), hosts.refusal(&Key::new("new", "app"))),
        ("new", None)
    );
}

#[test]
fn each_listener_serves_only_its_own_hosts() {
    let (istio, backends) = ("istio.ingress.networking.knative.dev", HashMap::new());
    let sides = |ingress: Ingress| {
        let mut hosts = HostTable::default();
        hosts.set(
            &Key::of(&ingress),
            Some(ResolvedIngress { ingress: &ingress, backends: &backends, certificates: &[] }),
        );
        [ListenerRole::Public, ListenerRole::Gateway, ListenerRole::Internal]
            .map(|role| hosts.find("shop.app", role).is_some())
    };
    assert_eq!(sides(ingress("app", "2026", EBB_CLASS, "shop.app", "ExternalIP")), [true, true, true]);
    assert_eq!(sides(ingress("app", "2026", istio, "shop.app", "ExternalIP")), [false, true, false]);
    assert_eq!(sides(ingress("app", "2026", istio, "shop.app", "ClusterLocal")), [false, false, true]);
}
