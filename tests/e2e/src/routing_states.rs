//! The label that says whether Routes use a Revision.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, Test, environment};

#[e2e]
fn newest_revision_is_active_while_a_route_follows_it_even_before_it_is_ready() {
    let test = Test::start();
    let until = |name, state: &str, routes: Value| {
        test.object("revision", name).until(&format!("is {state}"), |it| {
            it["metadata"]["labels"]["serving.knative.dev/routingState"] == state
                && it["metadata"]["annotations"]["serving.knative.dev/routes"] == routes
        })
    };
    let app = App::named("app").scaling("initial-scale", "0");
    test.deploy(&app);
    until("app-00001", "active", json!("app"));

    let unready = app.container("image", environment::app_image().replace(":latest", ":absent"));
    test.kubectl("apply").manifest(&unready).run();
    until("app-00002", "active", json!("app"));
    until("app-00001", "active", json!("app"));

    let pinned = unready.env("ANOTHER", "1").traffic(json!([{"revisionName": "app-00001", "percent": 100}]));
    test.kubectl("apply").manifest(&pinned).run();
    until("app-00002", "reserve", Value::Null);
}

#[e2e(needs = [Quotas])]
fn quota_holds_back_the_route_and_the_services_own_traffic_decides() {
    let test = Test::start();
    test.kubectl("create quota routes --hard=count/routes.serving.knative.dev=0").run();
    test.object("quota", "routes").until("is enforced", |quota| quota["status"]["hard"].is_object());
    let (service, revision) = (test.object("ksvc", "app"), test.object("revision", "app-00001"));
    let state = |revision: &Value| revision["metadata"]["labels"]["serving.knative.dev/routingState"].clone();

    test.apply(App::named("app").scaling("initial-scale", "0"));
    assert_eq!(state(&revision.until_ready()), "active");
    service.patch(json!({"spec": {"traffic": [{"revisionName": "another", "percent": 100}]}})).run();
    revision.until("is in reserve", |revision| state(revision) == "reserve");
    assert_eq!(test.kubectl("get rt --output=name").run(), "");
}
