//! Services whose image is a component.

mod runner;

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::harness::{App, HttpClient, Redis, Test, condition, environment, eventually, text};

pub fn guest(registry: &str) -> App {
    guest_named("app", registry)
}

pub fn guest_named(name: &str, registry: &str) -> App {
    let image = format!("{}/ebb-test-guest:latest", environment::variable(registry));
    App::named(name).spec("runtimeClassName", "wasm").container("image", image)
}

pub fn ask(client: &HttpClient, path: &str) -> (u16, String) {
    let (status, body) = client.fetch(client.request(path)).expect("an answer");
    (status.as_u16(), body)
}

#[e2e]
fn the_example_answers() {
    let test = Test::start();
    test.apply(include_str!("../../../examples/hello.yaml"));
    let client = HttpClient::at(text(&test.object("ksvc", "hello").until_ready()["status"]["url"]));
    assert_eq!(ask(&client, "/"), (200, "Hello world!\n".into()));
}

#[e2e]
fn an_artifact_gets_what_it_is_granted_and_no_more() {
    let test = Test::start();
    test.kubectl("create configmap files --from-literal=note=kept").run();
    test.deploy(&App::named("other").label("networking.knative.dev/visibility", "cluster-local"));
    let app = guest("CLUSTER_REGISTRY")
        .env("COLOUR", "green")
        .annotation("ebb.dev/allowed-hosts", &format!("other.{}", test.name))
        .container("resources", json!({"limits": {"memory": "32Mi"}}))
        .spec("volumes", json!([{"name": "files", "configMap": {"name": "files"}}]))
        .container("volumeMounts", json!([{"name": "files", "mountPath": "/files"}]));
    let client = test.deploy(&app);
    assert_eq!(ask(&client, "/env/COLOUR"), (200, "green".into()));
    assert_eq!(ask(&client, "/read/files/note"), (200, "kept".into()));
    assert_eq!([ask(&client, "/write/files/note").0, ask(&client, "/read/etc/hosts").0], [409, 409]);
    assert_eq!([ask(&client, "/allocate/16").0, ask(&client, "/allocate/40").0], [200, 500]);

    let report = eventually("the name resolves", || client.try_get(&format!("/fetch/other.{}/", test.name)));
    assert_eq!(report["env"]["K_SERVICE"], "other");
    assert_eq!(client.status(&format!("/fetch/other.{}.svc/", test.name)), StatusCode::CONFLICT);
}

#[e2e]
fn a_component_uses_redis_and_its_sibling_cannot() {
    let (test, redis) = (Test::start(), Redis::start());
    let allowing = |name, hosts: &str| guest_named(name, "CLUSTER_REGISTRY").annotation("ebb.dev/allowed-hosts", hosts);
    let app = test.deploy(&allowing("app", &format!("tcp://{}", redis.address)));
    let sibling = test.deploy(&allowing("sibling", &format!("*:{}", redis.address.port())));
    let path = format!("/send-lines/{}/AUTH+{}/INCR+visits/QUIT", redis.address, redis.password);
    for count in 1..=2 {
        assert_eq!(ask(&app, &path), (200, format!("+OK\r\n:{count}\r\n+OK\r\n")));
        assert_eq!(ask(&sibling, &path).0, 409);
    }
}

#[e2e]
fn a_container_image_is_no_component() {
    let test = Test::start();
    test.apply(App::named("app").spec("runtimeClassName", "wasm"));
    let service = test.object("ksvc", "app").until_condition("Ready", "False");
    assert!(text(&condition(&service, "Ready")["message"]).contains("it is not a Wasm artifact"), "{service:#}");
}
