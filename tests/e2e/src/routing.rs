//! Affinity, paths, rate limits and health checks.

use std::collections::BTreeSet;

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use http::{StatusCode, header};
use serde_json::{Value, json};

use crate::{
    domains::{claim, mapping},
    harness::{App, HttpClient, Test, eventually, system, text},
    ingress::{CLASS, Entry},
};

/// The pod that answers.
fn pod_for(client: &HttpClient, header: &str, value: &str) -> String {
    text(&client.try_report(client.request("/").header(header, value)).expect("a report")["pod"]).into()
}

fn check_affinity(entry: Entry) {
    let (test, app) = (Test::start(), entry.app("app").pods(2).service_annotation("ebb.dev/affinity", "cookie"));
    test.deploy(&app);
    let split = json!([{"revisionName": "app-00001", "percent": 50}, {"latestRevision": true, "percent": 50}]);
    let client = entry.client(test.deploy(&app.pods(1).traffic(split)));
    eventually("each of the three pods keeps some clients", || {
        let mut pods = BTreeSet::new();
        for _ in 0..30 {
            let first = client.exchange(client.request("/"))?;
            let pod = serde_json::from_str::<Value>(first.body())?["pod"].take();
            let cookie = first.headers()[header::SET_COOKIE].to_str()?.split(';').next().expect("a value");
            ensure!((0..3).all(|_| pod == pod_for(&client, "cookie", cookie)), "a client has left {pod}");
            pods.insert(pod.to_string());
        }
        ensure!(pods.len() == 3, "{pods:?}");
        Ok(())
    });
}

#[e2e]
fn cookie_keeps_a_client_with_its_revision_and_its_pod() {
    check_affinity(Entry::Direct);
}

#[e2e(needs = [Gateways])]
fn affinity_works_behind_a_gateway() {
    check_affinity(Entry::Kourier);
}

/// Also checks that the rules of a Service cover its path.
fn check_paths_limits_and_health(entry: Entry) {
    let test = Test::start();
    let api = App::named("api").label("networking.knative.dev/visibility", "cluster-local");
    let api =
        api.service_annotation("ebb.dev/rate-limit", "3/h per client").service_annotation("ebb.dev/health-path", "/up");
    test.apply(api.scaling("initial-scale", "0").scaling("window", "6s"));
    test.deploy(&entry.app("app"));
    let client = entry.client(HttpClient::at(&format!("{}.example.org", test.name)));
    claim(&test, &client.host, &test.name);
    let mut domain = mapping(&client.host);
    let paths = "- {prefix: /api, service: api, stripPrefix: true}";
    domain["metadata"]["annotations"] = json!({CLASS: entry.class(), "ebb.dev/paths": paths});
    test.apply(&domain);
    test.object("domainmapping", &client.host).until_ready();

    let is_asleep = || {
        client.fetch(client.request("/api/up")).expect("an answer")
            == (StatusCode::OK, "healthy, with no pod awake\n".into())
    };
    assert!((0..5).all(|_| is_asleep()));
    assert_eq!(client.get("/apis")["env"]["K_SERVICE"], "app");
    for _ in 0..3 {
        let report = client.get("/api/orders?page=2");
        let seen = json!([report["env"]["K_SERVICE"], report["uri"], report["headers"]["x-forwarded-prefix"]]);
        assert_eq!(seen, json!(["api", "/orders?page=2", "/api"]));
    }
    assert_eq!(client.get("/api/up")["uri"], "/up");
    eventually("checks and refused requests leave it to scale to zero", || {
        let refused = client.exchange(client.request("/api/orders").header("x-forwarded-for", "192.0.2.7"))?;
        assert_eq!(refused.status(), StatusCode::TOO_MANY_REQUESTS);
        assert!((1000..=1200).contains(&refused.headers()[header::RETRY_AFTER].to_str()?.parse::<u32>()?));
        ensure!(is_asleep());
        Ok(())
    });
    test.until_service_pods("api", 0);

    domain["metadata"]["annotations"]["ebb.dev/paths"] = "- {prefix: /api, service: api.default}".into();
    assert!(test.kubectl("apply").manifest(domain).refusal().contains("a Service in this namespace"));
}

#[e2e]
fn path_leads_to_a_service_whose_checks_and_refusals_wake_nothing() {
    check_paths_limits_and_health(Entry::Direct);
}

#[e2e(needs = [Gateways])]
fn paths_limits_and_health_checks_work_behind_a_gateway() {
    check_paths_limits_and_health(Entry::Kourier);
}

#[e2e]
fn health_checks_let_a_pod_stand_by() {
    let test = Test::start();
    let app = App::named("app").service_annotation("ebb.dev/health-path", "/up").scaling("window", "6s");
    let client = test.deploy(&app.annotation("ebb.dev/standby", "paused"));
    let (before, revision) = (client.get("/"), test.object("revision", "app-00001"));
    eventually("the pod is in standby", || {
        let (status, body) = client.fetch(client.request("/up"))?;
        assert_eq!(status, StatusCode::OK, "{body}");
        ensure!(body.contains("no pod awake") && revision.get()["status"]["standby"].is_object());
        Ok(())
    });
    assert!((0..20).all(|_| client.fetch(client.request("/up")).unwrap().1.contains("no pod awake")));
    assert_eq!(client.get("/")["run"], before["run"]);
}

#[e2e(needs = [Replicas, Node])]
fn proxies_agree_on_affinity_and_share_a_rate_limit() {
    let test = Test::start();
    let app = App::named("app").pods(3).service_annotation("ebb.dev/affinity", "header:x-user");
    let client = test.deploy(&app.service_annotation("ebb.dev/rate-limit", "4/h per header:x-user"));
    let mut proxies = system::pods_of("proxy");
    proxies.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let proxies = Vec::from_iter(proxies.iter().map(|pod| client.at_proxy(pod)));
    assert_eq!(proxies.len(), 3);

    let mut users = (0..).map(|user| format!("user-{user}"));
    // A proxy may hear of a pod, or of another proxy, a moment after the others.
    eventually("ten users in a row keep their pod and their limit", || {
        for user in users.by_ref().take(10) {
            let pods = BTreeSet::from_iter(proxies.iter().cycle().take(4).map(|proxy| pod_for(proxy, "x-user", &user)));
            ensure!(pods.len() == 1, "{user} reached {pods:?}");
            for proxy in &proxies {
                let (status, body) = proxy.fetch(proxy.request("/").header("x-user", &user))?;
                ensure!(status == StatusCode::TOO_MANY_REQUESTS, "{user} got {status}: {body}");
            }
        }
        Ok(())
    });
}
