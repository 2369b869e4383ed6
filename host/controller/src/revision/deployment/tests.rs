mod standby;

use ebb_api::{config::Config, pod::Pod};
use ebb_link::helper::Settings;
use serde_json::{Value, from_value};

use super::{upgrade::helper_image, *};

fn revision(container: Value) -> Revision {
    let metadata = json!({"namespace": "team", "name": "app-00001", "uid": "1"});
    from_value(json!({"metadata": metadata, "spec": {"containers": [container]}})).unwrap()
}

fn template(revision: &Revision) -> Value {
    template_with(revision, false)
}

fn settings(template: &Value) -> Settings {
    let helper = template["spec"]["containers"].as_array().unwrap().iter().find(|it| it["name"] == "ebb-pod").unwrap();
    serde_json::from_str(helper["env"][0]["value"].as_str().unwrap()).unwrap()
}

fn template_with(revision: &Revision, has_tls: bool) -> Value {
    template_for(revision, &RevisionStatus::default(), has_tls)
}

fn template_for(revision: &Revision, status: &RevisionStatus, has_tls: bool) -> Value {
    let helper = Helper {
        has_launcher: true,
        image: "ebb".into(),
        controller: "controller:8090".into(),
        secret: "app-00001-helper".into(),
        has_tls,
        image_pull_secrets: None,
        demanded: None,
        pull_secrets: Vec::new(),
    };
    let deployment = manifest::build(revision, status, &helper, &Config::default().deployment);
    json!(deployment.unwrap().spec.unwrap().template)
}

#[test]
fn routing_and_scaling_restart_no_pod() {
    let mut revision = revision(json!({"name": "app"}));
    let before = template(&revision);
    revision.metadata.labels = from_value(
        json!({"serving.knative.dev/routingState": "active", "serving.knative.dev/configurationGeneration": "3"}),
    )
    .unwrap();
    revision.metadata.annotations =
        from_value(json!({"serving.knative.dev/routes": "app", "autoscaling.knative.dev/min-scale": "2"})).unwrap();
    assert_eq!(template(&revision), before);
}

#[test]
fn repeated_variable_keeps_its_last_value() {
    let environment = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    let environment = &template(&revision(json!({"name": "app", "env": environment})))["spec"]["containers"][0]["env"];
    assert_eq!([&environment[0]["value"], &environment[1]["name"]], ["2", "PORT"]);
}

#[test]
fn helper_announces_only_what_it_alone_probes() {
    let port = json!([{"name": "http1", "containerPort": 9000}]);
    for (field, probe, announces, kubelet_port) in [
        ("readinessProbe", json!({"httpGet": {"path": "/$(HOME)"}}), true, json!(null)),
        ("readinessProbe", json!({"httpGet": {"scheme": "https"}}), false, json!(9000)),
        ("readinessProbe", json!({"httpGet": {"host": "db.example.com"}}), false, json!(9000)),
        ("readinessProbe", json!({"exec": {"command": ["true"]}}), false, json!(null)),
        ("startupProbe", json!({"httpGet": {"port": "http1"}}), true, json!(8022)),
        ("startupProbe", json!({"httpGet": {"port": "http1", "scheme": "HTTPS"}}), false, json!(9000)),
        ("livenessProbe", json!({"httpGet": {"port": 81}}), true, json!(81)),
    ] {
        let containers =
            &template(&revision(json!({"name": "app", "ports": port, field: probe})))["spec"]["containers"];
        let text = containers[1]["env"][0]["value"].as_str().unwrap();
        assert!(!text.replace("$$", "").contains('$'), "{text}");
        let settings: Settings = serde_json::from_str(text).unwrap();
        assert_eq!((settings.announce, settings.probe.port), (announces, 9000), "{probe}");
        assert_eq!(containers[0][field]["httpGet"]["port"], kubelet_port, "{probe}");
    }
}

fn cloud_runs_probe() -> Value {
    json!({"tcpSocket": {"port": 8080}, "periodSeconds": 240, "timeoutSeconds": 240, "failureThreshold": 1})
}

#[test]
fn kubelet_tries_often_and_thresholds_keep_their_time() {
    let exec = |timing: Value| {
        let mut probe = timing;
        probe["exec"] = json!({"command": ["check"]});
        probe
    };
    let slow = exec(json!({"periodSeconds": 60, "successThreshold": 2, "initialDelaySeconds": 5}));
    let through_helper = json!({"path": "/started", "port": 8022});
    for (container, startup, readiness) in [
        (
            json!({"startupProbe": cloud_runs_probe()}),
            json!({"httpGet": through_helper, "periodSeconds": 1, "failureThreshold": 242}),
            json!(null),
        ),
        (
            json!({"startupProbe": exec(json!({}))}),
            exec(json!({"periodSeconds": 1, "failureThreshold": 30})),
            json!(null),
        ),
        (
            json!({"startupProbe": exec(json!({"periodSeconds": i32::MAX}))}),
            exec(json!({"periodSeconds": 1, "failureThreshold": i32::MAX})),
            json!(null),
        ),
        (
            json!({"readinessProbe": slow}),
            exec(
                json!({"periodSeconds": 1, "successThreshold": 1, "failureThreshold": i32::MAX, "initialDelaySeconds": 5}),
            ),
            // On a new node, the kubelet waits up to a whole period before the first try.
            exec(json!({"periodSeconds": 10, "successThreshold": 7, "failureThreshold": 18, "initialDelaySeconds": 5})),
        ),
        (
            json!({"readinessProbe": exec(json!({"periodSeconds": 15, "failureThreshold": 1}))}),
            exec(json!({"periodSeconds": 1, "successThreshold": 1, "failureThreshold": i32::MAX})),
            exec(json!({"periodSeconds": 10, "successThreshold": 1, "failureThreshold": 2})),
        ),
        (
            json!({"readinessProbe": exec(json!({"periodSeconds": 5}))}),
            exec(json!({"periodSeconds": 1, "successThreshold": 1, "failureThreshold": i32::MAX})),
            exec(json!({"periodSeconds": 5})),
        ),
        // A try that hangs lasts the whole timeout, so fewer of them span the three minutes.
        (
            json!({"readinessProbe": exec(json!({"periodSeconds": 60, "timeoutSeconds": 30})), "livenessProbe": exec(json!({}))}),
            json!(null),
            exec(json!({"periodSeconds": 1, "timeoutSeconds": 30, "successThreshold": 1, "failureThreshold": 6})),
        ),
        (
            json!({"readinessProbe": exec(json!({"periodSeconds": 60, "timeoutSeconds": 90}))}),
            exec(
                json!({"periodSeconds": 1, "timeoutSeconds": 90, "successThreshold": 1, "failureThreshold": i32::MAX}),
            ),
            exec(json!({"periodSeconds": 10, "timeoutSeconds": 90, "successThreshold": 1, "failureThreshold": 3})),
        ),
        // A startup probe would hold back the liveness probe.
        (
            json!({"readinessProbe": slow, "livenessProbe": exec(json!({}))}),
            json!(null),
            exec(
                json!({"periodSeconds": 1, "successThreshold": 61, "failureThreshold": 180, "initialDelaySeconds": 5}),
            ),
        ),
    ] {
        let built = &template(&revision(container.clone()))["spec"]["containers"][0];
        assert_eq!((&built["startupProbe"], &built["readinessProbe"]), (&startup, &readiness), "{container}");
    }
}

#[test]
fn sidecars_startup_probe_is_tried_every_second() {
    let mut revision = revision(json!({"name": "app", "ports": [{"containerPort": 9000}]}));
    revision.spec.pod.containers.push(from_value(json!({"name": "side", "startupProbe": cloud_runs_probe()})).unwrap());
    let template = template(&revision);
    let probe = &template["spec"]["containers"][1]["startupProbe"];
    assert_eq!([&probe["tcpSocket"]["port"], &probe["periodSeconds"], &probe["failureThreshold"]], [8080, 1, 240]);
    assert!(!settings(&template).announce);
}

#[test]
fn revision_moves_once_from_a_helper_without_tls_and_then_keeps_its_helper() {
    let mut status = from_value(json!({"annotations": {"ebb.dev/helper-image": "ebb:old"}})).unwrap();
    for current in ["ebb:new", "ebb:newer"] {
        assert_eq!(helper_image(current, &[Arc::default()], &mut status), "ebb:new");
    }
    assert_eq!(json!(status.common.annotations), json!({"ebb.dev/helper": "ebb:new"}));
}

#[test]
fn only_the_operators_setting_puts_the_helper_on_the_path() {
    let has_tls = |template: &Value| from_value::<Pod>(json!({"metadata": template["metadata"]})).unwrap().has_tls();
    let mut revision = revision(json!({"name": "app"}));
    revision.annotations_mut().insert(keys::INTERNAL_TLS.into(), "true".into());
    let (plain, encrypted) = (template(&revision), template_with(&revision, true));
    assert_eq!((has_tls(&plain), settings(&plain).tls_relays), (false, vec![]));
    assert_eq!((has_tls(&encrypted), settings(&encrypted).tls_relays), (true, vec![(8112, 8080)]));

    revision.annotations_mut().insert("internal.serving.kserve.io/logger".into(), "true".into());
    assert_eq!(settings(&template_with(&revision, true)).tls_relays, [(8112, 8080), (8113, 9081)]);
}

#[test]
fn kserves_agent_gets_a_probe_and_the_requests() {
    let port_with = |template: &Value, containers: &[&str]| {
        let statuses = Value::from_iter(containers.iter().map(|name| json!({"name": name})));
        let pod = json!({"metadata": template["metadata"], "status": {"containerStatuses": statuses}});
        from_value::<Pod>(pod).unwrap().serving_port(8080)
    };
    let mut revision = revision(json!({"name": "kserve-container", "readinessProbe": {"httpGet": {"path": "/v2"}}}));
    assert_eq!(port_with(&template(&revision), &["agent"]), 8080);

    revision.annotations_mut().insert("internal.serving.kserve.io/logger".into(), "true".into());
    let logged = template(&revision);
    assert_eq!(logged["spec"]["containers"][0]["readinessProbe"]["tcpSocket"]["port"], 8080);
    assert!(!settings(&logged).announce);
    assert_eq!(
        [port_with(&logged, &["kserve-container", "agent"]), port_with(&logged, &["kserve-container"])],
        [9081, 8080]
    );

    revision.spec.pod.containers.push(from_value(json!({"name": "agent"})).unwrap());
    assert_eq!(port_with(&template(&revision), &["agent"]), 8080, "KServe leaves a pod with its own agent alone");
}

#[test]
fn helper_does_not_inherit_root() {
    let mut revision = revision(json!({"name": "app"}));
    revision.spec.pod.security_context = from_value(json!({"runAsUser": 0})).unwrap();
    assert_eq!(template(&revision)["spec"]["containers"][1]["securityContext"]["runAsUser"], 65532);
}
