//! Cluster-local Services answer inside the cluster, and only there.

use ebb_e2e_macros::e2e;
use http::StatusCode;

use crate::harness::{App, HttpClient, Test, environment};

/// The URL of the Service `app` inside the cluster.
fn local_url(test: &Test) -> String {
    format!("http://app.{}.svc.{}", test.name, environment::variable("CLUSTER_DOMAIN"))
}

#[e2e(needs = [Kubelet])]
fn label_makes_a_service_private() {
    let test = Test::start();
    test.deploy(&App::named("app").label("networking.knative.dev/visibility", "cluster-local"));
    assert_eq!(test.object("ksvc", "app").get()["status"]["url"], local_url(&test));
    let caller = test.start_caller();
    let short = format!("http://app.{}", test.name);
    for url in [local_url(&test), format!("{short}.svc"), short.clone()] {
        assert_eq!(test.get_from(caller, &url)["env"]["K_SERVICE"], "app");
        assert_eq!(HttpClient::at(&url).status("/"), StatusCode::NOT_FOUND, "{url} on the public listener");
    }
    assert_eq!(HttpClient::at(&format!("{short}.example.com")).status("/"), StatusCode::NOT_FOUND);
}

#[e2e(needs = [Kubelet])]
fn public_service_answers_inside_too_and_can_be_withdrawn() {
    let test = Test::start();
    let client = test.deploy(&App::named("app"));
    let service = test.object("ksvc", "app");
    assert_eq!(service.get()["status"]["address"]["url"], local_url(&test));
    let caller = test.start_caller();
    assert_eq!(test.get_from(caller, &local_url(&test))["env"]["K_SERVICE"], "app");

    service.kubectl("label").argument("networking.knative.dev/visibility=cluster-local").run();
    service.until_status("url", local_url(&test));
    client.until_status(StatusCode::NOT_FOUND);
    assert_eq!(test.get_from(caller, &local_url(&test))["env"]["K_SERVICE"], "app");
}

#[e2e]
fn admin_routes_are_not_public() {
    let _test = Test::start();
    let gateway = environment::gateway();
    for host in [gateway.as_str(), "localhost:9090", "ebb-metrics.knative-serving.svc:9090"] {
        for path in ["/metrics", "/ready", "/alive"] {
            assert_eq!(HttpClient::at(host).status(path), StatusCode::NOT_FOUND, "{host}{path}");
        }
    }
}
