//! What an operator turns on for the whole cluster.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, Site, Test, environment, eventually, items, kubectl, system, text};

/// The revision that answers a request with this tag, and the two headers that it sees.
fn ask(site: &Site, tag: &str) -> anyhow::Result<Value> {
    let report = site.try_report(site.request("/").header("Knative-Serving-Tag", tag))?;
    let headers = &report["headers"];
    Ok(json!([report["env"]["K_REVISION"], headers["knative-serving-tag"], headers["knative-serving-default-route"]]))
}

#[track_caller]
fn until_answer(site: &Site, tag: &str, expected: Value) {
    eventually(&format!("the tag {tag} gives {expected}"), || {
        let answer = ask(site, tag)?;
        ensure!(answer == expected, "{answer}");
        Ok(())
    });
}

#[e2e(needs = [Exclusive, Install])]
fn header_chooses_a_tag_that_is_not_private() {
    let test = Test::start();
    test.deploy(&App::named("app"));
    let traffic = json!([{"revisionName": "app-00001", "percent": 100}, {"latestRevision": true, "tag": "next"}]);
    let site = test.deploy(&App::named("app").env("GENERATION", "2").traffic(traffic));
    assert_eq!(ask(&site, "next").unwrap(), json!(["app-00001", null, null]));

    let _flag = system::configure("config-features", "tag-header-based-routing", "Enabled");
    until_answer(&site, "next", json!(["app-00002", "next", null]));
    assert_eq!(ask(&site, "other").unwrap(), json!(["app-00001", "other", "true"]));
    assert_eq!(ask(&Site::at(&format!("next-{}", site.host)), "other").unwrap(), json!(["app-00002", "next", null]));

    test.kubectl("label svc next-app networking.knative.dev/visibility=cluster-local").run();
    until_answer(&site, "next", json!(["app-00001", "next", "true"]));
}

#[e2e(needs = [Exclusive, Install])]
fn old_revisions_are_collected_and_needed_ones_are_not() {
    let test = Test::start();
    let traffic = json!([{"revisionName": "app-00001", "percent": 100}]);
    let app = App::named("app").scaling("initial-scale", "0").traffic(traffic);
    for generation in 1..=5 {
        test.deploy(&app.clone().env("GENERATION", &generation.to_string()));
    }
    test.kubectl("annotate revision app-00002 serving.knative.dev/no-gc=true").run();
    test.apply(app.container("image", format!("{}/absent", environment::variable("CLUSTER_REGISTRY"))));
    test.object("ksvc", "app").until_condition("Ready", "False");

    let revisions =
        || test.kubectl("get revisions --output=jsonpath={.items[*].metadata.name}").run().replace("app-0000", "");
    let _min = system::configure("config-gc", "min-non-active-revisions", "0");
    let _max = system::configure("config-gc", "max-non-active-revisions", "1");
    test.object("revision", "app-00003").until_gone();
    assert_eq!(revisions(), "1 2 4 5 6");

    let _created = system::configure("config-gc", "retain-since-create-time", "disabled");
    let _routed = system::configure("config-gc", "retain-since-last-active-time", "1s");
    test.object("revision", "app-00004").until_gone();
    assert_eq!(revisions(), "1 2 5 6", "the routed, the marked, the latest ready and the newest stay");
}

#[e2e(needs = [Exclusive, Install])]
fn gated_fields_reach_the_pod_once_their_flags_allow_them() {
    const FLAGS: [&str; 12] = [
        "kubernetes.podspec-affinity",
        "kubernetes.podspec-dnsconfig",
        "kubernetes.podspec-fieldref",
        "kubernetes.podspec-hostaliases",
        "kubernetes.podspec-init-containers",
        "kubernetes.podspec-nodeselector",
        "kubernetes.podspec-securitycontext",
        "kubernetes.podspec-shareprocessnamespace",
        "kubernetes.podspec-tolerations",
        "kubernetes.podspec-topologyspreadconstraints",
        "kubernetes.podspec-volumes-hostpath",
        "multi-container-probing",
    ];
    let test = Test::start();
    let (image, any) = (environment::app_image(), json!([{"key": "kubernetes.io/os", "operator": "Exists"}]));
    test.deploy(&App::named("first"));
    let scheduling = json!({
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": any}]}}},
        "dnsConfig": {"searches": ["example.org"]},
        "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["alias.example.org"]}],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {"runAsUser": 1234, "fsGroup": 1234},
        "shareProcessNamespace": true,
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
    });
    let ready = |port| json!({"httpGet": {"path": "/ready", "port": port}});
    let containers = json!([{
        "image": image, "ports": [{"containerPort": 8080}], "startupProbe": {"tcpSocket": {}, "periodSeconds": 1, "failureThreshold": 60},
        "env": [{"name": "SPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    }, {
        "image": image, "readinessProbe": ready(9000),
        "env": [{"name": "PORT", "value": "9000"}, {"name": "READY_AFTER_MS", "value": "2000"}],
    }]);
    let app = App::named("app")
        .spec("containers", containers)
        .spec("initContainers", json!([{"image": image, "args": ["get", format!("http://first.{}", test.name)]}]))
        .spec("tolerations", json!([{"key": "spot", "operator": "Exists"}]))
        .spec("volumes", json!([{"name": "host", "hostPath": {"path": "/etc"}}]));
    let fields = scheduling.as_object().expect("an object");
    let app = fields.iter().fold(app, |app, (field, value)| app.spec(field, value.clone()));

    let refusal = test.kubectl("apply").manifest(&app).refusal();
    assert_eq!(FLAGS.iter().find(|flag| !refusal.contains(*flag)), None, "{refusal}");
    let _flags = FLAGS.map(|flag| system::configure("config-features", flag, "enabled"));
    eventually("the flags are in force", || test.kubectl("apply").manifest(&app).try_run());

    let site = test.deploy(&app);
    assert_eq!(site.get("/")["env"]["SPACE"], test.name);
    assert_eq!(site.get("/fetch/127.0.0.1:9000/")["ready"], true);
    assert!(text(&site.get("/read/host/passwd")["text"]).contains("root"));
    let pod = &test.until_service_pods("app", 1)[0];
    fields.iter().for_each(|(field, value)| assert_eq!(&pod["spec"][field], value));
    assert!(items(&pod["spec"]["tolerations"]).iter().any(|toleration| toleration["key"] == "spot"), "{pod:#}");
    assert_eq!(pod["spec"]["initContainers"][0]["image"], environment::pinned_app_image());
}

#[e2e(needs = [Exclusive, Install])]
fn revisions_get_the_operators_runtime_class_and_log_url() {
    let test = Test::start();
    let name = test.name.clone();
    kubectl("create").manifest(json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": "runc"})).run();
    let classes = json!({&name: {"selector": {"serving.knative.dev/service": "chosen"}}}).to_string();
    let _class = system::Undo::by(move || drop(kubectl(&format!("delete runtimeclass {name}")).run()));
    let _classes = system::configure("config-deployment", "runtime-class-name", classes);
    let _logs =
        system::configure("config-observability", "logging.revision-url-template", "http://logs/${REVISION_UID}");

    for (service, class) in [("other", json!(null)), ("chosen", json!(test.name))] {
        test.deploy(&App::named(service));
        assert_eq!(test.until_service_pods(service, 1)[0]["spec"]["runtimeClassName"], class);
    }
    let revision = test.object("revision", "chosen-00001").get();
    assert_eq!(revision["status"]["logUrl"], format!("http://logs/{}", text(&revision["metadata"]["uid"])));
}
