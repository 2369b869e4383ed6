mod access;
mod isolation;
mod metadata;
mod properties;
mod routing;
mod sizes;
mod standby;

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
fn refusal_of_a_google_account_points_to_ebb_convert() {
    let config = Config::default();
    let spec = with_pod(json!({"containers": [{"image": "app"}], "serviceAccountName": "a@b.iam.gserviceaccount.com"}));
    let faults = faults_in(&config, |validator| validator.service(&service(spec, &config), None));
    assert!(faults.contains("`ebb convert -f FILE`"), "{faults}");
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
fn every_fault_of_a_service_is_reported_at_once() {
    let container = json!({"image": "", "env": [{"name": "K_SERVICE", "value": "mine"}]});
    let mut spec = with_pod(json!({"containers": [container], "timeoutSeconds": 100_000, "containerConcurrency": -1}));
    spec["template"]["metadata"] = json!({"annotations": {"autoscaling.knative.dev/min-scale": "many"}});
    spec["traffic"] = json!([{"latestRevision": true, "percent": 60}]);
    let expected = [
        "spec.template.metadata.annotations[autoscaling.knative.dev/min-scale]",
        "timeoutSeconds",
        "containerConcurrency",
        "containers[0].image",
        "containers[0].env[0].name",
        "spec.traffic",
    ];
    assert_eq!(paths(spec, &Config::default()), expected);
}

#[test]
fn traffic_may_have_100_targets() {
    for (count, expected) in
        [(100, ""), (101, "spec.traffic: may have 100 targets, not 101; move some to another Route")]
    {
        let (config, mut spec) = (Config::default(), with_container(json!({})));
        spec["traffic"] = (0..count).map(|number| json!({"percent": 1, "tag": format!("t{number:062}")})).collect();
        assert_eq!(faults_in(&config, |validator| validator.service(&service(spec, &config), None)), expected);
    }
}

#[test]
fn domain_mapping_may_refer_to_a_service_in_either_version() {
    for (version, is_valid) in [("v1", true), ("v1alpha1", true), ("v2", false)] {
        let target = json!({"apiVersion": format!("serving.knative.dev/{version}"), "kind": "Service", "name": "app"});
        let mapping = DomainMapping::new("example.org", serde_json::from_value(json!({"ref": target})).unwrap());
        let faults =
            faults_in(&Config::default(), |validator| validator.domain_mapping(&mapping, None, "cluster.local"));
        assert_eq!(faults.is_empty(), is_valid, "{version}: {faults}");
    }
}
