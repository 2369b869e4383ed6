//! The runtime contract: what an app can rely on.

use std::collections::HashSet;

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::harness::{App, HttpClient, Test, eventually, items, text};

#[e2e]
fn service_becomes_ready_and_answers_at_its_url() {
    let test = Test::start();
    let client = test.deploy(&App::named("hello").env("TARGET", "world"));
    assert_eq!(client.url(), format!("http://hello.{}.example.com", test.name));

    let report = client.get("/some/path?a=b%20c");
    assert_eq!(report["uri"], "/some/path?a=b%20c");
    assert!(text(&report["pod"]).starts_with("hello-00001-deployment-"), "{report:#}");
    for (name, value) in [
        ("TARGET", "world"),
        ("PORT", "8080"),
        ("K_SERVICE", "hello"),
        ("K_CONFIGURATION", "hello"),
        ("K_REVISION", "hello-00001"),
    ] {
        assert_eq!(report["env"][name], value, "{name} in {report:#}");
    }
}

#[e2e]
fn app_gets_headers_that_a_client_cannot_forge() {
    let test = Test::start();
    let client = test.deploy(&App::named("app"));
    let request = client
        .request("/")
        .header("x-custom", "kept")
        .header("x-forwarded-for", "forged")
        .header("x-forwarded-proto", "forged")
        .header("forwarded", "for=forged")
        .header("knative-serving-revision", "forged")
        .header("knative-serving-namespace", "forged");
    let headers = &client.try_report(request).unwrap()["headers"];
    assert!(!headers.to_string().contains("forged"), "{headers:#}");
    assert_eq!(headers["host"], client.host);
    assert_eq!(headers["x-custom"], "kept");
    assert_eq!(headers["x-forwarded-proto"], "http");
    assert!(text(&headers["x-forwarded-for"]).parse::<std::net::IpAddr>().is_ok(), "{headers:#}");
    assert!(text(&headers["forwarded"]).contains("for="), "{headers:#}");
    for stripped in ["knative-serving-revision", "knative-serving-namespace"] {
        assert!(headers[stripped].is_null(), "{headers:#}");
    }
    let lengths: Vec<_> = text(&headers["traceparent"]).split('-').map(str::len).collect();
    assert_eq!(lengths, [2, 32, 16, 2], "{headers:#}");

    let trace = "0af7651916cd43dd8448eb211c80319c";
    let request = client.request("/").header("traceparent", format!("00-{trace}-b7ad6b7169203331-01"));
    let headers = &client.try_report(request).unwrap()["headers"];
    assert!(text(&headers["traceparent"]).contains(trace), "{headers:#}");
}

#[e2e]
fn port_and_resources_reach_the_pod() {
    let test = Test::start();
    let resources = json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "128Mi"}});
    let app = App::named("app").container("ports", json!([{"containerPort": 9000}]));
    let client = test.deploy(&app.container("resources", resources.clone()));
    assert_eq!(client.get("/")["env"]["PORT"], "9000");

    let pod = &test.until_service_pods("app", 1)[0];
    let container = items(&pod["spec"]["containers"]).iter().find(|container| container["name"] == "user-container");
    assert_eq!(container.expect("user-container")["resources"], resources);
}

#[e2e]
fn app_runs_under_restricted_pod_security() {
    let test = Test::start();
    test.restrict();
    let client = test.deploy(&App::named("app").restricted());
    assert_eq!(client.revision(), "app-00001");
}

#[e2e(needs = [Kubelet])]
fn app_may_listen_on_loopback_only() {
    let test = Test::start();
    let report = test.deploy(&App::named("app").env("LISTEN", "127.0.0.1")).get("/");
    assert!(text(&report["connection"]).starts_with("127.0.0.1:"), "{report:#}");
}

#[e2e]
fn connections_to_the_app_are_reused() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1));
    let connections: HashSet<_> = (0..40).map(|_| client.get("/")["connection"].to_string()).collect();
    assert!(connections.len() <= 20, "40 requests in turn came on {connections:?}");
}

#[e2e]
fn slow_request_gets_504() {
    let test = Test::start();
    // Only the slow request may meet the timeout, so the quick one after it has as many tries as it needs.
    for (name, field) in [("whole", "timeoutSeconds"), ("start", "responseStartTimeoutSeconds")] {
        let client = test.deploy(&App::named(name).spec(field, 1));
        assert_eq!(client.status("/?sleep=60000"), StatusCode::GATEWAY_TIMEOUT, "{field}");
        client.until_status(StatusCode::OK);
    }
}

#[e2e]
fn start_timeout_spares_a_response_that_has_begun() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1).spec("responseStartTimeoutSeconds", 2));
    let mut begun = eventually("a response begins in time", || client.try_open_echo());
    assert_eq!(client.status("/?sleep=60000"), StatusCode::GATEWAY_TIMEOUT);
    begun.exchange(b"later than the timeout");
    begun.finish();
}

#[e2e]
fn oversized_head_is_refused_with_the_limits() {
    let _test = Test::start();
    let client = HttpClient::at("any.example.com");
    let many = (0..2000).fold(client.request("/"), |request, number| request.header(format!("x-{number}"), "a"));
    for request in [many, client.request("/").header("cookie", "a".repeat(1100 << 10))] {
        let (status, body) = client.fetch(request).unwrap();
        assert!(status.as_u16() == 431 && body.contains("2000 headers, and 1024 KiB"), "{status}: {body}");
    }
}

#[e2e]
fn silent_response_is_ended() {
    let test = Test::start();
    // The whole request may take 300 s, longer than this waits, so only the idle timeout can end it.
    let client = test.deploy(&App::named("app").spec("idleTimeoutSeconds", 3));
    eventually("a response begins in time", || client.try_open_echo()).until_cut_off();
}

#[e2e]
fn post_that_reached_the_app_is_not_sent_again() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1));
    // Leaves a pooled connection, whose closing could make a proxy retry.
    assert_eq!(client.get("/")["hangUps"], 0);
    assert_eq!(client.fetch(client.request("/hang-up").method("POST")).unwrap().0, StatusCode::BAD_GATEWAY);
    assert_eq!(client.get("/")["hangUps"], 1);
}

#[e2e]
fn deleted_pod_finishes_its_requests() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1));
    let mut echo = client.open_echo();
    let pod = test.object("pod", &echo.pod);
    pod.kubectl("delete --wait=false").run();

    // By the time a new pod serves, an app that had been sent SIGTERM would be gone.
    eventually("another pod answers", || {
        ensure!(client.get("/")["pod"] != echo.pod, "the deleted pod answered");
        Ok(())
    });
    echo.exchange(b"still there?");
    echo.finish();
    // The grace period is 300 s, longer than this waits: the hold must end with the request.
    pod.until_gone();
}

#[e2e]
fn deleted_service_finishes_its_requests() {
    let test = Test::start();
    let mut echo = test.deploy(&App::named("app").pods(1)).open_echo();
    let pod = test.object("pod", &echo.pod);
    test.object("ksvc", "app").kubectl("delete").run();
    pod.until("is being deleted", |pod| pod["metadata"]["deletionTimestamp"].is_string());

    // By the time a new pod serves, an app that had been sent SIGTERM would be gone.
    test.deploy(&App::named("app").pods(1)).get("/");
    echo.exchange(b"still there?");
    echo.finish();
    pod.until_gone();
}

#[e2e(needs = [Quotas])]
fn helper_fits_a_limit_range_and_can_be_sized() {
    let test = Test::start();
    let range = json!({"type": "Container", "max": {"cpu": "500m"}, "min": {"memory": "16Mi"}});
    test.apply(
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": [range]}}),
    );
    test.deploy(
        &App::named("app").pods(1).annotation("queue.sidecar.serving.knative.dev/memory-resource-limit", "40Mi"),
    );
    let helper = &test.until_service_pods("app", 1)[0]["spec"]["containers"][1];
    assert_eq!(helper["resources"]["limits"], json!({"cpu": "500m", "memory": "40Mi"}));
}
