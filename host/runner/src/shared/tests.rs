//! A runner on loopback, with the test as its controller and its proxy.

use std::{
    net::SocketAddr,
    path::Path,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use ebb_link::{
    Authority, Channel, Error, MutualTls, Principal,
    runner::{Assignment, FromController, FromProxy, Hello, LoadState, ToController, ToProxy},
};
use futures::FutureExt;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{SharedOptions, SharedRunner, storage::Storage};
use crate::{HELLO, Runtime, RuntimeOptions};

const MESSAGE_TIMEOUT: Duration = Duration::from_secs(120);

fn tls(principal: Principal) -> MutualTls {
    static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::generate(SystemTime::now()).unwrap());
    MutualTls::new(&AUTHORITY.issue(principal, SystemTime::now(), Duration::from_secs(3600)).unwrap()).unwrap()
}

fn assignment(uid: &str, image: &str, target: &str) -> Assignment {
    let settings = json!({
        "image": image, "port": 8080, "memoryBytes": 64 << 20, "timeoutSeconds": 60, "allowedHosts": [], "folders": [],
    });
    let assignment = json!({
        "revisionUid": uid, "revision": uid, "service": "app", "settings": settings,
        "environment": [["TARGET", target]], "volumes": {}, "pullSecrets": [],
    });
    serde_json::from_value(assignment).unwrap()
}

fn retain(all: &[&str], served: &[&str]) -> FromController {
    let [revision_uids, served_uids] = [all, served].map(|uids| uids.iter().map(|uid| (*uid).into()).collect());
    FromController::Retain { revision_uids, served_uids }
}

#[derive(Default)]
struct Registry {
    is_down: AtomicBool,
}

struct Fixture {
    runner: SharedRunner,
    address: SocketAddr,
    registry: Arc<Registry>,
}

impl Fixture {
    fn start(state: &Path) -> Self {
        let (listener, registry) = (ebb_net::listen(([127, 0, 0, 1], 0).into()).unwrap(), Arc::<Registry>::default());
        let (address, source) = (listener.local_addr().unwrap(), registry.clone());
        let fetch = move |assignment: Arc<Assignment>| {
            let bytes = match &*assignment.settings.image {
                _ if source.is_down.load(Relaxed) => Err(anyhow::anyhow!("the registry is down")),
                "example.com/text" => Ok(b"text".into()),
                _ => Ok(HELLO.into()),
            };
            async { bytes }.boxed()
        };
        let code_directory = Some(ebb_testing::code_cache().with_file_name("shared-runner-code").into());
        let options = SharedOptions {
            runtime: Runtime::new(RuntimeOptions { code_directory, ..RuntimeOptions::default() }).unwrap(),
            tls: tls(Principal::Runner("team")),
            state_directory: state.into(),
            saves_assignments: true,
            log: Arc::new(|_| {}),
            fetch: Arc::new(fetch),
            resolver: Arc::new(|_| None),
        };
        Self { runner: SharedRunner::start(listener, options), address, registry }
    }

    async fn link(&self, principal: Principal<'_>, hello: Hello) -> Result<Channel, Error> {
        tls(principal).link_to_runner(self.address, "team", &hello).await
    }

    async fn controller(&self) -> Controller {
        Controller(self.link(Principal::Controller, Hello::Controller).await.unwrap())
    }

    async fn connect(&self, uid: &str) -> Result<ebb_link::Stream, Error> {
        let hello = Hello::Requests { revision_uid: uid.into(), instance: 0 };
        tls(Principal::Proxy).connect_runner(self.address, "team", &hello).await
    }

    async fn get(&self, uid: &str) -> String {
        get(self.connect(uid).await.unwrap()).await
    }
}

async fn get(mut stream: ebb_link::Stream) -> String {
    stream.write_all(b"GET / HTTP/1.1\r\nhost: app\r\nconnection: close\r\n\r\n").await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

struct Controller(Channel);

impl Controller {
    async fn send(&mut self, message: FromController) {
        self.0.sender.send(&message).await.unwrap();
    }

    async fn assign(&mut self, assignment: Assignment) {
        self.send(FromController::Assign(assignment.into())).await;
    }

    /// The next state of a revision that is not `Loading`.
    async fn outcome(&mut self, uid: &str) -> LoadState {
        loop {
            match self.0.receiver.receive_within(MESSAGE_TIMEOUT).await.unwrap() {
                ToController::Revision { revision_uid, state }
                    if revision_uid == uid && state != LoadState::Loading =>
                {
                    return state;
                }
                _ => self.send(FromController::Heartbeat).await,
            }
        }
    }
}

async fn next(proxy: &mut Channel) -> ToProxy {
    loop {
        match proxy.receiver.receive_within(MESSAGE_TIMEOUT).await.unwrap() {
            ToProxy::Heartbeat => proxy.sender.send(&FromProxy::Heartbeat).await.unwrap(),
            message => return message,
        }
    }
}

#[tokio::test]
async fn revision_is_offered_only_once_its_pull_has_been_retried_and_it_has_compiled() {
    let state = TempDir::new().unwrap();
    let fixture = Fixture::start(state.path());
    fixture.registry.is_down.store(true, Relaxed);
    let mut controller = fixture.controller().await;
    controller.send(retain(&["a", "b", "kept"], &[])).await;
    controller.assign(assignment("a", "example.com/app", "first")).await;
    let message = "cannot pull example.com/app: the registry is down".into();
    assert_eq!(controller.outcome("a").await, LoadState::Retrying { message });
    assert!(matches!(fixture.connect("a").await, Err(Error::NotServed)));
    let mut proxy = fixture.link(Principal::Proxy, Hello::Proxy).await.unwrap();
    assert_eq!(next(&mut proxy).await, ToProxy::All { revision_uids: Vec::new() });

    fixture.registry.is_down.store(false, Relaxed);
    let (state, offer) = tokio::join!(controller.outcome("a"), next(&mut proxy));
    assert_eq!((state, offer), (LoadState::Ready, ToProxy::Added { revision_uid: "a".into() }));
    assert!(fixture.get("a").await.contains("Hello first!"));

    controller.assign(assignment("b", "example.com/text", "")).await;
    assert!(matches!(controller.outcome("b").await, LoadState::Invalid { message } if message.contains("WebAssembly")));
    assert!(!fixture.runner.is_ready());
    controller.send(FromController::Keep { revision_uid: "kept".into() }).await;
    fixture.runner.ready().await;
}

#[tokio::test]
async fn runner_that_cannot_pull_what_another_serves_is_not_ready_to_replace_it() {
    let state = TempDir::new().unwrap();
    let fixture = Fixture::start(state.path());
    fixture.registry.is_down.store(true, Relaxed);
    let mut controller = fixture.controller().await;
    controller.send(retain(&["a"], &["a"])).await;
    controller.assign(assignment("a", "example.com/app", "")).await;
    assert!(matches!(controller.outcome("a").await, LoadState::Retrying { .. }));
    assert!(!fixture.runner.is_ready());
    controller.send(FromController::Unserved { revision_uid: "a".into() }).await;
    fixture.runner.ready().await;
}

#[tokio::test]
async fn runner_drains_once_its_proxy_has_released_it_and_a_removed_revision_finishes_its_request() {
    let state = TempDir::new().unwrap();
    let fixture = Fixture::start(state.path());
    let mut controller = fixture.controller().await;
    controller.assign(assignment("a", "bundled://hello", "first")).await;
    assert_eq!(controller.outcome("a").await, LoadState::Ready);
    let (mut proxy, open) = (fixture.link(Principal::Proxy, Hello::Proxy).await.unwrap(), fixture.connect("a").await);
    next(&mut proxy).await;

    assert!(fixture.runner.drain().now_or_never().is_none());
    assert_eq!(next(&mut proxy).await, ToProxy::Stopping);
    controller.send(retain(&[], &[])).await;
    assert_eq!(next(&mut proxy).await, ToProxy::Removed { revision_uid: "a".into() });
    assert!(matches!(fixture.connect("a").await, Err(Error::NotServed)));
    assert!(get(open.unwrap()).await.contains("Hello first!"));

    assert!(fixture.runner.drain().now_or_never().is_none());
    proxy.sender.send(&FromProxy::Released).await.unwrap();
    fixture.runner.drain().await;
}

#[tokio::test]
async fn runner_that_restarts_serves_its_latest_assignments_with_no_controller() {
    let state = TempDir::new().unwrap();
    let first = Fixture::start(state.path());
    let mut controller = first.controller().await;
    controller.assign(assignment("a", "bundled://hello", "first")).await;
    assert_eq!(controller.outcome("a").await, LoadState::Ready);
    controller.assign(assignment("a", "bundled://hello", "second")).await;
    while !first.get("a").await.contains("Hello second!") {}

    // A process that is killed removes nothing, so the first runner stays.
    let second = Fixture::start(state.path());
    second.runner.ready().await;
    assert!(second.get("a").await.contains("Hello second!"));
}

#[tokio::test]
async fn each_client_needs_the_certificate_of_its_role_and_checks_the_namespace() {
    let state = TempDir::new().unwrap();
    let fixture = Fixture::start(state.path());
    let requests = || Hello::Requests { revision_uid: "a".into(), instance: 0 };
    for (principal, hello) in [
        (Principal::Proxy, Hello::Controller),
        (Principal::Runner("team"), Hello::Controller),
        (Principal::Revision("a"), Hello::Proxy),
        (Principal::Revision("a"), requests()),
    ] {
        assert!(matches!(fixture.link(principal, hello).await, Err(Error::Io(_))), "{principal:?}");
    }
    assert!(tls(Principal::Controller).link_to_runner(fixture.address, "other", &Hello::Controller).await.is_err());
}

#[test]
fn volume_follows_its_assignment_and_no_path_leaves_it() {
    let state = TempDir::new().unwrap();
    let storage = Storage::new(state.path());
    let write = |paths: &[&str]| {
        let files = paths.iter().map(|path| ((*path).into(), k8s_openapi::ByteString(path.as_bytes().into())));
        let volumes = [("/files".into(), files.collect())].into();
        storage.write(Assignment { volumes, ..assignment("a", "", "") }.into(), false)
    };
    let volume = write(&["old", "deep/kept"]).unwrap().remove(0).0;
    assert_eq!(write(&["new", "deep/kept"]).unwrap(), [(volume.clone(), "/files".into())]);
    let read = |path: &str| std::fs::read_to_string(volume.join(path)).ok();
    assert_eq!(["old", "new", "deep/kept"].map(read), [None, Some("new".into()), Some("deep/kept".into())]);

    for path in ["../outside", state.path().join("outside").to_str().unwrap()] {
        assert!(write(&[path]).is_err() && !volume.join(path).exists(), "{path}");
    }
    drop(storage);
    assert_eq!(std::fs::read_dir(state.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn revision_is_measured_from_the_first_question_on() {
    let state = TempDir::new().unwrap();
    let fixture = Fixture::start(state.path());
    let mut controller = fixture.controller().await;
    for uid in ["busy", "idle"] {
        controller.assign(assignment(uid, "example.com/app", uid)).await;
        assert_eq!(controller.outcome(uid).await, LoadState::Ready);
    }
    let mut measure = async |uid: &str| loop {
        controller.send(FromController::Measure { revision_uid: uid.into() }).await;
        match controller.0.receiver.receive_within(MESSAGE_TIMEOUT).await.unwrap() {
            ToController::Measured { revision_uid, usage } if revision_uid == uid => break usage,
            _ => {}
        }
    };
    assert_eq!(measure("idle").await.cpu_cores, 0.0);
    while measure("busy").await.cpu_cores == 0.0 {
        fixture.get("busy").await;
    }
    assert_eq!(measure("idle").await.cpu_cores, 0.0);
}
