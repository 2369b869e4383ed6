//! Recovery from ordinary mistakes: a deleted config map, and revisions that hold pods for no Route.

use ebb_api::{SYSTEM_NAMESPACE, config::SAVED_SECRET, serving::Revision, status::HasConditions};
use k8s_openapi::api::core::v1::{ConfigMap, Event, Secret};
use kube::{Api, runtime::wait::await_condition};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::harness::{Home, HttpClient, TIMEOUT, assert_has, eventually, guest};

async fn until<K>(api: &Api<K>, name: &str, what: &str, check: impl Fn(&K) -> bool)
where
    K: kube::Resource + Clone + std::fmt::Debug + serde::de::DeserializeOwned + Send + 'static,
{
    let seen = await_condition(api.clone(), name, |object: Option<&K>| object.is_some_and(&check));
    let seen = timeout(TIMEOUT, seen).await;
    seen.unwrap_or_else(|_| panic!("gave up waiting until {name} {what}")).expect("a watch");
}

fn status_at(http: HttpClient, domain: &str) -> u16 {
    http.send(&format!("GET / HTTP/1.0\r\nhost: app.default.{domain}\r\n\r\n")).expect("an answer").0
}

#[tokio::test]
async fn a_deleted_config_map_stays_in_force_until_one_is_made_in_its_place() {
    let home = Home::new();
    let up = home.up(&[]);
    let metadata = json!({"name": "config-domain", "namespace": SYSTEM_NAMESPACE});
    let map = |data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    home.apply(map(json!({"example.org": ""})));
    let client = home.client().await;
    let is_saved = |secret: &Secret| secret.data.as_ref().is_some_and(|data| data.contains_key("config-domain"));
    until(&Api::namespaced(client.clone(), SYSTEM_NAMESPACE), SAVED_SECRET, "has the values", is_saved).await;

    let maps = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    maps.delete("config-domain", &Default::default()).await.unwrap();
    let is_warning = |event: &Event| event.reason.as_deref() == Some("ConfigMapDeleted");
    until(&Api::namespaced(client, SYSTEM_NAMESPACE), "ebb-settings.config-domain", "warns", is_warning).await;
    assert_has(&home.apply(guest("app")), "app.default.example.org");
    let report = String::from_utf8(home.run(&["doctor"]).stdout).unwrap();
    assert_has(&report, "config-domain is missing");
    assert_has(&report, r#""data":{"example.org":""}"#);

    drop(up);
    let up = home.up(&[]);
    assert_has(&home.apply(guest("later")), "later.default.example.org");
    assert_eq!(status_at(up.http, "example.org"), 200);

    let maps = Api::<ConfigMap>::namespaced(home.client().await, SYSTEM_NAMESPACE);
    maps.delete("config-domain", &Default::default()).await.unwrap();
    home.apply(map(json!({})));
    eventually("the default domain is back", || (status_at(up.http, "localhost") == 200).then_some(()));
    home.output(&["doctor"]);
}

fn scaled(name: &str, key: &str, value: &str) -> Value {
    let mut app = guest(name);
    app["spec"]["template"]["metadata"] = json!({"annotations": {format!("autoscaling.knative.dev/{key}"): value}});
    app
}

#[tokio::test]
async fn unrouted_revisions_give_back_their_pods_once_their_requests_end() {
    let home = Home::new();
    let up = home.up(&[]);
    let revisions = Api::<Revision>::default_namespaced(home.client().await);
    let wants = |count| move |revision: &Revision| revision.status().and_then(|it| it.desired_replicas) == Some(count);

    // Its probe passes once the map has the file.
    let gate = |data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "gate"}, "data": data});
    let mut stuck = scaled("stuck", "initial-scale", "2");
    let pod = &mut stuck["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "gate", "configMap": {"name": "gate"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "gate", "mountPath": "/gate"}]);
    pod["containers"][0]["readinessProbe"] = json!({"httpGet": {"path": "/read/gate/open"}, "periodSeconds": 240});
    home.apply(gate(json!({})));
    home.output(&["apply", "--no-wait", "-f", home.save(&stuck)]);
    until(&revisions, "stuck-00001", "wants its pods", wants(2)).await;
    home.apply(guest("stuck"));

    // Its policy would keep a pod for an hour.
    home.apply(scaled("idle", "window", "1h"));
    let http = up.http;
    let client = std::thread::spawn(move || http.post("idle", "/sleep/3000"));
    eventually("the request has begun", || home.output(&["logs", "idle"]).contains("began").then_some(()));
    home.apply(guest("idle"));
    assert_eq!(client.join().unwrap(), (200, "done".into()));
    for name in ["stuck-00001", "idle-00001"] {
        until(&revisions, name, "wants no pod", wants(0)).await;
    }

    home.apply(gate(json!({"open": ""})));
    let mut pinned = guest("stuck");
    pinned["spec"]["traffic"] = json!([{"revisionName": "stuck-00001", "percent": 100}]);
    home.apply(pinned);
    assert_eq!(http.post("stuck", "/env/K_REVISION"), (200, "stuck-00001".into()));
}

#[tokio::test]
async fn newest_revision_with_no_route_holds_no_pods_past_its_deadline() {
    let home = Home::new();
    let _up = home.up(&[]);
    let mut app = scaled("app", "min-scale", "3");
    app["kind"] = "Configuration".into();
    let template = &mut app["spec"]["template"];
    template["metadata"]["annotations"]["serving.knative.dev/progress-deadline"] = "3s".into();
    template["spec"]["containers"][0]["readinessProbe"] =
        json!({"httpGet": {"path": "/read/absent"}, "periodSeconds": 1});
    home.output(&["apply", "--no-wait", "-f", home.save(&app)]);
    let revisions = Api::<Revision>::default_namespaced(home.client().await);
    for (what, count) in [("rests", 0), ("is tried again", 3)] {
        let check = |it: &Revision| it.has_failed() && it.status().and_then(|it| it.desired_replicas) == Some(count);
        until(&revisions, "app-00001", what, check).await;
    }
}
