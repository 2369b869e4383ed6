//! The links against a scripted runner, over TLS on loopback.

use std::time::{Duration, SystemTime};

use ebb_api::{keys, pod::Pod};
use ebb_link::{
    Authority, Channel, Error, MutualTls, Principal,
    runner::{FromController, Hello, LoadState, MAX_REPORT_BYTES, PORT},
};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet, time::timeout};

use super::fixture::{Fixture, NAMESPACE, print, report};

const TIME_LIMIT: Duration = Duration::from_secs(60);

struct Script {
    test: Fixture,
    authority: Authority,
    listener: TcpListener,
    leading: JoinSet<()>,
}

impl Script {
    /// With the ready runner `one`, and the revision `a`.
    async fn start() -> Self {
        let (test, authority) = (Fixture::new().await, Authority::generate(SystemTime::now()).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        test.assign(&test.revision("a", true), "1");
        test.pod("one", true);
        let port = json!({keys::HOST_PORT: listener.local_addr().unwrap().port().to_string()});
        test.api.patch("Pod", "one", json!({"metadata": {"annotations": port}, "status": {"podIP": "127.0.0.1"}}));
        let mut this = Self { test, authority, listener, leading: JoinSet::new() };
        let (runners, tls) = (this.test.runners.clone(), this.tls(Principal::Controller));
        this.leading.spawn(async move { runners.connect(&tls).await });
        this
    }

    fn tls(&self, principal: Principal) -> MutualTls {
        MutualTls::new(&self.authority.issue(principal, SystemTime::now(), Duration::from_secs(3600)).unwrap()).unwrap()
    }

    async fn accept_as(&self, namespace: &str) -> Result<Channel, Error> {
        let (stream, _) = timeout(TIME_LIMIT, self.listener.accept()).await.unwrap().unwrap();
        let client = self.tls(Principal::Runner(namespace)).accept_runner_client(stream).await?;
        assert_eq!(client.hello, Hello::Controller);
        client.accept_link().await
    }

    /// Also checks that the link begins with all that the runner needs.
    async fn accept(&self) -> Channel {
        let mut channel = self.accept_as(NAMESPACE).await.unwrap();
        for expected in ["authorities", "retain a", "assign a 1", "idle a"] {
            assert_eq!(next(&mut channel).await.unwrap().trim_end_matches(" (served a)"), expected);
        }
        channel
    }

    async fn until_state_is(&self, expected: Option<LoadState>) {
        let revision = self.test.revision("a", true);
        let wait = async {
            while self.test.runners.state(&revision) != expected {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        timeout(TIME_LIMIT, wait).await.unwrap();
    }
}

/// `None` once the link has ended.
async fn next(channel: &mut Channel) -> Option<String> {
    let receive = async {
        loop {
            match channel.receiver.receive().await.ok()? {
                FromController::Heartbeat => {}
                message => return Some(print(&message)),
            }
        }
    };
    timeout(TIME_LIMIT, receive).await.unwrap()
}

#[tokio::test]
async fn link_comes_back_and_lasts_until_the_pod_is_gone() {
    let script = Script::start().await;
    let mut channel = script.accept().await;
    channel.sender.send(&report("a", LoadState::Ready)).await.unwrap();
    script.until_state_is(Some(LoadState::Ready)).await;
    drop(channel);
    script.until_state_is(None).await;

    let mut channel = script.accept().await;
    channel.sender.send(&report("a", LoadState::Ready)).await.unwrap();
    script.until_state_is(Some(LoadState::Ready)).await;
    script.test.api.patch("Pod", "one", json!({"metadata": {"deletionTimestamp": ebb_testing::START}}));
    script.until_state_is(None).await;
    script.test.scale("a", 1);
    assert_eq!(next(&mut channel).await.unwrap(), "active a");
    script.test.api.remove("Pod", "one");
    assert_eq!(next(&mut channel).await, None);
}

#[tokio::test]
async fn quiet_link_has_heartbeats_and_ends_with_the_term_as_leader() {
    let mut script = Script::start().await;
    let mut channel = script.accept().await;
    assert_eq!(channel.receiver.receive_within::<FromController>(TIME_LIMIT).await.unwrap(), FromController::Heartbeat);
    script.leading.shutdown().await;
    assert_eq!(next(&mut channel).await, None);
}

#[tokio::test]
async fn another_namespaces_runner_gets_nothing_and_a_long_message_ends_a_link() {
    let script = Script::start().await;
    assert!(script.accept_as("elsewhere").await.is_err());
    let mut channel = script.accept().await;
    channel.sender.send(&report("a", LoadState::Ready)).await.unwrap();
    script.until_state_is(Some(LoadState::Ready)).await;
    let long = report("a", LoadState::Invalid { message: "x".repeat(MAX_REPORT_BYTES) });
    script.test.take_events();
    // The controller may close the link before it has all been written.
    let _ = channel.sender.send(&long).await;
    script.until_state_is(None).await;
    assert_eq!(script.test.take_events(), "loading a", "the message was not taken in");
}

#[test]
fn port_comes_from_the_annotation_only_where_pods_share_an_address() {
    let pod = |phase: &str| -> Pod {
        let metadata = json!({"annotations": {keys::HOST_PORT: "1234"}});
        serde_json::from_value(json!({"metadata": metadata, "status": {"podIP": "127.0.0.1", "phase": phase}})).unwrap()
    };
    let ports = [("Running", false), ("Running", true), ("Failed", false)]
        .map(|(phase, is_shared)| ebb_link::runner::address(&pod(phase), is_shared).map(|address| address.port()));
    assert_eq!(ports, [Some(PORT), Some(1234), None]);
}
