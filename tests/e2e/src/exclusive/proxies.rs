//! A proxy that hangs.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::harness::{
    App, Test, condition, environment, eventually,
    system::{self, Undo},
};

/// Adds a ready pod that looks like a proxy to Kubernetes and, like a hung one, acknowledges nothing.
fn add_silent_proxy() -> Undo {
    let template = &system::namespace().object("deployment", "ebb-proxy").get()["spec"]["template"];
    let pod = system::namespace().object("pod", "silent-proxy");
    let undo = Undo::by(|| {
        system::namespace().kubectl("delete pod silent-proxy --ignore-not-found").run();
    });
    system::namespace().apply(json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "silent-proxy", "labels": template["metadata"]["labels"]},
        "spec": {
            "securityContext": template["spec"]["securityContext"],
            "containers": [{
                "name": "proxy", "image": environment::pinned_app_image(),
                "env": [{"name": "LISTEN", "value": "127.0.0.1"}],
                "ports": template["spec"]["containers"][0]["ports"],
                "securityContext": template["spec"]["containers"][0]["securityContext"],
            }],
        },
    }));
    pod.until_ready();
    undo
}

#[e2e(needs = [Exclusive, Install])]
fn route_is_not_ready_until_every_ready_proxy_serves_it() {
    let test = Test::start();
    let client = test.deploy(&App::named("app"));
    let silent = add_silent_proxy();

    test.apply(App::named("app").env("GENERATION", "2"));
    eventually("the real proxy serves the new revision", || {
        let report = client.try_get("/")?;
        anyhow::ensure!(report["env"]["K_REVISION"] == "app-00002", "{report}");
        Ok(())
    });
    // A third revision's start gives a controller that ignored the silent proxy ample time to say Ready.
    test.apply(App::named("clock"));
    test.object("configuration", "clock").until_ready();
    for object in [test.object("rt", "app").get(), test.object("ksvc", "app").get()] {
        assert_eq!(condition(&object, "Ready")["status"], "Unknown", "{object:#}");
    }

    drop(silent);
    test.object("ksvc", "app").until_ready();
    client.until_status(StatusCode::OK);
}
