//! What an operator turns on for the whole cluster.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Test, environment, eventually, items, system, text};

/// The revision that answers a request with this tag, and the two headers that it sees.
fn ask(client: &HttpClient, tag: &str) -> anyhow::Result<Value> {
    let report = client.try_report(client.request("/").header("Knative-Serving-Tag", tag))?;
    let headers = &report["headers"];
    Ok(json!([report["env"]["K_REVISION"], headers["knative-serving-tag"], headers["knative-serving-default-route"]]))
}

#[track_caller]
fn until_answer(client: &HttpClient, tag: &str, expected: Value) {
    eventually(&format!("the tag {tag} gives {expected}"), || {
        let answer = ask(client, tag)?;
        ensure!(answer == expected, "{answer}");
        Ok(())
    });
}

#[e2e(needs = [Exclusive, Install])]
fn header_chooses_a_tag_that_is_not_private() {
    let test = Test::start();
    test.deploy(&App::named("app"));
    let traffic = json!([{"revisionName": "app-00001", "percent": 100}, {"latestRevision": true, "tag": "next"}]);
    let client = test.deploy(&App::named("app").env("GENERATION", "2").traffic(traffic));
    assert_eq!(ask(&client, "next").unwrap(), json!(["app-00001", null, null]));

    let _flag = system::configure("config-features", "tag-header-based-routing", "Enabled");
    until_answer(&client, "next", json!(["app-00002", "next", null]));
    assert_eq!(ask(&client, "other").unwrap(), json!(["app-00001", "other", "true"]));
    assert_eq!(
        ask(&HttpClient::at(&format!("next-{}", client.host)), "other").unwrap(),
        json!(["app-00002", "next", null])
    );

    test.kubectl("label svc next-app networking.knative.dev/visibility=cluster-local").run();
    until_answer(&client, "next", json!(["app-00001", "next", "true"]));
}

#[e2e(needs = [Exclusive, Install])]
fn old_revision_is_deleted() {
    let test = Test::start();
    let app = App::named("app").scaling("initial-scale", "0");
    test.deploy(&app);
    test.deploy(&app.env("GENERATION", "2"));

    let _min = system::configure("config-gc", "min-non-active-revisions", "0");
    let _max = system::configure("config-gc", "max-non-active-revisions", "0");
    test.object("revision", "app-00001").until_gone();
    test.object("revision", "app-00002").get();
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

    let client = test.deploy(&app);
    assert_eq!(client.get("/")["env"]["SPACE"], test.name);
    assert_eq!(client.get("/fetch/127.0.0.1:9000/")["ready"], true);
    assert!(text(&client.get("/read/host/passwd")["text"]).contains("root"));
    let pod = &test.until_service_pods("app", 1)[0];
    fields.iter().for_each(|(field, value)| assert_eq!(&pod["spec"][field], value));
    assert!(items(&pod["spec"]["tolerations"]).iter().any(|toleration| toleration["key"] == "spot"), "{pod:#}");
    assert_eq!(pod["spec"]["initContainers"][0]["image"], environment::pinned_app_image());
}
