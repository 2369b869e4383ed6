//! The built helper, between a real app and the controller's end of the link.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod standby;

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::atomic::{AtomicU8, Ordering},
    time::{Duration, SystemTime},
};

use ebb_link::{Authority, Channel, InstanceState, MutualTls, Principal, ROOT_LIFE, helper::*};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    process::{Child, Command},
    time::timeout,
};

const TEST_TIMEOUT: Duration = Duration::from_secs(60);

struct Helper {
    process: Child,
    controller: Channel,
    address: IpAddr,
    own_port: u16,
    tls_port: u16,
    authority: Authority,
}

fn tls(authority: &Authority, principal: Principal) -> MutualTls {
    MutualTls::new(&authority.issue(principal, SystemTime::now(), ROOT_LIFE).unwrap()).unwrap()
}

/// A loopback address other than the usual one stands for the pod's.
fn pod_address() -> IpAddr {
    static NEXT: AtomicU8 = AtomicU8::new(2);
    Ipv4Addr::new(127, 0, 0, NEXT.fetch_add(1, Ordering::Relaxed)).into()
}

async fn listen(address: impl Into<IpAddr>) -> (TcpListener, u16) {
    let listener = TcpListener::bind((address.into(), 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn probe(port: u16, action: Action, period_seconds: u32) -> Probe {
    let (initial_delay_seconds, timeout_seconds, success_threshold, failure_threshold) = (0, 30, 1, 1);
    Probe { action, port, initial_delay_seconds, period_seconds, timeout_seconds, success_threshold, failure_threshold }
}

/// Longer than any test waits.
const LONG_PERIOD: u32 = 240;

fn http() -> Action {
    Action::Http { path: "/".into(), headers: Vec::new(), h2c: false }
}

/// Answers the next HTTP request, passing over the connections that only look for the port.
async fn answer(app: &TcpListener, status: u16) {
    loop {
        let mut stream = timeout(TEST_TIMEOUT, app.accept()).await.expect("another probe").unwrap().0;
        if stream.read(&mut [0; 1024]).await.unwrap() > 0 {
            let response = format!("HTTP/1.1 {status} \r\ncontent-length: 0\r\n\r\n");
            return stream.write_all(response.as_bytes()).await.unwrap();
        }
    }
}

impl Helper {
    async fn start(address: IpAddr, app_port: u16, action: Action) -> Self {
        Self::with_probes(address, app_port, probe(app_port, action, 0), None).await
    }

    async fn with_probes(address: IpAddr, app_port: u16, probe: Probe, startup: Option<Probe>) -> Self {
        Self::with_standby(address, app_port, probe, startup, None).await
    }

    async fn with_standby(
        address: IpAddr,
        app_port: u16,
        probe: Probe,
        startup: Option<Probe>,
        standby: Option<Standby>,
    ) -> Self {
        let (controller, controller_port) = listen(Ipv4Addr::LOCALHOST).await;
        let [own_port, tls_port] = [listen(address).await, listen(address).await].map(|(_, port)| port);
        let authority = Authority::generate(SystemTime::now()).unwrap();
        let credentials = authority.issue(Principal::Revision("revision"), SystemTime::now(), ROOT_LIFE).unwrap();
        let settings = Settings {
            controller: format!("127.0.0.1:{controller_port}"),
            namespace: "team".into(),
            revision_uid: "revision".into(),
            own_port,
            app_port,
            probe,
            startup,
            announce: true,
            hooks: 1,
            standby,
            tls_relays: vec![(tls_port, app_port)],
        };
        let process = Command::new(env!("CARGO_BIN_EXE_ebb-pod"))
            .env(SETTINGS_VARIABLE, serde_json::to_string(&settings).unwrap())
            .env(NAME_VARIABLE, "pod")
            .env(ADDRESS_VARIABLE, address.to_string())
            .envs(CREDENTIAL_VARIABLES.into_iter().zip(credentials.into_entries().map(|(_, text)| text)))
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let stream = timeout(TEST_TIMEOUT, controller.accept()).await.unwrap().unwrap().0;
        let link = tls(&authority, Principal::Controller).accept_link(stream).await.unwrap();
        Self { process, controller: link.channel, address, own_port, tls_port, authority }
    }

    async fn until(&mut self, state: InstanceState) {
        let seen = async {
            while self.controller.receiver.receive::<FromHelper>().await.unwrap() != (FromHelper::State { state }) {}
        };
        timeout(TEST_TIMEOUT, seen).await.unwrap_or_else(|_| panic!("never {state:?}"));
    }

    async fn request(&self, path: &str) -> TcpStream {
        let mut stream = TcpStream::connect((self.address, self.own_port)).await.unwrap();
        stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: pod\r\n\r\n").as_bytes()).await.unwrap();
        stream
    }

    async fn connect_as(&self, client: Principal<'_>, revision: &str) -> Result<ebb_link::Stream, ebb_link::Error> {
        tls(&self.authority, client).connect((self.address, self.tls_port), Principal::Revision(revision)).await
    }

    async fn terminate(&mut self) {
        let kill = format!("kill {}", self.process.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
        self.until(InstanceState::Stopping).await;
    }
}

async fn status(mut stream: TcpStream) -> String {
    let mut response = String::new();
    timeout(TEST_TIMEOUT, stream.read_to_string(&mut response)).await.unwrap().unwrap();
    response.split(' ').nth(1).unwrap().into()
}

#[tokio::test]
async fn readiness_follows_the_port() {
    let address = pod_address();
    let port = listen(address).await.1;
    let mut helper = Helper::start(address, port, Action::Tcp).await;
    assert_eq!(status(helper.request(READY_PATH).await).await, "503");

    let app = TcpListener::bind((address, port)).await.unwrap();
    helper.until(InstanceState::Ready).await;
    assert_eq!(status(helper.request(READY_PATH).await).await, "200");
    drop(app);
    helper.until(InstanceState::Unready).await;
}

#[tokio::test]
async fn long_period_does_not_delay_readiness() {
    let address = pod_address();
    let (app, port) = listen(address).await;
    let mut helper = Helper::with_probes(address, port, probe(port, http(), LONG_PERIOD), None).await;
    for status in [503, 503, 200] {
        answer(&app, status).await;
    }
    helper.until(InstanceState::Ready).await;
}

#[tokio::test]
async fn startup_probe_comes_first_and_runs_again_after_a_restart() {
    let address = pod_address();
    let (app, port) = listen(address).await;
    let (readiness, startup) = (probe(port, Action::Tcp, LONG_PERIOD), probe(port, http(), LONG_PERIOD));
    let mut helper = Helper::with_probes(address, port, readiness, Some(startup)).await;
    for _ in ["start", "restart"] {
        // After a restart, this question is all that tells the helper of it.
        assert_eq!(status(helper.request(STARTED_PATH).await).await, "503");
        answer(&app, 503).await;
        answer(&app, 503).await;
        helper.until(InstanceState::Unready).await;
        assert_eq!(status(helper.request(READY_PATH).await).await, "503");
        answer(&app, 200).await;
        helper.until(InstanceState::Ready).await;
        // The app answers nothing now, as if busy with its first request.
        assert_eq!(status(helper.request(STARTED_PATH).await).await, "200");
    }
}

#[tokio::test]
async fn startup_probe_of_another_port_does_not_wait_for_the_apps() {
    let address = pod_address();
    let ((admin, admin_port), port) = (listen(address).await, listen(address).await.1);
    let startup = probe(admin_port, http(), LONG_PERIOD);
    let mut helper = Helper::with_probes(address, port, probe(port, Action::Tcp, 0), Some(startup)).await;
    answer(&admin, 200).await;
    let _app = TcpListener::bind((address, port)).await.unwrap();
    helper.until(InstanceState::Ready).await;
}

#[tokio::test]
async fn grpc_probe_asks_a_real_health_service() {
    let address = pod_address();
    let (listener, port) = listen(address).await;
    let (reporter, service) = tonic_health::server::health_reporter();
    tokio::spawn(async move {
        loop {
            let stream = hyper_util::rt::TokioIo::new(listener.accept().await.unwrap().0);
            let service = hyper_util::service::TowerToHyperService::new(service.clone());
            let server = hyper::server::conn::http2::Builder::new(hyper_util::rt::TokioExecutor::new());
            tokio::spawn(server.serve_connection(stream, service));
        }
    });
    let mut helper = Helper::start(address, port, Action::Grpc { service: "shop".into() }).await;
    helper.until(InstanceState::Unready).await;
    reporter.set_service_status("shop", tonic_health::ServingStatus::Serving).await;
    helper.until(InstanceState::Ready).await;
    reporter.set_service_status("shop", tonic_health::ServingStatus::NotServing).await;
    helper.until(InstanceState::Unready).await;
}

#[tokio::test]
async fn app_on_loopback_is_reachable_at_the_pods_address() {
    let (app, port) = listen(Ipv4Addr::LOCALHOST).await;
    tokio::spawn(async move {
        loop {
            let _ = app.accept().await.unwrap().0.write_all(b"hello").await;
        }
    });
    let mut helper = Helper::start(pod_address(), port, Action::Tcp).await;
    helper.until(InstanceState::Ready).await;
    let mut greeting = String::new();
    TcpStream::connect((helper.address, port)).await.unwrap().read_to_string(&mut greeting).await.unwrap();
    assert_eq!(greeting, "hello");
}

#[tokio::test]
async fn app_that_listens_on_the_other_ip_family_is_probed_and_reached() {
    let (ipv4, ipv6) = (IpAddr::from(Ipv4Addr::LOCALHOST), IpAddr::from(std::net::Ipv6Addr::LOCALHOST));
    for (address, listened) in [(ipv6, ipv4), (pod_address(), ipv6)] {
        let ((app, port), (admin, admin_port)) = (listen(listened).await, listen(listened).await);
        let startup = probe(admin_port, http(), LONG_PERIOD);
        let mut helper = Helper::with_probes(address, port, probe(port, Action::Tcp, 0), Some(startup)).await;
        answer(&admin, 200).await;
        helper.until(InstanceState::Ready).await;
        let mut client = TcpStream::connect((address, port)).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        answer(&app, 204).await;
        assert_eq!(status(client).await, "204");
    }
}

#[tokio::test]
async fn hook_is_held_only_for_a_stopping_pod_until_it_is_drained() {
    let address = pod_address();
    let (_app, port) = listen(address).await;
    let _request = TcpStream::connect((address, port)).await.unwrap();
    let mut helper = Helper::start(address, port, Action::Tcp).await;
    helper.until(InstanceState::Ready).await;
    assert_eq!(status(helper.request(DRAIN_PATH).await).await, "200", "as after a failed liveness probe");

    helper.terminate().await;
    let hook = helper.request(DRAIN_PATH).await;
    // The helper answers in order of arrival, so a hook that it did not hold would be answered by now.
    status(helper.request(READY_PATH).await).await;
    assert!(hook.try_read(&mut [0]).is_err(), "the hook returned before the drain");
    helper.controller.sender.send(&ToHelper::Drained).await.unwrap();
    assert_eq!(status(hook).await, "200");
    assert!(timeout(TEST_TIMEOUT, helper.process.wait()).await.unwrap().unwrap().success());
}

#[tokio::test]
async fn without_the_controller_the_last_connection_ends_the_drain() {
    let address = pod_address();
    let (app, port) = listen(address).await;
    let request = TcpStream::connect((address, port)).await.unwrap();
    let mut helper = Helper::start(address, port, Action::Tcp).await;
    helper.until(InstanceState::Ready).await;
    helper.terminate().await;
    let hook = helper.request(DRAIN_PATH).await;
    // The first heartbeat comes well after the helper has begun to look at the sockets.
    helper.until(InstanceState::Stopping).await;
    assert!(hook.try_read(&mut [0]).is_err(), "the hook returned with a connection open");
    drop(request);
    assert_eq!(status(hook).await, "200");
    drop(app);
}

/// An app that answers the first four bytes of each connection with `answer`, and then hangs up or echoes.
async fn start_with_app(answer: &'static [u8], echoes: bool) -> Helper {
    let address = pod_address();
    let (app, port) = listen(address).await;
    tokio::spawn(async move {
        loop {
            let mut stream = app.accept().await.unwrap().0;
            tokio::spawn(async move {
                stream.read_u32().await?;
                stream.write_all(answer).await?;
                let (mut read, mut write) = stream.split();
                if echoes { tokio::io::copy(&mut read, &mut write).await } else { Ok(0) }
            });
        }
    });
    let mut helper = Helper::start(address, port, Action::Tcp).await;
    helper.until(InstanceState::Ready).await;
    helper
}

#[tokio::test]
async fn tls_reaches_the_app_only_from_a_proxy_that_expects_this_revision() {
    let helper = start_with_app(b"pong", false).await;
    let call = async |client, revision| {
        let (mut stream, mut answer) = (helper.connect_as(client, revision).await?, String::new());
        stream.write_all(b"ping").await?;
        stream.read_to_string(&mut answer).await?;
        Ok::<_, ebb_link::Error>(answer)
    };
    assert_eq!(call(Principal::Proxy, "revision").await.unwrap(), "pong");
    assert!(call(Principal::Proxy, "other").await.is_err());
    assert!(call(Principal::Revision("neighbour"), "revision").await.is_err());
}

#[tokio::test]
async fn tls_handshake_fails_while_the_app_is_down() {
    let address = pod_address();
    let helper = Helper::start(address, listen(address).await.1, Action::Tcp).await;
    assert!(helper.connect_as(Principal::Proxy, "revision").await.is_err());
}

#[tokio::test]
async fn answer_to_a_refused_upload_gets_through() {
    let helper = start_with_app(b"413", false).await;
    let (mut stream, mut answer) = (helper.connect_as(Principal::Proxy, "revision").await.unwrap(), [0; 3]);
    // The helper may close the connection before it has read all of this.
    let _ = stream.write_all(&vec![0; 4 << 20]).await;
    stream.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"413");
}

#[tokio::test]
async fn relayed_connection_outlasts_the_drain() {
    let mut helper = start_with_app(b"", true).await;
    let mut tunnel = helper.connect_as(Principal::Proxy, "revision").await.unwrap();
    tunnel.write_all(b"open").await.unwrap();
    helper.terminate().await;
    helper.controller.sender.send(&ToHelper::Drained).await.unwrap();
    assert_eq!(status(helper.request(DRAIN_PATH).await).await, "200");
    // A heartbeat shows that the helper has gone on running.
    helper.until(InstanceState::Stopping).await;
    helper.until(InstanceState::Stopping).await;
    tunnel.write_u8(7).await.unwrap();
    assert_eq!(tunnel.read_u8().await.unwrap(), 7);
    drop(tunnel);
    assert!(timeout(TEST_TIMEOUT, helper.process.wait()).await.unwrap().unwrap().success());
}
