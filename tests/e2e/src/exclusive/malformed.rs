//! A stored object that ebb cannot read stops nothing else.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::harness::{App, Test, environment, eventually, system};

#[e2e(needs = [Exclusive, Install])]
fn malformed_objects_stop_nothing_else() {
    let test = Test::start();
    let client = test.deploy(&App::named("before"));

    // The schemas leave the inside of `affinity` open, so only the webhook would refuse this.
    let affinity = json!({"nodeAffinity": "not an object"});
    let service = App::named("malformed").spec("affinity", affinity.clone());
    let spec = json!({"containers": [{"image": environment::app_image()}], "affinity": affinity});
    let object = |kind: &str, spec| json!({"apiVersion": "serving.knative.dev/v1", "kind": kind, "metadata": {"name": "malformed"}, "spec": spec});
    let configuration = object("Configuration", json!({"template": {"spec": spec}}));
    let revision = object("Revision", spec);
    let refusal = test.kubectl("create").manifest(&service).refusal();
    assert!(refusal.contains("expected NodeAffinity"), "{refusal}");
    {
        let _unchecked = system::suspend_admission(&test.name);
        for manifest in [service.to_string(), configuration.to_string(), revision.to_string()] {
            eventually("the malformed object is stored", || test.kubectl("create").manifest(&manifest).try_run());
        }
    }
    eventually("admission is back", || {
        let trial = test.kubectl("create --dry-run=server").manifest(App::named("trial")).json();
        anyhow::ensure!(trial["spec"]["traffic"].is_array(), "no defaults in {trial}");
        Ok(())
    });
    assert_eq!(test.deploy(&App::named("watched")).revision(), "watched-00001");

    // A new process meets the objects in a list, where the old one met them in a watch.
    system::restart("controller");
    system::restart("proxy");
    client.until_status(StatusCode::OK);
    assert_eq!(test.deploy(&App::named("listed")).revision(), "listed-00001");
}
