use std::{fs, path::Path, sync::LazyLock};

use bytes::Bytes;
use futures::future::join_all;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::{
    GuestConfig, Urgency, Workload,
    code::BUSY_REQUESTS,
    slot_pool::{MAX_SLOTS_PER_COMPONENT, has_bounded_stacks},
};

const SOURCE: &str = "guest@sha256:0";
const MIB: u64 = 1 << 20;

static GUEST: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read(ebb_testing::component("test_guest")).unwrap());

fn runtime(directory: &Path, budget: u64) -> Arc<Runtime> {
    Runtime::with_host(Host::new(Some(directory.to_owned().into()), Budget::new(budget), budget).unwrap())
}

async fn compile(runtime: &Runtime, wasm: &[u8]) -> Result<Component, LoadError> {
    runtime.compile(SOURCE, wasm.into(), &Priority::new(Urgency::Idle)).await
}

/// A new runtime that finds the guest's code in its directory, as a restarted runner does.
async fn restarted(budget: u64) -> (tempfile::TempDir, Arc<Runtime>, Component) {
    static FILES: tokio::sync::OnceCell<Vec<(std::ffi::OsString, Vec<u8>)>> = tokio::sync::OnceCell::const_new();
    let compile = async || {
        let directory = tempfile::tempdir().unwrap();
        compile(&runtime(directory.path(), 4096 * MIB), &GUEST).await.unwrap();
        let files = fs::read_dir(directory.path()).unwrap().map(Result::unwrap);
        files.map(|file| (file.file_name(), fs::read(file.path()).unwrap())).collect()
    };
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in FILES.get_or_init(compile).await {
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    let runtime = runtime(directory.path(), budget);
    let component = runtime.find(SOURCE).await.unwrap();
    (directory, runtime, component)
}

async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(Duration::from_secs(90), wait).await.expect(what);
}

#[derive(Clone)]
struct App {
    workload: Arc<Workload>,
    component: Component,
    log: watch::Receiver<String>,
}

impl App {
    fn new(component: &Component, changes: Value) -> Self {
        let mut settings = json!({
            "image": "", "port": 0, "memoryBytes": 512 * MIB, "timeoutSeconds": 90, "allowedHosts": [], "folders": [],
        });
        settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let (writer, log) = watch::channel(String::new());
        let config = GuestConfig {
            settings: serde_json::from_value(settings).unwrap(),
            environment: Vec::new(),
            mounts: Vec::new(),
            log: Arc::new(move |bytes| writer.send_modify(|log| *log += &String::from_utf8_lossy(bytes))),
            resolver: Box::new(|_| None),
        };
        Self { workload: Workload::new(component.clone(), config), component: component.clone(), log }
    }

    /// Returns at the response's head.
    async fn send(&self, instance: u32, path: &str) -> http::Response<hyper::body::Incoming> {
        let ((client, server), workload) = (tokio::io::duplex(4096), self.workload.clone());
        self.component.host.threads().spawn(async move { workload.serve(instance, server).await });
        let (mut sender, connection) = ebb_net::http::http1_client().handshake(TokioIo::new(client)).await.unwrap();
        tokio::spawn(connection);
        sender
            .send_request(Request::post(path).header("host", "app").body(Full::<Bytes>::default()).unwrap())
            .await
            .unwrap()
    }

    async fn call(&self, instance: u32, path: &str) -> (u16, String) {
        let (head, body) = self.send(instance, path).await.into_parts();
        (head.status.into(), String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into())
    }

    async fn expect(&self, instance: u32, path: &str, status: u16, part: &str) {
        let answer = self.call(instance, path).await;
        assert!(answer.0 == status && answer.1.contains(part), "{path}: {answer:?}");
    }

    /// Starts requests that last until the result is dropped, and waits until each runs.
    async fn hold(&self, instances: impl Iterator<Item = u32>, path: &'static str) -> Vec<AbortOnDropHandle<()>> {
        let start = |(instance, app): (u32, Self)| tokio::spawn(async move { drop(app.send(instance, path).await) });
        let tasks =
            Vec::from_iter(instances.map(|instance| (instance, self.clone())).map(start).map(AbortOnDropHandle::new));
        eventually("the requests run", || self.log.borrow().matches(path).count() >= tasks.len()).await;
        tasks
    }

    async fn make_busy(&self) {
        for _ in 0..BUSY_REQUESTS {
            self.expect(0, "/", 200, "done").await;
        }
        // A sweep may come between the requests.
        while !self.component.code.is_pooled() {
            self.expect(0, "/", 200, "done").await;
        }
    }
}

#[cfg(target_os = "linux")]
fn is_mapped_or_open(directory: &Path) -> bool {
    let mut open = fs::read_dir("/proc/self/fd").unwrap().filter_map(|link| fs::read_link(link.ok()?.path()).ok());
    open.any(|file| file.starts_with(directory))
        || fs::read_to_string("/proc/self/maps").unwrap().contains(directory.to_str().unwrap())
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn code_is_mapped_for_requests_and_leaves_memory_when_idle_unless_it_is_kept() {
    let (directory, runtime, component) = restarted(4096 * MIB).await;
    let app = App::new(&component, json!({}));
    eventually("it starts on disk", || !is_mapped_or_open(directory.path())).await;
    app.workload.keep_loaded(true);
    app.make_busy().await;

    let is_after_sweep = |state| {
        runtime.host.loader.sweep();
        (component.code.is_pooled(), component.code.is_loaded(), is_mapped_or_open(directory.path())) == state
    };
    eventually("it leaves the pool", || is_after_sweep((false, true, true))).await;
    app.workload.keep_loaded(false);
    eventually("it leaves memory", || is_after_sweep((false, false, false))).await;
    app.expect(0, "/", 200, "done").await;
}

#[tokio::test]
async fn lost_code_is_fetched_and_compiled_once_while_requests_wait() {
    let (directory, runtime, component) = restarted(4096 * MIB).await;
    fs::remove_dir_all(directory.path()).unwrap();
    assert!(runtime.find(SOURCE).await.is_none());
    let offline = component.clone().with_refetch(|| async { anyhow::bail!("the registry is down") });
    App::new(&offline, json!({}))
        .expect(0, "/", 503, "missing or damaged, and the image cannot be pulled: the registry is down")
        .await;

    // The failure would be repeated for a second.
    *component.code.loading.lock().await = None;
    let (fetched, fetches) = watch::channel(0);
    let online = component.with_refetch(move || {
        fetched.send_modify(|count| *count += 1);
        async { Ok(GUEST.clone()) }
    });
    let app = App::new(&online, json!({}));
    join_all((0..5).map(|instance| app.expect(instance, "/", 200, "done"))).await;
    assert_eq!(*fetches.borrow(), 1);
    assert!(Arc::ptr_eq(&compile(&runtime, &GUEST).await.unwrap().code, &online.code));
}

#[tokio::test]
async fn an_invalid_component_and_one_that_takes_too_much_memory_fail_for_good() {
    let directory = tempfile::tempdir().unwrap();
    let module = wat::parse_str("(module (func (result i32)))").unwrap();
    let invalid = [&GUEST[..], &[1, module.len() as u8], &module].concat();
    let Err(error) = compile(&runtime(directory.path(), 4096 * MIB), &invalid).await else { panic!("it is valid") };
    assert!(error.is_permanent() && error.to_string().contains("type mismatch"), "{error}");

    if cfg!(target_os = "linux") {
        let runtime = runtime(directory.path(), MIB);
        let Err(error) = compile(&runtime, &GUEST).await else { panic!("it fits") };
        assert!(error.is_permanent() && error.to_string().contains("give the runner more memory"), "{error}");
        assert_eq!(runtime.host.budget.used_fraction(), 0.0);
    }
}

#[tokio::test]
async fn each_instance_has_its_own_memory_limit() {
    let (_directory, _runtime, component) = restarted(4096 * MIB).await;
    let app = App::new(&component, json!({"memoryBytes": 16 * MIB}));
    let _held = app.hold([0; 8].into_iter(), "/sleep/90000").await;
    app.expect(0, "/allocate/10", 500, "limit is 16 MiB").await;
    app.expect(1, "/allocate/10", 200, "done").await;
}

#[tokio::test]
async fn a_revision_with_many_instances_leaves_memory_for_its_sibling() {
    let (_directory, runtime, component) = restarted(64 * MIB).await;
    let [greedy, sibling] = [(); 2].map(|()| App::new(&component, json!({})));
    greedy.expect(0, "/leak", 500, "give the runner more memory").await;
    greedy.expect(0, "/leak-headers", 500, "give the runner more memory").await;

    let many = async { join_all((0..100).map(|instance| greedy.send(instance, "/sleep/90000"))).await };
    let check = async {
        eventually("it takes its share", || runtime.host.budget.used_fraction() > 0.7).await;
        sibling.expect(0, "/allocate/4", 200, "done").await;
    };
    tokio::select! {
        _ = many => panic!("they have ended"),
        () = check => {}
    }
    eventually("all is freed", || runtime.host.budget.used_fraction() == 0.0).await;
}

#[tokio::test]
async fn requests_beyond_the_pools_slots_are_served_too() {
    let (_directory, _runtime, component) = restarted(4096 * MIB).await;
    let app = App::new(&component, json!({}));
    app.make_busy().await;
    let _held = app.hold(0..2 * MAX_SLOTS_PER_COMPONENT as u32, "/sleep/90000").await;
    app.expect(0, "/", 200, "done").await;
}

#[tokio::test]
async fn requests_that_spin_stop_neither_a_sibling_nor_their_timeout() {
    let (_directory, _runtime, component) = restarted(4096 * MIB).await;
    let [spinner, sibling] = [(); 2].map(|()| App::new(&component, json!({})));
    let held = spinner.hold([0; 100].into_iter(), "/spin").await;
    sibling.make_busy().await;
    drop(held);
    App::new(&component, json!({"timeoutSeconds": 1})).expect(0, "/spin", 504, "past its timeout").await;
}

#[tokio::test]
async fn an_instance_that_has_used_its_processor_time_waits() {
    let (_directory, _runtime, component) = restarted(4096 * MIB).await;
    let app = App::new(&component, json!({"cpuMillis": 1, "timeoutSeconds": 1}));
    // It takes many milliseconds, and the instance gets one a second.
    app.expect(0, "/allocate/200", 504, "past its timeout").await;
    App::new(&component, json!({"cpuMillis": 1000})).expect(0, "/allocate/200", 200, "done").await;
}

#[tokio::test]
async fn dropping_a_workload_ends_a_request_that_has_answered() {
    let (_directory, runtime, component) = restarted(4096 * MIB).await;
    let app = App::new(&component, json!({"timeoutSeconds": 600}));
    let mut body = app.send(0, "/begin/spin").await.into_body();
    assert!(body.frame().await.unwrap().is_ok() && runtime.usage().memory > 0.0);
    drop((body, app));
    eventually("it has ended", || runtime.usage().memory == 0.0).await;
}

#[test]
fn only_a_composed_asynchronous_component_is_kept_out_of_the_pool() {
    let asynchronous = fs::read(ebb_testing::component("test_guest_p3")).unwrap();
    let inner = wat::parse_str(r#"(component (import "f" (func $f)) (core func (canon lower (func $f))))"#).unwrap();
    let composed = |outer: &[u8]| [outer, &[4, inner.len() as u8], &inner].concat();
    let components = [GUEST.clone(), composed(&GUEST), asynchronous.clone(), composed(&asynchronous)];
    assert_eq!(components.map(|wasm| has_bounded_stacks(&wasm)), [true, true, true, false]);
}
