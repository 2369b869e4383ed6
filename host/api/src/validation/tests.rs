mod sizes;

use serde_json::{Value, json};

use super::*;
use crate::defaults;

fn service(spec: Value, config: &Config) -> Service {
    let mut service = Service::new("app", serde_json::from_value(spec).unwrap());
    defaults::service(&mut service.spec, None, &service.metadata, config);
    service
}

fn faults_in(config: &Config, check: impl FnOnce(&Validator)) -> String {
    let faults = Faults::default();
    check(&Validator { config, check_policy: &|_, _, _| {}, faults: &faults });
    faults.to_string()
}

/// The paths of the faults in a Service with this spec.
fn paths(spec: Value, config: &Config) -> Vec<String> {
    let faults = faults_in(config, |validator| validator.service(&service(spec, config), None));
    faults.lines().map(|line| line.split_once(": ").unwrap().0.replace("spec.template.spec.", "")).collect()
}

fn with_pod(pod: Value) -> Value {
    json!({"template": {"spec": pod}})
}

fn with_container(mut container: Value) -> Value {
    container.as_object_mut().unwrap().entry("image").or_insert("app".into());
    with_pod(json!({"containers": [container]}))
}

#[test]
fn ordinary_service_is_valid() {
    let spec = with_pod(json!({
        "containers": [{
            "image": "localhost:5000/team/app:v1", "stdin": false,
            "ports": [{"name": "h2c", "containerPort": 9090}],
            "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}],
            "resources": {"requests": {"cpu": 0.5}, "limits": {"cpu": "500m"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": "h2c", "scheme": "http"}},
            "securityContext": {"privileged": false},
            "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
        }, {"image": "sidecar", "env": [{"name": "PORT", "value": "1"}]}],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }));
    assert_eq!(paths(spec, &Config::default()), [""; 0]);
}

#[test]
fn container_faults_have_their_paths() {
    for (container, expected) in [
        (json!({"image": ""}), "image"),
        (json!({"image": "Not An Image"}), "image"),
        (json!({"name": "ebb-pod"}), "name"),
        (json!({"tty": true}), "tty"),
        (json!({"args": ["a", "b\0"]}), "args[1]"),
        (json!({"env": [{"name": "A", "value": "\0"}]}), "env[0].value"),
        (json!({"lifecycle": {}}), "lifecycle"),
        (json!({"env": [{"name": "A"}, {"name": "PORT"}]}), "env[1].name"),
        (json!({"env": [{"name": "A", "valueFrom": {"fieldRef": {}}}]}), "env[0].valueFrom.fieldRef"),
        (json!({"envFrom": [{"prefix": "A"}]}), "envFrom[0]"),
        (json!({"ports": [{"containerPort": 8022}]}), "ports[0].containerPort"),
        (json!({"ports": [{"name": "web"}]}), "ports[0].name"),
        (json!({"ports": [{"hostPort": 80}]}), "ports[0].hostPort"),
        (json!({"resources": {"limits": {"memory": "1GB"}}}), "resources.limits[memory]"),
        (json!({"resources": {"limits": {"cpu": "1"}, "requests": {"cpu": "1001m"}}}), "resources.requests[cpu]"),
        (json!({"securityContext": {"privileged": true}}), "securityContext.privileged"),
        (json!({"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}), "securityContext.capabilities.add"),
        (json!({"livenessProbe": {}}), "livenessProbe"),
        (json!({"readinessProbe": {"tcpSocket": {"port": "web"}}}), "readinessProbe.tcpSocket.port"),
        (json!({"volumeMounts": [{"name": "absent", "mountPath": "/a"}]}), "volumeMounts[0].name"),
    ] {
        assert_eq!(paths(with_container(container), &Config::default()), [format!("containers[0].{expected}")]);
    }
}

#[test]
fn pod_faults_have_their_paths() {
    let app = json!({"image": "app"});
    let mounting = |place| json!([{"image": "app", "volumeMounts": [{"name": "v", "mountPath": place}]}]);
    for (pod, expected) in [
        (json!({}), "containers"),
        (json!({"containers": [app, app]}), "containers"),
        (json!({"containers": [app], "restartPolicy": "Never"}), "restartPolicy"),
        (json!({"containers": [app], "timeoutSeconds": 601}), "timeoutSeconds"),
        (json!({"containers": [app], "containerConcurrency": -1}), "containerConcurrency"),
        (json!({"containers": [app], "volumes": [{"name": "v", "emptyDir": {}}]}), "volumes[0].name"),
        (json!({"containers": mounting("/a"), "volumes": [{"name": "v"}]}), "volumes[0]"),
        (json!({"containers": mounting("/a"), "volumes": [{"name": "v", "hostPath": {}}]}), "volumes[0].hostPath"),
        (
            json!({"containers": mounting("/dev/"), "volumes": [{"name": "v", "emptyDir": {}}]}),
            "containers[0].volumeMounts[0].mountPath",
        ),
    ] {
        assert_eq!(paths(with_pod(pod), &Config::default()), [expected]);
    }
}

#[test]
fn gated_field_names_its_flag_and_passes_with_it() {
    const FLAG: &str = "kubernetes.podspec-nodeselector";
    let spec = with_pod(json!({"containers": [{"image": "app"}], "nodeSelector": {"disk": "fast"}}));
    let closed = Config::default();
    let faults = faults_in(&closed, |validator| validator.service(&service(spec.clone(), &closed), None));
    assert!(faults.contains(FLAG), "{faults}");
    let open = closed.with_map("config-features", &[(FLAG.into(), "Enabled".into())].into()).unwrap();
    assert_eq!(paths(spec, &open), [""; 0]);
}

#[test]
fn traffic_faults_have_their_paths() {
    for (traffic, expected) in [
        (json!([{"percent": 60}]), &["spec.traffic"][..]),
        (json!([{"percent": 101}, {"percent": -1}]), &["spec.traffic[0].percent", "spec.traffic[1].percent"]),
        (json!([{"percent": 100, "tag": "a"}, {"tag": "a"}]), &["spec.traffic[1].tag"]),
        (json!([{"percent": 100, "tag": "v1.2"}]), &["spec.traffic[0].tag"]),
        (json!([{"percent": 100, "configurationName": "a"}]), &["spec.traffic[0].configurationName"]),
        (json!([{"percent": 100, "revisionName": "a", "latestRevision": true}]), &["spec.traffic[0].latestRevision"]),
    ] {
        let mut spec = with_container(json!({}));
        spec["traffic"] = traffic;
        assert_eq!(paths(spec, &Config::default()), expected);
    }
}

#[test]
fn template_metadata_is_checked() {
    let mut spec = with_container(json!({}));
    spec["template"]["metadata"] = json!({
        "name": "other-blue", "labels": {"team": "a b"}, "annotations": {"autoscaling.knative.dev/minScale": "x"},
    });
    let expected = ["name", "labels[team]", "annotations[autoscaling.knative.dev/minScale]"];
    assert_eq!(paths(spec, &Config::default()), expected.map(|path| format!("spec.template.metadata.{path}")));
}

#[test]
fn update_is_judged_by_what_it_changes() {
    let config = Config::default();
    let mut spec = with_container(json!({"tty": true}));
    spec["template"]["metadata"] = json!({"name": "app-blue"});
    let old = service(spec, &config);
    let faults_after = |change: fn(&mut Service)| {
        let mut new = old.clone();
        change(&mut new);
        faults_in(&config, |validator| validator.service(&new, Some(&old)))
    };
    assert_eq!(faults_after(|new| new.metadata.finalizers = Some(vec![])), "");
    let renamed = faults_after(|new| new.spec.template.spec.pod.containers[0].tty = None);
    assert!(renamed.starts_with("spec.template.metadata.name: "), "{renamed}");
    let misplaced =
        faults_after(|new| drop(new.annotations_mut().insert(crate::keys::MIN_SCALE.0[0].into(), "1".into())));
    assert!(misplaced.contains("move it to spec.template.metadata.annotations"), "{misplaced}");
}

#[test]
fn service_account_is_refused_in_the_form_that_conformance_requires() {
    let config = Config::default();
    let spec = with_pod(json!({"containers": [{"image": "app"}], "serviceAccountName": "a@b"}));
    let faults = faults_in(&config, |validator| validator.service(&service(spec, &config), None));
    assert!(faults.contains("a@b: spec.template.spec.serviceAccountName\na lowercase RFC 1123"), "{faults}");
}

#[test]
fn empty_gated_fields_need_no_flag() {
    let pod = json!({"containers": [{"image": "app"}], "affinity": {}, "nodeSelector": {}, "securityContext": {}, "tolerations": []});
    assert_eq!(paths(with_pod(pod), &Config::default()), [""; 0]);
}

#[test]
fn ebbs_own_annotations_warn_where_they_do_nothing() {
    let (config, faults) = (Config::default(), Faults::default());
    let mut spec = with_container(json!({}));
    spec["template"]["metadata"] = json!({"annotations": {"ebb.dev/allowed-host": "a", "ebb.dev/rebuild": "1"}});
    let mut service = service(spec, &config);
    let own = json!({
        "autoscaling.ebb.dev/record-until": "never", "ebb.dev/allowed-hosts": "a", "ebb.dev/applied": "a",
        "ebb.dev/scale-ahaed": "1s", "ebb.dev/scale-ahead": "1s",
    });
    service.metadata.annotations = serde_json::from_value(own).unwrap();
    Validator { config: &config, check_policy: &|_, _, _| {}, faults: &faults }.service(&service, None);
    let warnings = faults.take_warnings();
    assert_eq!(
        Vec::from_iter(warnings.iter().map(|warning| warning.split_once(": has no effect").unwrap().0)),
        [
            "metadata.annotations[autoscaling.ebb.dev/record-until]",
            "metadata.annotations[ebb.dev/allowed-hosts]",
            "metadata.annotations[ebb.dev/scale-ahaed]",
            "spec.template.metadata.annotations[ebb.dev/allowed-host]",
        ]
    );
}
