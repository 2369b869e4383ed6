//! The helper of a pod that can stand by. The test plays the launchers, the controller and the proxy.

use std::sync::Arc;

use ebb_launcher::{Action as Launch, Hello, Reply, Request};
use ebb_link::standby::{Order, ToHolder};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::UnixStream,
};

use super::*;

struct Launcher(BufReader<UnixStream>);

impl Launcher {
    async fn connect(standby: &Standby, container: &str) -> Self {
        let mut launcher = Self(BufReader::new(UnixStream::connect(&standby.socket).await.unwrap()));
        launcher.send(serde_json::to_string(&Hello { container: container.into() }).unwrap()).await;
        launcher
    }

    async fn send(&mut self, line: String) {
        self.0.write_all((line + "\n").as_bytes()).await.unwrap();
    }

    /// Returns the id of the next request.
    async fn expect(&mut self, action: Launch) -> u64 {
        let mut line = String::new();
        timeout(TEST_TIMEOUT, self.0.read_line(&mut line)).await.unwrap().unwrap();
        let request: Request = serde_json::from_str(&line).unwrap();
        assert_eq!(request.action, action);
        request.id
    }

    async fn reply(&mut self, id: u64, error: Option<&str>) {
        self.send(serde_json::to_string(&Reply { id, error: error.map(Into::into) }).unwrap()).await;
    }

    async fn perform(&mut self, action: Launch) {
        let id = self.expect(action).await;
        self.reply(id, None).await;
    }
}

/// A pod that is ready, with an app and a sidecar.
struct Pod {
    helper: Helper,
    app: TcpListener,
    launchers: [Launcher; 2],
    standby: Standby,
    _directory: TempDir,
}

impl Pod {
    async fn start(address: IpAddr, stops: bool, probes: Vec<KubeletProbe>) -> Self {
        let ((app, app_port), directory) = (listen(address).await, TempDir::new().unwrap());
        let standby = Standby {
            stops,
            port: listen(address).await.1,
            socket: directory.path().join("socket").to_str().unwrap().into(),
            containers: vec!["app".into(), "sidecar".into()],
            probes,
            start_seconds: LONG_PERIOD,
        };
        let readiness = probe(app_port, Action::Tcp, LONG_PERIOD);
        let mut helper = Helper::with_standby(address, app_port, readiness, None, Some(standby.clone())).await;
        helper.until(InstanceState::Ready).await;
        let launchers = [Launcher::connect(&standby, "app").await, Launcher::connect(&standby, "sidecar").await];
        Self { helper, app, launchers, standby, _directory: directory }
    }

    async fn order_sleep(&mut self) {
        self.helper.controller.sender.send(&ToHelper::Standby { order: Order::Sleep { since: 1 } }).await.unwrap();
    }

    async fn perform(&mut self, action: Launch) {
        for launcher in &mut self.launchers {
            launcher.perform(action).await;
        }
    }

    async fn hold(&self, client: Principal<'_>) -> Channel {
        let (tls, address) = (tls(&self.helper.authority, client), (self.helper.address, self.standby.port));
        tls.connect_channel(address, Principal::Revision("revision")).await.unwrap()
    }

    async fn liveness(&self) -> String {
        status(self.helper.request(&format!("{PROBE_PATH}0")).await).await
    }
}

fn liveness(kind: ProbeKind, probe: Probe) -> Vec<KubeletProbe> {
    vec![KubeletProbe { container: "sidecar".into(), is_liveness: true, kind, probe }]
}

async fn next(hold: &mut Channel) -> Option<ToHolder> {
    timeout(TEST_TIMEOUT, hold.receiver.receive()).await.unwrap().ok()
}

#[tokio::test]
async fn app_is_paused_only_once_it_is_alive_and_then_passes_probes_until_a_proxy_wakes_it() {
    let address = pod_address();
    let (health, port) = listen(address).await;
    let mut pod = Pod::start(address, false, liveness(ProbeKind::Plain, probe(port, http(), 1))).await;
    pod.order_sleep().await;
    answer(&health, 500).await;
    answer(&health, 200).await;
    pod.perform(Launch::Pause).await;
    drop(health);
    assert_eq!(next(&mut pod.hold(Principal::Revision("another")).await).await, None);
    assert_eq!(pod.liveness().await, "200");

    let mut hold = pod.hold(Principal::Proxy).await;
    pod.perform(Launch::Wake).await;
    assert_eq!(next(&mut hold).await, Some(ToHolder::Awake { has_woken: true }));
    assert_eq!(pod.liveness().await, "503");
}

#[tokio::test]
async fn paused_app_wakes_for_its_pods_deletion_and_when_a_container_restarts() {
    for is_deleted in [true, false] {
        let mut pod = Pod::start(pod_address(), false, Vec::new()).await;
        pod.order_sleep().await;
        pod.perform(Launch::Pause).await;
        match is_deleted {
            true => pod.helper.terminate().await,
            false => pod.launchers[1].0.shutdown().await.unwrap(),
        }
        pod.launchers[0].perform(Launch::Wake).await;
    }
}

#[tokio::test]
async fn pod_is_unready_while_a_request_waits_for_its_app_to_end_and_then_waits_for_the_sidecar() {
    let mut pod = Pod::start(pod_address(), true, Vec::new()).await;
    pod.order_sleep().await;
    let stop = pod.launchers[0].expect(Launch::Stop).await;
    pod.launchers[1].perform(Launch::Stop).await;
    let mut hold = pod.hold(Principal::Proxy).await;
    pod.helper.until(InstanceState::Unready).await;

    pod.launchers[0].reply(stop, None).await;
    pod.perform(Launch::Wake).await;
    let check = pod.launchers[1].expect(Launch::CheckListening).await;
    pod.launchers[1].reply(check, Some("it does not listen")).await;
    let check = pod.launchers[1].expect(Launch::CheckListening).await;
    assert_eq!(status(pod.helper.request(READY_PATH).await).await, "503");
    pod.launchers[1].reply(check, None).await;
    assert_eq!(next(&mut hold).await, Some(ToHolder::Awake { has_woken: true }));
    pod.helper.until(InstanceState::Ready).await;
    drop(pod.app);
}

#[tokio::test]
async fn liveness_probes_initial_delay_counts_again_from_a_wake() {
    let address = pod_address();
    let (health, port) = listen(address).await;
    let delayed = Probe { initial_delay_seconds: 5, ..probe(port, Action::Tcp, 1) };
    let mut pod = Pod::start(address, true, liveness(ProbeKind::Plain, delayed)).await;
    tokio::select! {
        _ = health.accept() => {}
        () = async { while pod.liveness().await == "200" { tokio::time::sleep(Duration::from_millis(100)).await } } => panic!("it failed"),
    }
    pod.order_sleep().await;
    pod.perform(Launch::Stop).await;
    drop(health);
    let mut hold = pod.hold(Principal::Proxy).await;
    pod.perform(Launch::Wake).await;
    pod.launchers[1].perform(Launch::CheckListening).await;
    assert_eq!(next(&mut hold).await, Some(ToHolder::Awake { has_woken: true }));
    assert_eq!(pod.liveness().await, "200");
}

#[tokio::test]
async fn https_probe_accepts_any_certificate_and_reads_the_status() {
    let address = pod_address();
    let (listener, port) = listen(address).await;
    let pod = Pod::start(address, false, liveness(ProbeKind::Https, probe(port, http(), 1))).await;
    let key = rcgen::generate_simple_self_signed(["elsewhere".into()]).unwrap();
    let server = rustls::ServerConfig::builder_with_provider(ebb_net::tls::provider());
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let server = server.with_single_cert(vec![key.cert.der().clone()], key.signing_key.into()).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(server));
    for (answer, expected) in [(204, "200"), (500, "503")] {
        let serve = async {
            let mut stream = BufReader::new(acceptor.accept(listener.accept().await.unwrap().0).await.unwrap());
            stream.read_line(&mut String::new()).await.unwrap();
            stream.write_all(format!("HTTP/1.1 {answer} \r\ncontent-length: 0\r\n\r\n").as_bytes()).await.unwrap();
            stream
        };
        assert_eq!(tokio::join!(pod.liveness(), serve).0, expected);
    }
}
