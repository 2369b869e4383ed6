use super::*;
use crate::keys::{AFFINITY, PATHS, RATE_LIMIT, ROLLOUT};

fn faults_of(own: Value, in_template: Value) -> String {
    let mut service = service(with_container(json!({})), &Config::default());
    service.metadata.annotations = serde_json::from_value(own).unwrap();
    service.spec.template.metadata = serde_json::from_value(json!({"annotations": in_template})).unwrap();
    faults_in(&Config::default(), |validator| validator.service(&service, None))
}

#[test]
fn annotation_that_would_do_nothing_is_refused() {
    let all = json!({ROLLOUT: "canary", "rollout.ebb.dev/steps": "5", AFFINITY: "cookie", RATE_LIMIT: "5/s"});
    assert_eq!(faults_of(all.clone(), all), "", "as kn writes them");
    for (own, in_template, words) in [
        (json!({}), json!({ROLLOUT: "canary"}), "move it to metadata.annotations"),
        (json!({RATE_LIMIT: "5/s"}), json!({RATE_LIMIT: "9/s"}), "move it to metadata.annotations"),
        (json!({"ebb.dev/ratelimit": "5/s"}), json!({}), "is none of ebb.dev/affinity"),
        (json!({"ebb.dev/rolout": "canary"}), json!({}), "is none of"),
        (json!({"ebb.dev/afinity": "cookie"}), json!({}), "is none of"),
        (json!({"canary.ebb.dev/steps": "5", ROLLOUT: "canary"}), json!({}), "rollout.ebb.dev/NAME"),
        (json!({"ebb.dev/health-check": "/up"}), json!({}), "ebb.dev/health-path"),
        (json!({"rollouts.ebb.dev/steps": "5", ROLLOUT: "canary"}), json!({}), "rollout.ebb.dev/NAME"),
        (json!({"rollout.ebb.dev/steps": "5"}), json!({}), "ebb.dev/rollout names none"),
        (json!({ROLLOUT: ""}), json!({}), "such as canary or replace"),
        (json!({ROLLOUT: "canary", "serving.knative.dev/rollout-duration": "1m"}), json!({}), "cannot be combined"),
        (json!({PATHS: "[]"}), json!({}), "only on a DomainMapping"),
        (json!({AFFINITY: "true"}), json!({}), "cookie, cookie:NAME or header:NAME"),
    ] {
        let faults = faults_of(own.clone(), in_template);
        assert!(faults.contains(words) && faults.lines().count() == 1, "{own}: {faults}");
    }
}

#[test]
fn domain_mapping_takes_only_paths_and_only_beside_a_knative_service() {
    let faults_of = |annotations: Value, version: &str| {
        let spec = json!({"ref": {"apiVersion": version, "kind": "Service", "name": "app"}});
        let mapping = json!({"metadata": {"name": "shop.example.org", "annotations": annotations}, "spec": spec});
        let mapping = serde_json::from_value(mapping).unwrap();
        faults_in(&Config::default(), |validator| validator.domain_mapping(&mapping, None, "cluster.local"))
    };
    let (paths, knative) = (json!({PATHS: "[{prefix: /api, service: api}]"}), "serving.knative.dev/v1");
    assert_eq!(faults_of(paths.clone(), knative), "");
    assert!(faults_of(paths, "v1").contains("needs a Service or a Route"));
    assert!(faults_of(json!({PATHS: "/api"}), knative).contains("must be a list"));
    assert!(faults_of(json!({RATE_LIMIT: "5/s"}), knative).contains("no effect on a DomainMapping"));
}
