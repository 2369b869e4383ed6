//! Standby, as the container engine sees it. The cluster tests cover what a client sees.

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::LogParams};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    engine::{engine, local_app, variable},
    harness::{FAULTY, Home, Up, eventually},
};

/// Its policy asks for no pods, so it stands by soon after each request.
fn app(name: &str, mode: &str) -> Value {
    let mut app = local_app(name);
    app["spec"]["template"]["metadata"]["annotations"] =
        json!({"ebb.dev/standby": mode, "autoscaling.ebb.dev/class": "faulty", "autoscaling.ebb.dev/pods": "0"});
    app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "LOG_SIGNALS", "value": "true"}]);
    app
}

/// A running `ebb up` with one Service.
struct Fixture {
    up: Up,
    home: Home,
    pods: Api<Pod>,
    runtime: Runtime,
    name: String,
    stops: bool,
}

impl Fixture {
    fn new(app: &Value) -> Self {
        let (home, runtime) = (Home::with_engine(variable("DOCKER_HOST")), Runtime::new().expect("a runtime"));
        let up = home.up(&[]);
        home.apply(json!({
            "apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "faulty"},
            "spec": {"source": {"file": *FAULTY}},
        }));
        home.apply(json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "data": {"kubernetes.podspec-init-containers": "enabled", "multi-container-probing": "enabled"},
            "metadata": {"name": "config-features", "namespace": "knative-serving"},
        }));
        home.apply(app);
        let pods = Api::default_namespaced(runtime.block_on(home.client()));
        let stops = app["spec"]["template"]["metadata"]["annotations"]["ebb.dev/standby"] == "stopped";
        let name = app["metadata"]["name"].as_str().expect("a name").into();
        Self { up, home, pods, runtime, name, stops }
    }

    /// The app's report.
    #[track_caller]
    fn request(&self, path: &str) -> Value {
        let (status, body) = self.up.http.post(&self.name, path);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).expect("a report")
    }

    /// Waits until the engine has `count` containers of the Service, which all sleep. Returns their ids.
    #[track_caller]
    fn until_asleep(&self, count: usize) -> Vec<String> {
        let with_status = |status: &str| containers(&self.name, &["--filter", &format!("status={status}")]);
        eventually(&format!("{} sleeps", self.name), || {
            let all = containers(&self.name, &[]);
            let paused = if self.stops { &[][..] } else { &all };
            (all.len() == count && with_status("running").is_empty() && with_status("paused") == paused).then_some(all)
        })
    }

    /// Of the only pod.
    #[track_caller]
    fn pod_name(&self) -> String {
        let pods = self.runtime.block_on(self.pods.list(&Default::default())).expect("a list").items;
        assert_eq!(pods.len(), 1, "{pods:?}");
        pods[0].name_any()
    }

    /// Of each of the pod's containers, beginning with the init containers.
    fn restart_counts(&self) -> Vec<i32> {
        let pod = self.runtime.block_on(self.pods.get(&self.pod_name())).expect("a pod");
        let status = pod.status.expect("a status");
        let all = [status.init_container_statuses, status.container_statuses].into_iter().flatten().flatten();
        all.map(|container| container.restart_count).collect()
    }

    /// Begins to follow the app's log. The function returns all of it, once the container is gone.
    fn follow_log(&self) -> impl FnOnce(&Runtime) -> String + use<> {
        let params = LogParams { follow: true, container: Some("user-container".into()), ..LogParams::default() };
        let (pods, pod) = (self.pods.clone(), self.pod_name());
        let (opened, is_open) = std::sync::mpsc::channel();
        let reader = self.runtime.spawn(async move {
            let (mut stream, mut log) = (Box::pin(pods.log_stream(&pod, &params).await.expect("a log")), String::new());
            opened.send(()).expect("a test");
            // The API may stop before it has ended the response.
            let mut piece = [0; 1024];
            while let Ok(length @ 1..) = stream.read(&mut piece).await {
                log += &String::from_utf8_lossy(&piece[..length]);
            }
            log
        });
        is_open.recv().expect("a log");
        |runtime| runtime.block_on(reader).expect("a log")
    }

    fn stop(self) -> Runtime {
        self.up.interrupt();
        assert!(self.up.wait().success());
        assert_eq!(containers(&self.name, &[]), [""; 0]);
        self.runtime
    }
}

fn containers(service: &str, flags: &[&str]) -> Vec<String> {
    let listed =
        engine(&[&["ps", "--all", "--quiet", "--filter", &format!("name=_default_{service}-")], flags].concat());
    let mut ids = Vec::from_iter(listed.lines().map(String::from));
    ids.sort();
    ids
}

/// The sidecar has a `subPath` below the app's mount, so it has to start first, and has the pod's network.
fn check_sleeps_and_wakes_in_the_same_containers(mode: &str, expected_log: &str) {
    let mut app = app(&format!("twice-{mode}"), mode);
    let pod = &mut app["spec"]["template"]["spec"];
    let (mut serving, image) = (pod["containers"][0].clone(), pod["containers"][0]["image"].clone());
    serving["name"] = "user-container".into();
    serving["ports"] = json!([{"containerPort": 8080}]);
    serving["volumeMounts"] = json!([{"name": "shared", "mountPath": "/whole"}]);
    let sidecar = json!({
        "image": image,
        "env": [{"name": "PORT", "value": "9000"}, {"name": "READY_AFTER_MS", "value": "1000"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 9000}},
        "volumeMounts": [{"name": "shared", "mountPath": "/part", "subPath": "part"}],
    });
    pod["containers"] = json!([serving, sidecar]);
    pod["initContainers"] = json!([{"image": image, "args": ["states"]}]);
    pod["volumes"] = json!([{"name": "shared", "emptyDir": {}}]);
    let fixture = Fixture::new(&app);

    let (first, ids) = (fixture.request("/"), fixture.until_asleep(2));
    let sidecar = fixture.request("/fetch/127.0.0.1:9000/");
    assert_eq!(sidecar["ready"], true);
    let second = fixture.request("/say/awake");
    assert_eq!((&second["pod"], second["run"] == first["run"]), (&first["pod"], mode == "paused"));
    assert_eq!(fixture.until_asleep(2), ids);
    assert_eq!(fixture.restart_counts(), [0, 0, 0]);

    let log = fixture.follow_log();
    fixture.home.output(&["delete", &fixture.name]);
    // A busy machine may have let the app sleep once more, between two of the requests.
    let log = log(&fixture.runtime);
    assert!(log.ends_with(expected_log) && log.matches("started").count() == log.matches("SIGTERM").count(), "{log}");
    eventually("the containers are gone", || containers(&fixture.name, &[]).is_empty().then_some(()));
    fixture.stop();
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn paused_containers_wake_together_and_handle_sigterm_when_deleted() {
    check_sleeps_and_wakes_in_the_same_containers("paused", "started\nawake\nSIGTERM\n");
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn stopped_containers_start_again_for_a_request_and_not_when_deleted() {
    check_sleeps_and_wakes_in_the_same_containers("stopped", "SIGTERM\nstarted\nawake\nSIGTERM\n");
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn a_paused_container_outlives_neither_a_crash_of_ebb_nor_its_end() {
    let mut fixture = Fixture::new(&app("left-paused", "paused"));
    fixture.request("/");
    let leftover = fixture.until_asleep(1);
    drop(fixture.up);
    fixture.up = fixture.home.up(&[]);
    fixture.pods = Api::default_namespaced(fixture.runtime.block_on(fixture.home.client()));
    fixture.request("/");
    assert_ne!(fixture.until_asleep(1), leftover);

    let log = fixture.follow_log();
    assert_eq!(log(&fixture.stop()), "started\nSIGTERM\n");
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn a_paused_app_recovers_from_an_unpause_a_kill_and_a_hang() {
    let mut app = app("meddled", "paused");
    app["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] =
        json!({"httpGet": {"path": "/ready"}, "periodSeconds": 1, "timeoutSeconds": 2, "failureThreshold": 2});
    let fixture = Fixture::new(&app);
    let first = fixture.request("/");
    engine(&["unpause", &fixture.until_asleep(1)[0]]);
    assert_eq!(fixture.request("/")["run"], first["run"]);

    engine(&["rm", "--force", &fixture.until_asleep(1)[0]]);
    let second = fixture.request("/");
    assert_ne!(second["run"], first["run"]);

    fixture.until_asleep(1);
    fixture.request("/ready/hang");
    // This keeps the app awake until its liveness probe has failed.
    assert_eq!(fixture.up.http.post(&fixture.name, "/?sleep=60000").0, 502);
    fixture.stop();
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn a_hung_app_does_not_fall_asleep_and_is_restarted() {
    let mut app = app("hung", "paused");
    // Failing takes longer than falling asleep would.
    app["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] =
        json!({"httpGet": {"path": "/ready"}, "periodSeconds": 2, "timeoutSeconds": 1, "failureThreshold": 4});
    let fixture = Fixture::new(&app);
    let first = fixture.until_asleep(1).remove(0);
    fixture.request("/ready/hang");
    eventually("the container is replaced", || (!containers(&fixture.name, &[]).contains(&first)).then_some(()));
    fixture.stop();
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn a_stopped_container_that_was_removed_is_replaced() {
    let fixture = Fixture::new(&app("pruned", "stopped"));
    let first = fixture.request("/");
    engine(&["rm", "--force", &fixture.until_asleep(1)[0]]);
    assert_ne!(fixture.request("/")["run"], first["run"]);
    fixture.stop();
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn another_pod_serves_while_an_app_ignores_its_stop_signal() {
    let mut app = app("lingering", "stopped");
    let source = engine(&["create", "--stop-signal", "SIGUSR1", &variable("EBB_TEST_APP")]);
    // Docker commits a container's stop signal and refuses this change. Podman does the opposite.
    let change = if variable("ENGINE") == "podman" { "STOPSIGNAL SIGUSR1" } else { "LABEL lingers=true" };
    engine(&["commit", "--change", change, source.trim(), "lingering:signal"]);
    engine(&["rm", source.trim()]);
    app["spec"]["template"]["spec"]["containers"][0]["image"] = "lingering:signal".into();
    let fixture = Fixture::new(&app);
    let log = || fixture.home.output(&["logs", "lingering"]);
    eventually("the app has its stop signal", || log().contains("SIGUSR1").then_some(()));
    let lingering = fixture.pod_name();
    assert_ne!(fixture.request("/")["pod"], lingering);
    fixture.stop();
}
