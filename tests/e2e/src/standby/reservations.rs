//! What a pod in standby reserves, as the kubelet reports it.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, Object, Test, condition, ebb, environment, eventually, items, kubectl, text};

fn app(name: &str, mode: &str, resources: Value) -> App {
    App::named(name).annotation("ebb.dev/standby", mode).scaling("window", "6s").container("resources", resources)
}

fn pod_of(test: &Test, service: &str) -> Object {
    test.object("pod", text(&test.until_service_pods(service, 1)[0]["metadata"]["name"]))
}

/// Waits until the app's container and the helper run with these requests.
#[track_caller]
fn until_requests(pod: &Object, app: Value, helper: Value) -> Value {
    pod.until(&format!("runs with the requests {app} and {helper}"), |pod| {
        let containers = items(&pod["status"]["containerStatuses"]);
        let has =
            |name, requests| containers.iter().any(|it| it["name"] == name && it["allocatedResources"] == requests);
        has("user-container", app.clone()) && has("ebb-pod", helper.clone())
    })
}

#[track_caller]
fn until_reason(test: &Test, service: &str, kind: &str, reason: &str) -> Value {
    let revision = test.object("revision", &format!("{service}-00001"));
    revision.until(&format!("has {kind} for {reason}"), |revision| condition(revision, kind)["reason"] == reason)
}

#[e2e(needs = [Scheduler])]
fn requests_fall_in_standby_and_come_back_with_a_wake() {
    let test = Test::start();
    let (requests, limits) = (json!({"cpu": "30m", "memory": "64Mi"}), json!({"cpu": "1", "memory": "128Mi"}));
    let modes = [("paused", "64Mi"), ("stopped", "8Mi")];
    let apps = modes.map(|(mode, _)| app(mode, mode, json!({"requests": requests, "limits": limits})));
    apps.iter().for_each(|app| test.apply(app));

    for ((mode, memory), app) in modes.into_iter().zip(&apps) {
        let (client, pod) = (test.deploy(app), pod_of(&test, mode));
        let asleep = until_requests(&pod, json!({"cpu": "1m", "memory": memory}), json!({"cpu": "1m"}));
        assert!(
            items(&asleep["spec"]["containers"]).iter().any(|it| it["resources"]["limits"] == limits),
            "{asleep:#}"
        );
        let revision = until_reason(&test, mode, "Active", "Standby");
        assert_eq!(condition(&revision, "ReservationReturned"), &Value::Null);
        assert_eq!(condition(&revision, "Ready")["status"], "True");

        let echo = client.open_echo();
        let awake = until_requests(&pod, requests.clone(), json!({"cpu": "25m"}));
        assert_eq!(awake["metadata"]["name"], *echo.pod);
        assert!(items(&awake["status"]["containerStatuses"]).iter().all(|it| it["restartCount"] == 0), "{awake:#}");
        echo.finish();
    }
}

#[e2e(needs = [Quotas])]
fn status_says_what_a_guaranteed_pod_and_a_limit_range_keep() {
    let test = Test::start();
    let defaults = json!({"cpu": "100m", "memory": "64Mi"});
    let range = json!({
        "type": "Container", "min": {"cpu": "10m"}, "maxLimitRequestRatio": {"memory": "4"}, "default": defaults,
    });
    test.apply(
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "it"}, "spec": {"limits": [range]}}),
    );
    let guaranteed = app("guaranteed", "paused", json!({"limits": defaults}));
    test.apply(guaranteed.annotation("queue.sidecar.serving.knative.dev/cpu-resource-limit", "25m"));
    let client = test.deploy(&app("ranged", "stopped", json!({"limits": {"memory": "100Mi"}})));

    let pod = pod_of(&test, "ranged");
    until_reason(&test, "ranged", "ReservationReturned", "LimitRange");
    until_requests(&pod, json!({"cpu": "10m", "memory": "25Mi"}), json!({"cpu": "10m", "memory": "16Mi"}));
    let echo = client.open_echo();
    until_requests(&pod, json!({"cpu": "100m", "memory": "100Mi"}), json!({"cpu": "25m", "memory": "64Mi"}));
    echo.finish();

    until_reason(&test, "guaranteed", "ReservationReturned", "Guaranteed");
    let status = ebb(&format!("status guaranteed --namespace={}", test.name)).run();
    assert!(status.contains("in standby, paused until") && status.contains("QoS class is Guaranteed"), "{status}");
}

/// While the growth is deferred, the scheduler counts the node's memory as full, also for other tests' pods.
#[e2e(needs = [Exclusive, Scheduler])]
fn pod_on_a_full_node_serves_while_another_waits_for_room() {
    let test = Test::start();
    let node = kubectl("get nodes").json()["items"][0].take();
    let kibibytes: u64 = text(&node["status"]["allocatable"]["memory"]).trim_end_matches("Ki").parse().unwrap();
    let resources = json!({"requests": {"memory": format!("{}Mi", kibibytes / 1024 * 6 / 10)}});
    let client = test.deploy(&app("app", "stopped", resources.clone()));
    let pod = pod_of(&test, "app");
    until_requests(&pod, json!({"memory": "8Mi"}), json!({"cpu": "1m"}));

    // The scheduler gives this pod the room that the standby has returned.
    let containers = json!([{"name": "app", "image": environment::pinned_app_image(), "resources": resources}]);
    let spec = json!({"containers": containers, "terminationGracePeriodSeconds": 0});
    test.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "neighbour"}, "spec": spec}));
    test.object("pod", "neighbour").until_ready();

    let echo = client.open_echo();
    until_reason(&test, "app", "ReservationRestored", "ResizeDeferred");
    test.until_service_pods("app", 2);
    assert_eq!(client.get("/")["pod"], *echo.pod);

    test.kubectl("delete pod neighbour").run();
    until_requests(&pod, resources["requests"].clone(), json!({"cpu": "25m"}));
    test.until_service_pods("app", 1);
    echo.finish();
}

#[e2e(needs = [Scheduler])]
fn pod_that_may_not_grow_back_is_replaced_and_finishes_its_request() {
    let test = Test::start();
    let client = test.deploy(&app("app", "paused", json!({"requests": {"cpu": "30m"}})));
    let pod = pod_of(&test, "app");
    until_requests(&pod, json!({"cpu": "1m"}), json!({"cpu": "1m"}));

    // Kubernetes deletes the policy and its binding with the namespace.
    let uid = kubectl(&format!("get namespace {}", test.name)).json()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": test.name, "uid": uid});
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/resize"]});
    let own = json!({"matchLabels": {"kubernetes.io/metadata.name": test.name}});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": own});
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": constraints, "validations": [{"expression": "false"}]}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": test.name, "validationActions": ["Deny"]})),
    ] {
        let metadata = json!({"name": test.name, "ownerReferences": [owner]});
        test.apply(
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}),
        );
    }
    eventually("the policy applies", || {
        let resize = pod.kubectl("patch --subresource=resize --dry-run=server --patch={}").try_run();
        ensure!(resize.as_ref().is_err_and(|error| format!("{error:#}").contains("denied")), "{resize:?}");
        Ok(())
    });

    let mut echo = client.open_echo();
    until_reason(&test, "app", "ReservationRestored", "ResizeRefused");
    pod.until("is being deleted", |pod| !pod["metadata"]["deletionTimestamp"].is_null());
    echo.exchange(b"still there?");
    echo.finish();
    until_requests(&pod_of(&test, "app"), json!({"cpu": "30m"}), json!({"cpu": "25m"}));
}
