//! Wasm revisions that share their namespace's runner.

use std::{
    collections::BTreeSet,
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::{Background, GUEST, Home, HttpClient, Lines, TIMEOUT, assert_has, eventually, guest};

fn annotated(name: &str, annotations: Value) -> Value {
    let mut app = guest(name);
    app["spec"]["template"]["metadata"] = json!({"annotations": annotations});
    app
}

fn secret(name: &str, text: &str) -> Value {
    let data = json!({"file": text, "variable": format!("variable of {name}")});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// It has the Secret of its name as the variable `NAME` and the file `/NAME/file`.
fn with_secret(name: &str) -> Value {
    let mut app = guest(name);
    let pod = &mut app["spec"]["template"]["spec"];
    let items = json!([{"key": "file", "path": "file"}]);
    pod["volumes"] = json!([{"name": "secret", "secret": {"secretName": name, "items": items}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "secret", "mountPath": format!("/{name}")}]);
    pod["containers"][0]["env"] =
        json!([{"name": name, "valueFrom": {"secretKeyRef": {"name": name, "key": "variable"}}}]);
    app
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// The content of each file that lasts only as long as the process.
fn run_files(home: &Home) -> BTreeSet<String> {
    files_below(&home.data_dir().join("run")).iter().flat_map(fs::read_to_string).collect()
}

/// The newest revision in `ebb status`.
fn revision(home: &Home, service: &str) -> Value {
    let mut status: Value = serde_json::from_str(&home.output(&["status", service, "-o", "json"])).expect("JSON");
    status["services"][0]["revisions"][0].take()
}

struct Pods(Api<Pod>, Runtime);

impl Pods {
    fn of(home: &Home) -> Self {
        let runtime = Runtime::new().expect("a runtime");
        Self(Api::default_namespaced(runtime.block_on(home.client())), runtime)
    }

    fn names(&self) -> Vec<String> {
        self.1.block_on(self.0.list(&Default::default())).expect("a list").iter().map(ResourceExt::name_any).collect()
    }

    #[track_caller]
    fn only_runner(&self) -> String {
        let mut names = self.names();
        assert!(names.len() == 1 && names[0].starts_with("ebb-runner-"), "{names:?}");
        names.remove(0)
    }

    fn delete(&self, name: &str) {
        self.1.block_on(self.0.delete(name, &Default::default())).expect("a pod");
    }
}

/// A request that stays on its instance until its body is sent.
struct HeldRequest(TcpStream);

impl HeldRequest {
    fn open(http: HttpClient, service: &str) -> Self {
        let mut stream = TcpStream::connect(("127.0.0.1", http.0)).expect("a connection");
        stream.set_read_timeout(Some(TIMEOUT)).expect("a timeout");
        write!(stream, "POST /echo HTTP/1.0\r\nhost: {service}.default.localhost\r\ncontent-length: 4\r\n\r\nhe")
            .expect("a request");
        Self(stream)
    }

    #[track_caller]
    fn finish_all(mut requests: Vec<Self>) {
        requests.iter_mut().for_each(|request| request.0.write_all(b"ld").expect("a body"));
        for mut request in requests {
            let mut answer = String::new();
            request.0.read_to_string(&mut answer).expect("an answer");
            assert!(answer.contains(" 200 ") && answer.ends_with("held"), "{answer}");
        }
    }
}

#[test]
fn each_revision_has_only_its_own_secrets_and_they_end_with_the_process() {
    let home = Home::new();
    let up = home.up(&[]);
    let manifests = [secret("one", "first"), secret("two", "other"), with_secret("one"), with_secret("two")];
    home.apply(manifests.map(|manifest| manifest.to_string()).join("\n---\n"));
    let (http, pods) = (up.http, Pods::of(&home));
    let runner = pods.only_runner();
    for (own, sibling, text) in [("one", "two", "first"), ("two", "one", "other")] {
        assert_eq!(http.post(own, &format!("/env/{own}")), (200, format!("variable of {own}")));
        assert_eq!(http.post(own, &format!("/read/{own}/file")), (200, text.into()));
        for path in [format!("/env/{sibling}"), format!("/read/{sibling}/file"), format!("/write/{own}/file")] {
            assert_eq!(http.post(own, &path).0, 409, "{path}");
        }
    }
    home.apply(secret("one", "second"));
    eventually("the file has changed", || (http.post("one", "/read/one/file").1 == "second").then_some(()));
    assert_eq!(run_files(&home), ["other", "second"].map(String::from).into());
    home.apply(secret("two", "other").to_string().replace("\"file\"", "\"renamed\""));
    eventually("the status says that a key is gone", || {
        home.output(&["status", "two"]).contains("last values").then_some(())
    });
    home.output(&["delete", "two"]);
    eventually("the deleted Service's file is gone", || (run_files(&home).len() == 1).then_some(()));
    assert_eq!(pods.only_runner(), runner);

    // A compile would replace a file.
    let code = || {
        let files = files_below(&home.data_dir().join("compiled-components")).into_iter();
        BTreeSet::from_iter(files.map(|file| (fs::metadata(&file).unwrap().ino(), file)))
    };
    let compiled = code();
    up.interrupt();
    assert!(up.wait().success());
    assert_eq!(run_files(&home), BTreeSet::new());
    fs::hard_link(&compiled.first().unwrap().1, home.path("keeps the inode in use")).unwrap();
    assert_eq!(home.up(&[]).http.post("one", "/read/one/file"), (200, "second".into()));
    assert_eq!(code(), compiled);
}

#[test]
fn limits_splits_and_isolation_hold_for_each_revision() {
    let home = Home::new();
    let up = home.up(&[]);
    let mut limited = annotated("limited", json!({"autoscaling.knative.dev/max-scale": "2"}));
    limited["spec"]["template"]["spec"]["containerConcurrency"] = 1.into();
    home.apply(format!("{limited}\n---\n{}", guest("app")));
    let held = Vec::from_iter((0..5).map(|_| HeldRequest::open(up.http, "limited")));
    let begun = || home.output(&["logs", "limited"]).matches("began /echo").count();
    eventually("two instances have a request each, and the others wait", || {
        let status = revision(&home, "limited");
        (json!([status["pods"], status["queued"], begun()]) == json!([2, 3, 2])).then_some(())
    });
    assert_eq!(up.http.post("app", "/").0, 200);
    assert_eq!(begun(), 2);
    HeldRequest::finish_all(held);
    Pods::of(&home).only_runner();

    let mut split = annotated("app", json!({"ebb.dev/isolation": "pod"}));
    split["spec"]["traffic"] =
        json!([{"revisionName": "app-00001", "percent": 50}, {"latestRevision": true, "percent": 50}]);
    home.apply(split);
    let answers = BTreeSet::from_iter((0..60).map(|_| up.http.post("app", "/env/K_REVISION").1));
    assert_eq!(Vec::from_iter(answers), ["app-00001", "app-00002"]);
    let status = home.output(&["status", "app"]);
    let row =
        |start| Vec::from_iter(status.lines().find(|row| row.trim().starts_with(start)).unwrap().split_whitespace());
    assert_eq!([row("REVISION")[3], row("app-00001")[5], row("app-00002")[5]], ["INSTANCES", "shared", "pod"]);
    assert_has(&status, "app-00002: The Revision has pods of its own, because it has ebb.dev/isolation: pod");
    let logs = home.output(&["logs", "app"]);
    assert_has(&logs, "[app-00001] began /env");
    assert_has(&logs, "[app-00002-deployment-");
    assert_has(&home.output(&["doctor"]), "ok       runners  The shared runner of 1 namespace is ready.");

    let mut bytes = fs::read(&*GUEST).unwrap();
    while let Some(start) = bytes.windows(20).position(|window| window == b"wasi:cli/environment") {
        bytes[start..start + 4].copy_from_slice(b"acme");
    }
    fs::write(home.path("lacking.wasm"), bytes).unwrap();
    let mut lacking = guest("lacking");
    lacking["spec"]["template"]["spec"]["containers"][0]["image"] = "./lacking.wasm".into();
    assert_has(&home.error_output(&["apply", "-f", home.save(lacking)]), "does not provide: acme:cli/environment");
    assert_eq!(up.http.post("limited", "/").0, 200);
}

#[test]
fn a_deleted_runner_loses_no_request_and_no_line_and_goes_with_the_last_service() {
    let home = Home::new();
    let up = home.up(&[]);
    home.apply(guest("app"));
    let (http, pods) = (up.http, Pods::of(&home));
    ["/old", "/last"].into_iter().for_each(|path| assert_eq!(http.post("app", path).0, 200));
    let mut follower = home.command(&["logs", "app", "--follow", "--tail", "1"]);
    let mut follower = Background::spawn(follower.stdout(Stdio::piped()));
    let followed = Lines::of(follower.0.stdout.take().unwrap());
    assert_eq!(followed.through("began"), ["[app-00001] began /last"]);
    let held = HeldRequest::open(http, "app");
    assert_eq!(followed.through("began"), ["[app-00001] began /echo"]);

    let (old, is_done) = (pods.only_runner(), AtomicBool::new(false));
    let sent = thread::scope(|scope| {
        let client = scope.spawn(|| {
            let requests = (0..10_000).take_while(|_| !is_done.load(Relaxed));
            requests.inspect(|_| assert_eq!(http.post("app", "/sleep/10").0, 200)).count()
        });
        pods.delete(&old);
        let from_old = |line: &str| line.contains(&old);
        eventually("the new runner serves", || {
            (!home.output(&["logs", "app", "-o", "json"]).lines().all(from_old)).then_some(())
        });
        assert!(pods.names().contains(&old));
        HeldRequest::finish_all(vec![held]);
        eventually("the old runner is gone", || (!pods.names().contains(&old)).then_some(()));
        is_done.store(true, Relaxed);
        client.join().unwrap()
    });
    home.apply(annotated("app", json!({"example.com/version": "2"})));
    http.post("app", "/new");
    let lines = followed.through("[app-00002] began /new");
    assert_eq!(lines.iter().filter(|line| line.contains("began /sleep")).count(), sent);

    home.output(&["delete", "app"]);
    eventually("the runner is gone", || pods.names().is_empty().then_some(()));
    home.apply(guest("again"));
    assert_eq!(http.post("again", "/").0, 200);
}

#[test]
fn logs_have_only_the_services_lines_and_outlast_its_instances_and_a_noisy_sibling() {
    let home = Home::new();
    let up = home.up(&[]);
    let quiet = annotated("quiet", json!({"autoscaling.knative.dev/window": "6s"}));
    home.apply(format!("{quiet}\n---\n{}", guest("quiet-not")));
    ["/first", "/second"].into_iter().for_each(|path| assert_eq!(up.http.post("quiet", path).0, 200));
    // Twice what a container's log keeps.
    let noise = format!("/print/{}", "x".repeat(8 << 10));
    (0..32).for_each(|_| assert_eq!(up.http.post("quiet-not", &noise).0, 200));
    up.until_line("default/quiet-00001: 0 instances");

    assert_eq!(home.output(&["logs", "quiet"]), "began /first\nbegan /second\n");
    let last: Value = serde_json::from_str(&home.output(&["logs", "quiet", "--tail", "1", "-o", "json"])).unwrap();
    assert_eq!(last, json!({"pod": Pods::of(&home).only_runner(), "revision": "quiet-00001", "line": "began /second"}));
    assert_eq!(home.output(&["logs", "quiet", "--container", "other"]), "");
    assert!((64 << 10..256 << 10).contains(&home.output(&["logs", "quiet-not"]).len()));
}
