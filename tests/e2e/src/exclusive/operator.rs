//! KnativeServing: the settings that Knative's manual shows, on a running ebb.

mod eventing;
mod ingress;

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, Object, Test, condition, environment, eventually, items, kubectl, program, system, text};

fn resource(kind: &str, namespace: &str, spec: Value) -> Value {
    let metadata = json!({"name": namespace, "namespace": namespace});
    json!({"apiVersion": "operator.knative.dev/v1beta1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn serving(spec: Value) -> Value {
    resource("KnativeServing", "knative-serving", spec)
}

fn own(kind: &str, name: &str) -> Object {
    system::namespace().object(kind, name)
}

fn configure(spec: Value) -> Object {
    kubectl("apply").manifest(serving(spec)).run();
    own("knativeserving", "knative-serving")
}

/// Returns the message.
#[track_caller]
fn until_failure(resource: &Object, reason: &str) -> String {
    let has_failed = |it: &Value| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"] && condition(it, "Ready")["reason"] == reason
    };
    text(&condition(&resource.until(&format!("fails with {reason}"), has_failed), "Ready")["message"]).into()
}

fn pod_spec(deployment: &str) -> Value {
    own("deployment", deployment).get()["spec"]["template"]["spec"].take()
}

fn variable(pod: &Value, name: &str) -> Value {
    let found = items(&pod["containers"][0]["env"]).iter().find(|variable| variable["name"] == name);
    found.map_or(Value::Null, |variable| variable["value"].clone())
}

/// Leaves the install as the other tests expect it, with Kourier and no KnativeServing.
fn restore_afterwards() -> system::Undo {
    let authorities = variable(&pod_spec("ebb-controller"), "SSL_CERT_DIR");
    system::Undo::by(move || {
        let config = json!({"network": {"ingress-class": crate::ingress::class("ebb")}});
        let resource = configure(json!({"ingress": {"kourier": {"enabled": true}}, "config": config}));
        resource.until_condition("InstallSucceeded", "True");
        resource.kubectl("delete").run();
        if let Some(folder) = authorities.as_str() {
            system::namespace().kubectl(&format!("set env deployment/ebb-controller SSL_CERT_DIR={folder}")).run();
        }
        let inventory = own("configmap", "ebb-knativeserving");
        inventory.until("has no version", |it| text(&it["data"]["inventory"]).contains(r#""version":"""#));
        inventory.kubectl("delete").run();
        own("configmap", "config-network").patch(json!({"data": {"ingress-class": null}})).run();
        system::reinstall();
        system::namespace().kubectl("scale deployment ebb-proxy --replicas=1").run();
        ["controller", "proxy"].into_iter().for_each(system::until_settled);
        system::until_admitting();
    })
}

/// Serves these files, and returns the URL of their folder. `huge.yaml` is there too.
fn serve_files(test: &Test, files: &[(String, String)]) -> String {
    let data = Value::from_iter(files.iter().zip(0..).map(|((_, text), key)| (format!("{key}"), text.as_str())));
    let paths = files.iter().zip(0..).map(|((path, _), key)| json!({"key": format!("{key}"), "path": path}));
    test.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "files"}, "data": data}));
    let script =
        "cp -RL /files/* /srv; truncate -s 17M /srv/huge.yaml; httpd -f -p $PORT -h /srv & trap exit TERM; wait";
    let volumes = json!([
        {"name": "files", "configMap": {"name": "files", "items": Vec::from_iter(paths)}},
        {"name": "srv", "emptyDir": {}},
    ]);
    let server = App::named("files")
        .pods(1)
        .container("image", environment::variable("EBB_TEST_BUILDER"))
        .container("command", json!(["busybox", "sh", "-c", script]))
        .container(
            "volumeMounts",
            json!([{"name": "files", "mountPath": "/files"}, {"name": "srv", "mountPath": "/srv"}]),
        )
        .spec("volumes", volumes);
    test.deploy(&server);
    format!("http://files.{}.svc.{}", test.name, environment::variable("CLUSTER_DOMAIN"))
}

#[e2e(needs = [Exclusive, Install])]
fn config_is_kept_and_a_fault_changes_nothing() {
    let (test, _undo) = (Test::start(), restore_afterwards());
    let site = test.deploy(&App::named("app"));
    let mut older = serving(Value::Null);
    older["apiVersion"] = "operator.knative.dev/v1alpha1".into();
    kubectl("apply").manifest(older).run();
    own("knativeserving", "knative-serving").until_ready();
    let table = system::namespace().kubectl("get knativeserving").run();
    let cells = Vec::from_iter(table.split_whitespace());
    let version = concat!("ebb-", env!("CARGO_PKG_VERSION"));
    assert_eq!(cells, ["NAME", "VERSION", "READY", "REASON", "knative-serving", version, "True"]);

    let (map, key) = (own("configmap", "config-gc"), "min-non-active-revisions");
    configure(json!({"version": "1.20", "config": {"gc": {key: "7"}}})).until_ready();
    map.patch(json!({"data": {key: "8"}})).run();
    map.until("is repaired", |it| it["data"][key] == "7");

    // The first is checked by a plugin, and the second by Kubernetes.
    let refused = json!({"config": {"gc": {key: "9"}, "kourier": {"trusted-hops-count": "many"}}});
    assert!(until_failure(&configure(refused), "Refused").contains("trusted-hops-count"));
    let typo =
        json!({"config": {"gc": {key: "9"}}, "workloads": [{"name": "activator", "affinity": {"nodeAfinity": {}}}]});
    assert!(until_failure(&configure(typo), "Refused").contains("nodeAfinity"));
    assert!(
        until_failure(&configure(json!({"clusterProfileRef": {"name": "far"}})), "InvalidSpec").contains("own cluster")
    );
    assert_eq!(map.get()["data"][key], "7");

    test.apply(resource("KnativeServing", &test.name, json!({"config": {"gc": {key: "9"}}})));
    until_failure(&test.object("knativeserving", &test.name), "Ignored");
    let resource = configure(json!({}));
    resource.until_ready();
    assert_eq!(map.get()["data"][key], Value::Null);
    resource.kubectl("delete").run();
    own("configmap", "ebb-knativeserving")
        .until("has no version", |it| text(&it["data"]["inventory"]).contains(r#""version":"""#));
    assert_eq!(site.revision(), "app-00001");
}

#[e2e(needs = [Exclusive, Install])]
fn overrides_take_effect_as_they_render_offline() {
    let (test, _undo) = (Test::start(), restore_afterwards());
    let mirror = format!("{}/{}", environment::variable("CLUSTER_REGISTRY"), test.name);
    program("crane", &format!("copy --insecure {} {mirror}/ebb:own", environment::variable("EBB_IMAGE"))).run();
    let certificates = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "test-certificates"}});
    system::namespace().apply(certificates);
    let toleration = json!({"key": "spot", "operator": "Equal", "value": "yes", "effect": "NoSchedule"});
    let preference = json!({"weight": 1, "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}});
    let marks = |name| json!({"name": name, "labels": {"team": "web"}, "annotations": {"note": "kept"}});
    let mut service = marks("webhook");
    service["selector"] = json!({"tier": "control"});
    let spec = json!({
        "registry": {
            "default": format!("{mirror}/${{NAME}}:own"),
            "override": {"activator": "example.com/activator"},
            "imagePullSecrets": [{"name": "login"}],
        },
        "controller-custom-certs": {"type": "ConfigMap", "name": "test-certificates"},
        "high-availability": {"replicas": 2},
        "deployments": [marks("webhook"), {"name": "autoscaler", "replicas": 3}],
        "workloads": [
            {"name": "activator", "tolerations": [toleration], "affinity": affinity, "nodeSelector": {"kubernetes.io/os": "linux"}},
            {
                "name": "controller",
                "replicas": 1,
                "resources": [{"container": "controller", "requests": {"cpu": "150m"}, "limits": {"memory": "2Gi"}}],
                "env": [{"container": "controller", "envVars": [{"name": "COLOUR", "value": "green"}]}],
            },
        ],
        "services": [service],
        "podDisruptionBudgets": [{"name": "activator-pdb", "minAvailable": "70%"}],
    });
    let ready = configure(spec.clone()).until_ready();
    let notes = text(&condition(&ready, "SettingsApplied")["message"]);
    assert!(
        notes.contains("override[activator]: has no effect") && notes.contains("[autoscaler]: conflicts"),
        "{notes}"
    );
    let rendered = system::render("").manifest(serving(spec)).run();
    // A status may change under a diff, which then shows it.
    let diff = || kubectl("diff --server-side").manifest(&rendered).try_run();
    assert_eq!(eventually("kubectl diff finds nothing", diff), "");

    let (controller, proxy) = (pod_spec("ebb-controller"), pod_spec("ebb-proxy"));
    assert_eq!(proxy["containers"][0]["image"], format!("{mirror}/ebb:own"));
    assert_eq!((&proxy["tolerations"][0], &proxy["affinity"]), (&toleration, &affinity));
    assert_eq!(
        (&proxy["imagePullSecrets"][0]["name"], &proxy["nodeSelector"]["kubernetes.io/os"]),
        (&json!("login"), &json!("linux"))
    );
    assert_eq!(controller["containers"][0]["resources"]["limits"]["memory"], "2Gi");
    assert_eq!([variable(&controller, "COLOUR"), variable(&controller, "SSL_CERT_DIR")], ["green", "/custom-certs"]);
    system::namespace().until_pods("team=web,tier=control", 1);
    assert_eq!(own("service", "ebb-controller").get()["spec"]["selector"]["tier"], "control");
    assert_eq!(own("poddisruptionbudget", "ebb-proxy").get()["spec"]["minAvailable"], "70%");
    own("deployment", "ebb-proxy").until_status("availableReplicas", 2);
    system::until_admitting();
    assert_eq!(test.deploy(&App::named("app")).revision(), "app-00001");

    configure(json!({})).until_condition("InstallSucceeded", "True");
    own("hpa", "ebb-proxy").until_gone();
    assert_eq!(pod_spec("ebb-proxy")["tolerations"], Value::Null);
}

#[e2e(needs = [Exclusive, Install])]
fn version_moves_by_one_minor_to_an_image_that_exists() {
    let (test, _undo) = (Test::start(), restore_afterwards());
    let (image, repository) =
        (environment::variable("EBB_IMAGE"), format!("{}/{}", environment::variable("CLUSTER_REGISTRY"), test.name));
    let publish = |tag| program("crane", &format!("copy --insecure {image} {repository}:{tag}")).run();
    let tell_operator = |image: &str| {
        system::namespace().kubectl("delete knativeserving --all").run();
        own("configmap", "ebb-knativeserving").kubectl("delete --ignore-not-found").run();
        system::namespace().kubectl(&format!("set env deployment/ebb-operator EBB_IMAGE={image}")).run();
        system::namespace().kubectl("rollout status deployment/ebb-operator --timeout=90s").run();
    };
    let _own_release = system::Undo::by(move || tell_operator(&environment::variable("EBB_IMAGE")));
    tell_operator(&format!("{repository}:0.9.0"));
    let running = || pod_spec("ebb-proxy")["containers"][0]["image"].take();
    let version = |version: &str| configure(json!({"version": version}));

    assert!(until_failure(&version("ebb-0.6"), "InvalidVersion").contains("ebb-0.7 to ebb-0.9"));
    assert!(until_failure(&version("ebb-0.7"), "VersionSkipped").contains("Go to ebb-0.8 first"));
    assert!(until_failure(&version("ebb-0.8"), "VersionUnavailable").contains(":0.8"));
    assert_eq!(running(), image);
    for tag in ["0.7", "0.8"] {
        publish(tag);
    }
    for tag in ["0.8", "0.7", "0.8"] {
        version(&format!("ebb-{tag}")).until_status("version", format!("ebb-{tag}"));
        assert_eq!(running(), format!("{repository}:{tag}"));
    }
    version("ebb-0.8").until_ready();
}

#[e2e(needs = [Exclusive, Install])]
fn manifests_apply_in_order_and_a_bad_one_changes_nothing() {
    let (test, _undo) = (Test::start(), restore_afterwards());
    let map =
        |value| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: test-added}}, data: {{from: {value}}}}}");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: test-added}}";
    let files = [("one.yaml", map("one")), ("1.20/two.yaml", map("two")), ("role.yaml", role.into())];
    let folder = serve_files(&test, &files.map(|(path, text)| (path.into(), text)));
    let links =
        |paths: &[&str]| Value::from_iter(paths.iter().map(|path| json!({"URL": format!("{folder}/{path}.yaml")})));
    let appended = |paths| configure(json!({"version": "1.20", "additionalManifests": links(paths)}));
    let added = own("configmap", "test-added");

    let ready = appended(&["one", "${VERSION}/two"]).until_ready();
    assert_eq!(ready["status"]["manifests"][1], format!("{folder}/1.20/two.yaml"));
    assert!(
        until_failure(&appended(&["one", "absent"]), "DownloadFailed").contains("absent.yaml: the server answers 404")
    );
    assert!(until_failure(&appended(&["one", "huge"]), "DownloadFailed").contains("over 16 MiB"));
    assert!(until_failure(&appended(&["one", "role"]), "Forbidden").contains("ClusterRole test-added"));
    assert_eq!(added.get()["data"]["from"], "two");

    configure(json!({"version": "mine", "manifests": links(&["one"])})).until_status("version", "mine");
    assert_eq!(added.get()["data"]["from"], "one");
    assert_eq!(system::replicas_of("controller"), 1);
    configure(json!({})).until_ready();
    added.until_gone();
}
