//! Policies in a running ebb: what they read, how they fail, and what becomes of them when ebb starts again.

use std::{
    fs,
    net::TcpListener,
    process::{Command, Stdio},
};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use kube::Api;
use serde_json::{Value, json};

use crate::harness::{Background, FAULTY, Home, Lines, assert_has, eventually, guest, service};

fn plugin(source: Value) -> Value {
    json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "faulty"}, "spec": {"source": source}})
}

fn app(annotations: &[(&str, &str)]) -> Value {
    let mut app = service("app", json!({"runtimeClassName": "wasm", "containers": [{"image": "bundled://hello"}]}));
    for (name, value) in [("class", "faulty")].iter().chain(annotations) {
        app["metadata"]["annotations"][format!("autoscaling.ebb.dev/{name}")] = json!(value);
    }
    app
}

#[track_caller]
fn until_revision(home: &Home, check: impl Fn(&Value) -> bool) -> Value {
    eventually("the revision is as expected", || {
        let mut status: Value = serde_json::from_str(&home.output(&["status", "-o", "json"])).expect("JSON");
        Some(status["services"][0]["revisions"][0].take()).filter(&check)
    })
}

/// The policy's source is gone by now.
fn check_outlives_its_source_while_the_copy_lasts(home: &Home, reason: &Value) {
    let up = home.up(&[]);
    home.apply(app(&[("misbehave", "remember"), ("pods", "3")]));
    let revision = until_revision(home, |revision| revision["pods"] == 3);
    assert_eq!((&revision["scalingReason"], &revision["policyTrouble"]), (reason, &Value::Null));
    drop(up);

    fs::remove_dir_all(home.data_dir().join("plugins")).expect("a copy of the plugin");
    let up = home.up(&[]);
    let is_reported = |revision: &Value| revision["policyTrouble"].to_string().contains("it has not loaded");
    until_revision(home, is_reported);
    assert_eq!(up.http.post("app", "/").0, 200);
}

#[test]
fn a_policy_and_its_state_outlast_a_kill_and_the_file() {
    let home = Home::new();
    fs::copy(&*FAULTY, home.path("faulty.wasm")).unwrap();
    let up = home.up(&[]);
    let both = |app| format!("{app}\n---\n{}", plugin(json!({"file": "faulty.wasm"})));
    assert_has(
        &home.error_output(&["apply", "-f", home.save(both(app(&[("podz", "2")])))]),
        "podz]: is not a parameter",
    );
    home.apply(both(app(&[("misbehave", "remember"), ("pods", "2")])));
    let reason = until_revision(&home, |revision| revision["pods"] == 2)["scalingReason"].take();
    drop(up);
    fs::remove_file(home.path("faulty.wasm")).unwrap();
    check_outlives_its_source_while_the_copy_lasts(&home, &reason);
}

#[test]
#[ignore = "needs docker-registry; `make test-standalone` runs it"]
fn a_policy_outlasts_its_registry() {
    let home = Home::new();
    let settings = json!({"version": 0.1, "storage": {"inmemory": {}}, "http": {"addr": "127.0.0.1:0"}});
    let mut registry = Command::new("docker-registry");
    registry.arg("serve").arg(home.path(home.save(settings))).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut registry = Background::spawn(&mut registry);
    let log = Lines::of(registry.0.stderr.take().unwrap());
    let image = format!("127.0.0.1:{}/faulty:v1", log.port_after("listening on 127.0.0.1:"));
    home.output(&["plugin", "push", FAULTY.to_str().unwrap(), &image]);
    let up = home.up(&[]);
    home.apply(format!(
        "{}\n---\n{}",
        plugin(json!({"image": image})),
        app(&[("misbehave", "remember"), ("pods", "2")])
    ));
    let reason = until_revision(&home, |revision| revision["pods"] == 2)["scalingReason"].take();
    drop(up);
    drop(registry);
    check_outlives_its_source_while_the_copy_lasts(&home, &reason);
}

#[test]
fn a_policy_reads_its_revision_and_real_responses_and_a_recording_holds_them() {
    let home = Home::new();
    let up = home.up(&[]);
    let reading = |pods: &str| {
        let mut reading = app(&[("misbehave", "read-revision"), ("subject", "300"), ("pods", pods)]);
        reading["spec"] = guest("app")["spec"].take();
        reading
    };
    home.apply(format!("{}\n---\n{}", plugin(json!({"file": *FAULTY})), reading("1")));
    let mut round = 0;
    let mut record_until = |what: &str, check: &dyn Fn(&Value) -> bool| {
        eventually(what, || {
            round += 1;
            let [calls, trace] = ["jsonl", "csv"].map(|extension| format!("{round}.{extension}"));
            home.output(&["plugin", "record", "app", "--duration", "2s", "--calls", &calls, "--trace", &trace]);
            let lines = fs::read_to_string(home.path(&calls)).unwrap();
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).find(check)
        })
    };
    let responses = |call: &Value| call["reads"]["responses"][0][1].clone();
    record_until("the proxy measures", &|call| {
        assert_eq!(up.http.post("app", "/").0, 200);
        responses(call)["statuses"]["success"].as_u64() > Some(0)
    });

    assert_eq!(["/sleep/300", "/crash", "/crash"].map(|path| up.http.post("app", path).0), [200, 500, 500]);
    let call = record_until("the policy sees them", &|call| responses(call)["statuses"]["server_error"] == 2);
    let (identity, read) = (&call["reads"]["identity"], responses(&call));
    assert_eq!(
        json!([call["revision"], identity["name"], identity["service"]]),
        json!(["app-00001", "app-00001", "app"])
    );
    let slowest = read["app"]["buckets"].as_array().unwrap().last().unwrap();
    assert!(slowest["ms"].as_f64() >= Some(0.95 * 300.0), "{read}");
    assert_eq!(json!([call["reads"]["responses"][0][0], call["reads"]["responses"][1][0]]), json!([300, 60]));

    home.apply(reading("2"));
    let reason = until_revision(&home, |revision| revision["desiredPods"] == 2)["scalingReason"].take();
    let seen = format!("default/app-00001 of app: {} succeeded, 2 failed, p95 ", read["statuses"]["success"]);
    assert_has(&reason.to_string(), &seen);
    assert_eq!(reason, call["decision"]["reason"]);
}

#[test]
fn what_is_no_policy_is_named() {
    let home = Home::new();
    let _up = home.up(&[]);
    fs::write(home.path("text.wasm"), "text").unwrap();
    fs::File::create(home.path("huge.wasm")).unwrap().set_len(65 << 20).unwrap();
    for (file, words) in
        [("text.wasm", "no WebAssembly header"), ("huge.wasm", "limit of 64 MiB"), ("absent.wasm", "cannot read")]
    {
        assert_has(&home.error_output(&["plugin", "inspect", file]), words);
        assert_has(&home.error_output(&["apply", "-f", home.save(plugin(json!({"file": file})))]), words);
    }
    let trap = home.error_output(&["plugin", "run", FAULTY.to_str().unwrap(), "--set", "misbehave=trap"]);
    assert_has(&trap, "trapped: trap by request (panic at");
}

#[test]
fn a_field_that_means_nothing_to_a_plugin_is_named() {
    let home = Home::new();
    let _up = home.up(&[]);
    let error = |plugin: &Value| home.error_output(&["apply", "-f", home.save(plugin)]);
    let mut policy = plugin(json!({"file": *FAULTY, "pullSecrets": [{"name": "login"}]}));
    assert_has(&error(&policy), "spec.source.pullSecrets: are only for an image");
    policy["spec"] =
        json!({"source": {"file": *FAULTY}, "grants": [{"apiVersion": "v1", "kind": "Secret", "access": "Read"}]});
    assert_has(&error(&policy), "remove spec.grants");
    policy["metadata"]["name"] = "job".into();
    policy["spec"] = json!({"metricEndpoints": [{"name": "near", "url": "http://localhost:1"}]});
    assert_has(&error(&policy), "remove spec.metricEndpoints");
}

#[test]
fn hpa_says_that_it_needs_kubernetes() {
    let home = Home::new();
    let up = home.up(&[]);
    home.apply(app(&[("class", "hpa")]));
    until_revision(&home, |revision| revision["policyTrouble"].to_string().contains("only Kubernetes has those"));
    assert_eq!(up.http.post("app", "/").0, 200);
}

/// A call that spins for five seconds each time would keep fifty revisions waiting for minutes.
#[test]
fn a_slow_policy_keeps_no_revision_from_its_first_pod() {
    let home = Home::new();
    let up = home.up(&[]);
    let mut slow = plugin(json!({"file": *FAULTY}));
    slow["spec"]["limits"] = json!({"time": "5s"});
    let spinners = (0..50).map(|number| {
        let mut spinner = app(&[("misbehave", "loop")]);
        spinner["metadata"]["name"] = format!("slow-{number}").into();
        format!("{spinner}\n---\n")
    });
    let shadowed = app(&[("class", "kpa"), ("shadow", "faulty"), ("shadow.misbehave", "loop")]);
    let file = home.save(format!("{}{slow}\n---\n{shadowed}", String::from_iter(spinners)));
    home.output(&["apply", "--timeout", "90s", "-f", file]);
    assert_eq!([up.http.post("slow-49", "/").0, up.http.post("app", "/").0], [200, 200]);
}

#[tokio::test]
async fn a_slow_configure_delays_neither_another_policy_nor_another_namespace() {
    let home = Home::new();
    let _up = home.up(&[]);
    let mut slow = plugin(json!({"file": *FAULTY}));
    slow["spec"]["limits"] = json!({"time": "500ms"});
    home.apply(format!(
        "{slow}\n---\n{}",
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}})
    ));
    // This compiles kpa, so that the time of the later writes is not the compiler's.
    home.apply(app(&[("class", "kpa")]));
    let client = home.client().await;
    let create = |namespace, name: String, annotations: &[_]| {
        let mut app: ebb_api::serving::Service = serde_json::from_value(app(annotations)).unwrap();
        app.metadata.name = Some(name);
        let api = Api::namespaced(client.clone(), namespace);
        tokio::spawn(async move { api.create(&Default::default(), &app).await.unwrap() }).map(Result::unwrap)
    };
    let spinner = |number| create("default", format!("slow-{number}"), &[("misbehave", "loop-in-configure")]);
    let mut spinners = FuturesUnordered::from_iter((0..32).map(spinner));
    spinners.next().await;

    create("default", "plain".into(), &[("class", "kpa")]).await;
    create("other", "quick".into(), &[("pods", "2")]).await;
    while let Some(Some(_)) = spinners.next().now_or_never() {}
    assert!(spinners.len() > 16, "only {} slow applies were still waiting", spinners.len());
    // A policy that is too busy to check a Service does not refuse it.
    spinners.count().await;
    eventually("the other namespace is scaled", || {
        let status: Value = serde_json::from_str(&home.output(&["status", "-n", "other", "-o", "json"])).unwrap();
        (status["services"][0]["revisions"][0]["pods"] == 2).then_some(())
    });
}

#[test]
fn no_pod_goes_while_a_policy_loads() {
    let home = Home::new();
    let _up = home.up(&[]);
    home.apply(app(&[("class", "kpa"), ("min-scale", "3")]));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let never = plugin(json!({"image": format!("{}/faulty:v1", silent.local_addr().unwrap())}));
    home.output(&["apply", "--no-wait", "-f", home.save(never)]);
    // The shadow shows when kpa, the fallback, wants the pods gone.
    let waiting = home.save(app(&[("window", "6s"), ("shadow", "kpa")]));
    eventually("the Plugin is known", || home.run(&["apply", "-f", waiting]).status.success().then_some(()));
    let revision =
        until_revision(&home, |revision| revision["shadow"]["desiredScale"].as_i64().is_some_and(|pods| pods < 3));
    assert_eq!(revision["desiredPods"], 3);
    assert_has(&revision["policyTrouble"].to_string(), "no pod is removed");
}
