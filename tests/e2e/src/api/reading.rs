use std::io::{BufRead, BufReader};

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Deserializer, Value, json};

use super::{assert_has, map};
use crate::harness::{App, Test, eventually, kubectl, text};

#[e2e]
fn selectors_choose() {
    let test = Test::start();
    for (name, labels) in [("a", json!({"t": "1", "u": "x"})), ("b", json!({"t": "2"})), ("c", json!({"t": "3"}))] {
        let mut map = map(name, json!({}));
        map["metadata"]["labels"] = labels;
        test.apply(map);
    }
    let names = |flag: &str| test.kubectl("get configmaps -o jsonpath={.items[*].metadata.name}").argument(flag).run();
    for (selector, chosen) in [
        ("t", "a b c"),
        ("t=2", "b"),
        ("t,t!=2", "a c"),
        ("t in (1, 3),!u", "c"),
        ("t,t notin (1)", "b c"),
        ("u==y", ""),
    ] {
        assert_eq!(names(&format!("--selector={selector}")), chosen, "{selector}");
    }
    assert_eq!(names("--field-selector=metadata.name=b"), "b");
    assert_has(&test.kubectl("get ksvc --field-selector=spec.x=1").refusal(), "not supported");
    assert_has(&test.kubectl("get configmaps").argument("--selector=t in 1").refusal(), "BadRequest");
}

#[e2e]
fn tables_have_their_columns() {
    let test = Test::start();
    test.apply(map("two", json!({"a": "", "b": ""})));
    test.deploy(&App::named("app").pods(1));
    test.kubectl("wait pods --all --for=condition=Ready").run();
    let cells = |words: &str| -> Vec<String> { test.kubectl(words).run().split_whitespace().map(Into::into).collect() };
    assert_eq!(cells("get configmap two")[..5], ["NAME", "DATA", "AGE", "two", "2"]);
    let pods = cells("get pods");
    assert_eq!([&pods[..5], &pods[7..9]].concat(), ["NAME", "READY", "STATUS", "RESTARTS", "AGE", "Running", "0"]);
    assert_eq!(cells("get revisions --no-headers")[..4], ["app-00001", "app", "1", "True"]);
    assert_eq!(cells("get ksvc --no-headers --sort-by=.spec.template.spec.timeoutSeconds")[0], "app");
}

#[e2e]
fn watch_prints_each_change() {
    let test = Test::start();
    test.apply(map("watched", json!({})));
    let mut watch = test.kubectl("get configmap watched --watch --output-watch-events --no-headers").spawn();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next = || lines.next().unwrap().unwrap().split_whitespace().take(3).collect::<Vec<_>>().join(" ");
    assert_eq!(next(), "ADDED watched 0");
    test.apply(map("other", json!({})));
    test.apply(map("watched", json!({"a": ""})));
    assert_eq!(next(), "MODIFIED watched 1");
    test.kubectl("delete configmap watched").run();
    assert_eq!(next(), "DELETED watched 1");
    watch.kill().and_then(|()| watch.wait()).unwrap();
}

#[e2e]
fn watch_resumes_from_a_version_and_follows_its_selector() {
    let test = Test::start();
    test.apply(map("one", json!({})));
    let version = test.object("configmap", "one").get()["metadata"]["resourceVersion"].clone();
    for change in ["label configmap one t=1", "annotate configmap one a=1", "label configmap one t-"] {
        test.kubectl(change).run();
    }
    let path = format!("/api/v1/namespaces/{}/configmaps?watch=1&timeoutSeconds=1&labelSelector=t", test.name);
    let kinds = eventually("the server sends the changes within the watch's second", || {
        let events = kubectl(&format!("get --raw {path}&resourceVersion={}", text(&version))).run();
        let kinds: Vec<_> =
            Deserializer::from_str(&events).into_iter::<Value>().map(|event| event.unwrap()["type"].clone()).collect();
        ensure!(kinds.len() >= 3, "{kinds:?}");
        Ok(kinds)
    });
    assert_eq!(kinds, ["ADDED", "MODIFIED", "DELETED"]);
}

#[e2e]
fn wait_describe_and_logs_show_a_service() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1).env("COLOUR", "green"));
    test.kubectl("wait ksvc/app --for=condition=Ready").run();
    test.kubectl("wait ksvc/app --for=jsonpath={.status.latestReadyRevisionName}=app-00001").run();
    for kind in ["ksvc", "revisions", "pods", "deployments"] {
        assert_has(&test.kubectl(&format!("describe {kind}")).run(), "COLOUR");
    }
    assert_has(&kubectl(&format!("describe namespace {}", test.name)).run(), "Active");
    assert_has(&test.kubectl("describe services,serviceaccounts").run(), "ExternalName");

    // A pod serves before the kubelet knows that it runs, and until then the kubelet refuses to show its log.
    test.object("pod", text(&client.get("/say/first")["pod"])).until_ready();
    let mut logs = test.kubectl("logs --follow --selector=serving.knative.dev/service=app").spawn();
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "first");
    let pod = client.get("/say/second")["pod"].clone();
    assert_eq!(lines.next().unwrap().unwrap(), "second");
    logs.kill().and_then(|()| logs.wait()).unwrap();
    assert_eq!(test.kubectl(&format!("logs {} --tail=1", text(&pod))).run(), "second\n");
}

#[e2e]
fn explain_describes_fields() {
    assert_has(&kubectl("explain ksvc.spec.template.spec.containerConcurrency").run(), "0 for no limit");
    assert_has(&kubectl("explain ksvc.metadata").run(), "generateName");
    assert_has(&kubectl("explain configmap.binaryData").run(), "BinaryData contains");
    assert_has(&kubectl("explain pod.spec.containers.env").run(), "valueFrom");
}

#[e2e]
fn what_is_absent_is_named() {
    let test = Test::start();
    assert_has(&test.kubectl("get ksvc absent").refusal(), "services.serving.knative.dev \"absent\" not found");
    assert_has(&kubectl("--namespace=absent create configmap a").refusal(), "namespaces \"absent\" not found");
    assert_has(&kubectl("--token=wrong get --raw /api/v1/namespaces").refusal(), "You must be logged in");
}
