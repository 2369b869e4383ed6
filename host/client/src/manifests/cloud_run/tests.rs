use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const EXPORT: &str = include_str!("samples/export.yaml");
const DESCRIBE: &str = include_str!("samples/describe.yaml");

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn converted(mut service: Value, allows_anyone: bool) -> (Value, String) {
    assert!(is_export(&service));
    let report = convert(&mut service, allows_anyone).unwrap();
    assert!(!is_export(&service), "{service:#}");
    (service, Vec::from_iter(report.lines().cloned()).join("\n"))
}

/// Each word is `NAME=VALUE`, under `run.googleapis.com/` or, in the template, `autoscaling.knative.dev/`.
fn annotated(on_service: &str, on_template: &str) -> Value {
    let entries = |domain: &str, words: &str| {
        let pairs = words.split(' ').filter_map(|word| word.split_once('='));
        json!({"annotations": Value::from_iter(pairs.map(|(name, value)| (format!("{domain}/{name}"), value)))})
    };
    let pod = json!({"containers": [{"image": "app"}], "serviceAccountName": "a@b.iam.gserviceaccount.com"});
    let template = json!({"metadata": entries("autoscaling.knative.dev", on_template), "spec": pod});
    let mut metadata = entries("run.googleapis.com", on_service);
    metadata["name"] = "app".into();
    json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": metadata, "spec": {"template": template}})
}

#[track_caller]
fn assert_reports(report: &str, starts: &[&str]) {
    for start in starts {
        assert!(report.lines().any(|line| line.starts_with(start)), "{start:?} is not in:\n{report}");
    }
}

#[test]
fn export_keeps_what_the_app_sees_and_reports_the_rest() {
    let (service, report) = converted(yaml(EXPORT), true);
    assert_eq!(service["metadata"], yaml("{name: shop, labels: {team: checkout}}"));
    let bounds = "{autoscaling.knative.dev/maxScale: '20', autoscaling.knative.dev/min-scale: '1'}";
    assert_eq!(service["spec"]["template"]["metadata"], json!({"annotations": yaml(bounds)}));
    let traffic = "[{latestRevision: true, percent: 100}, {latestRevision: true, percent: 0, tag: next}]";
    assert_eq!(service["spec"]["traffic"], yaml(traffic));

    let (pod, before) = (fields::get(&service, POD), fields::get(&yaml(EXPORT), POD).clone());
    let app = &pod["containers"][0];
    assert_eq!(app["env"][0]["value"], "costs $$$$5 on $$(DAY)");
    assert_eq!(app["env"][2]["valueFrom"]["secretKeyRef"], yaml("{name: db-password, key: '3'}"));
    for kept in ["image", "livenessProbe", "ports", "resources", "startupProbe"] {
        assert_eq!(app[kept], before["containers"][0][kept]);
    }
    let mounts = "[{mountPath: /keys, name: signing-key-vuw-pad}, {mountPath: /scratch, name: scratch}]";
    assert_eq!(app["volumeMounts"], yaml(mounts));
    let secret = "{secretName: signing-key, items: [{key: latest, path: Signing_Key}]}";
    assert_eq!(pod["volumes"], json!([{"name": "signing-key-vuw-pad", "secret": yaml(secret)}, before["volumes"][2]]));
    assert_reports(
        &report,
        &[
            "dropped metadata.namespace: 123456789012 is a project",
            "dropped serviceAccountName shop@acme",
            "dropped the 90% of traffic to shop-00041-xob and its tag stable",
            "dropped run.googleapis.com/cloudsql-instances=acme:europe-west1:orders: nothing is at /cloudsql",
            "dropped the volume gcs-1: /uploads no longer holds the bucket acme-uploads",
            "dropped containers[1].startupProbe",
            "changed timeoutSeconds: from 3600 to 600",
            "needs the Secret db-password with the key 3, which holds that version of DB_PASSWORD in",
            "needs the Secret signing-key with the key latest, which holds that version of Signing_Key of the project 98",
            "needs a login for europe-west1-docker.pkg.dev",
        ],
    );
}

#[test]
fn described_service_loses_its_status_and_stays_internal() {
    let (service, report) = converted(yaml(DESCRIBE), true);
    assert_eq!(service["metadata"], yaml("{name: model, labels: {networking.knative.dev/visibility: cluster-local}}"));
    assert!(service["status"].is_null());
    let pod = fields::get(&service, POD);
    assert_eq!(json!([pod["containerConcurrency"], pod["volumes"]]), yaml("[80, [{name: cache, emptyDir: {}}]]"));
    assert_reports(
        &report,
        &[
            "changed who may call it: every pod of the cluster and nobody outside, because run.googleapis.com/ingress is",
            "changed the traffic to model-00007-fuz",
            "dropped owner=équipe",
            "dropped nodeSelector",
            "dropped the volume weights: /weights no longer holds the share 10.0.0.2:/share",
            "needs a node that offers nvidia.com/gpu",
        ],
    );
}

#[test]
fn service_that_gcloud_deployed_to_knative_is_no_export() {
    for (annotations, is_from_cloud_run) in [
        ("client-name=gcloud client-version=500.0.0 launch-stage=BETA", false),
        ("client-name=gcloud ingress=all", true),
    ] {
        let mut service = annotated(annotations, "");
        service["spec"]["template"]["spec"]["serviceAccountName"] = "robot".into();
        assert_eq!(is_export(&service), is_from_cloud_run, "{annotations}");
    }
}

#[test]
fn every_label_and_annotation_is_kept_or_reported() {
    for before in [EXPORT, DESCRIBE].map(yaml) {
        let (after, report) = converted(before.clone(), false);
        for place in [LABELS, ANNOTATIONS, TEMPLATE_LABELS, TEMPLATE_ANNOTATIONS] {
            for key in entries(&before, place).keys() {
                assert!(entries(&after, place).contains_key(key) || report.contains(key), "{key}");
            }
        }
    }
}

#[test]
fn service_is_public_only_if_it_is_known_to_have_been() {
    for (annotations, allows_anyone, is_public) in [
        ("", false, false),
        ("", true, true),
        ("ingress=all", false, false),
        ("ingress=all invoker-iam-disabled=true", false, true),
        ("invoker-iam-disabled=false", false, false),
        ("ingress=internal", true, false),
        ("ingress=internal-and-cloud-load-balancing invoker-iam-disabled=true", true, false),
        ("ingress=something-new", true, false),
        ("iap-enabled=true", true, false),
        ("iap-enabled=false default-url-disabled=false", true, true),
        ("default-url-disabled=True", true, false),
        ("scalingMode=manual manualInstanceCount=0", true, false),
    ] {
        let (service, report) = converted(annotated(annotations, ""), allows_anyone);
        let seen = [service["metadata"]["labels"].is_null(), !report.contains("who may call it")];
        assert_eq!(seen, [is_public; 2], "{annotations}");
    }
}

#[test]
fn stricter_bound_of_the_service_and_the_revision_holds() {
    for (on_service, on_template, expected) in [
        ("", "minScale=1 maxScale=9", "1 9"),
        ("minScale=2 maxScale=5", "minScale=1 maxScale=9", "2 5"),
        ("minScale=1 maxScale=20", "minScale=3 maxScale=9", "3 9"),
        ("minScale=7", "maxScale=4", "4 4"),
        ("maxScale=0", "", "- -"),
        ("scalingMode=manual manualInstanceCount=3", "maxScale=100", "3 3"),
        ("scalingMode=automatic manualInstanceCount=3", "", "- -"),
    ] {
        let annotations = entries(&converted(annotated(on_service, on_template), true).0, TEMPLATE_ANNOTATIONS);
        let bounds =
            [ebb_api::keys::MIN_SCALE, ebb_api::keys::MAX_SCALE].map(|key| key.get(&annotations).unwrap_or("-"));
        assert_eq!(bounds.join(" "), expected, "{on_service} and {on_template}");
    }
}

#[test]
fn different_secrets_never_get_one_name() {
    let mut service = annotated("", "");
    let variables = ["Key_", "key", "Key_"]
        .map(|name| json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": "1"}}}));
    service["spec"]["template"]["spec"]["containers"][0]["env"] = json!(variables);
    let (service, _) = converted(service, true);
    let name =
        |index: usize| &fields::get(&service, POD)["containers"][0]["env"][index]["valueFrom"]["secretKeyRef"]["name"];
    assert_eq!([name(0), name(1), name(2)], ["key", "key-2", "key"]);
}

#[test]
fn what_ebb_would_refuse_is_an_error() {
    for (from, to, error) in [
        ("containerPort: 8080", "containerPort: 8022", "ports[0].containerPort: 8022 is reserved"),
        ("containerConcurrency", "concurrency", "spec.template.spec.concurrency: is not a known field"),
        ("minScale: '1'", "minScale: few", "run.googleapis.com/minScale: must be a whole number"),
        ("timeoutSeconds: 3600", "timeoutSeconds: 1h", "invalid type"),
    ] {
        let found = convert(&mut yaml(&EXPORT.replace(from, to)), true).unwrap_err().to_string();
        assert!(found.contains(error), "{found}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damaged_export_is_refused_or_stays_private(
        steps in prop::collection::vec(any::<prop::sample::Index>(), 1..9),
        damage in prop::sample::select(&["null", "[]", "{}", "7", "text", "[null]"][..]),
    ) {
        let (mut service, mut pointer) = (yaml(EXPORT), String::new());
        for step in steps {
            let names = match service.pointer(&pointer).unwrap() {
                Value::Object(fields) => Vec::from_iter(fields.keys().map(|name| name.replace('/', "~1"))),
                Value::Array(items) => Vec::from_iter((0..items.len()).map(|index| index.to_string())),
                _ => break,
            };
            pointer = format!("{pointer}/{}", step.get(&names));
        }
        *service.pointer_mut(&pointer).unwrap() = yaml(damage);
        if convert(&mut service, false).is_ok() {
            prop_assert_eq!(&service["metadata"]["labels"]["networking.knative.dev/visibility"], "cluster-local");
        }
    }
}

#[test]
fn session_affinity_becomes_a_cookie() {
    for (value, expected) in [("true", json!("cookie")), ("false", Value::Null)] {
        let mut service = annotated("ingress=all", "");
        service["spec"]["template"]["metadata"]["annotations"]["run.googleapis.com/sessionAffinity"] = value.into();
        assert_eq!(converted(service, true).0["metadata"]["annotations"]["ebb.dev/affinity"], expected);
    }
}
