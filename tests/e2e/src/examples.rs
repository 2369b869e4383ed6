//! The manifests in `examples/` do what their comments say.

use ebb_e2e_macros::e2e;
use http::StatusCode;

use crate::harness::{HttpClient, Test, environment, text};

const PUBLIC_IMAGE: &str = "ghcr.io/knative/helloworld-go:latest";

/// Applies an example with the test app for its image, since the cluster may have no route out.
#[track_caller]
fn deploy(test: &Test, service: &str, example: &str) -> HttpClient {
    assert!(example.contains(PUBLIC_IMAGE), "{example}");
    test.apply(example.replace(PUBLIC_IMAGE, &environment::app_image()));
    HttpClient::at(text(&test.object("ksvc", service).until_ready()["status"]["url"]))
}

#[e2e]
fn hello_answers_and_gains_a_canary() {
    let test = Test::start();
    let client = deploy(&test, "hello", include_str!("../../../examples/hello-container.yaml"));
    assert_eq!(client.get("/")["env"]["TARGET"], "world");

    deploy(&test, "hello", include_str!("../../../examples/traffic-split.yaml"));
    for (tag, target) in [("stable", "world"), ("canary", "canary")] {
        assert_eq!(HttpClient::at(&format!("{tag}-{}", client.host)).get("/")["env"]["TARGET"], target);
    }
}

#[e2e(needs = [Kubelet])]
fn private_answers_only_pods() {
    let test = Test::start();
    let client = deploy(&test, "private", include_str!("../../../examples/private.yaml"));
    let report = test.get_from(test.start_caller(), &format!("http://private.{}", test.name));
    assert_eq!(report["env"]["TARGET"], "neighbour");
    assert_eq!(client.status("/"), StatusCode::NOT_FOUND);
}
