use super::*;
use crate::keys::{ALLOW_CALLERS, JWT_AUDIENCE, JWT_ISSUER};

fn annotated(annotations: Value) -> Service {
    let mut service = service(with_container(json!({})), &Config::default());
    service.metadata.annotations = serde_json::from_value(annotations).unwrap();
    service
}

fn faults_of(service: &Service) -> String {
    faults_in(&Config::default(), |validator| validator.service(service, None))
}

#[test]
fn mistake_in_an_access_annotation_is_refused() {
    let token = |issuer: &str, audience: &str| json!({JWT_ISSUER: issuer, JWT_AUDIENCE: audience});
    for valid in [
        json!({ALLOW_CALLERS: "shop,batch/mailer"}),
        token("https://kubernetes.default.svc", "serving.knative.dev/service/team/app"),
        token("http://localhost:5556/dex", "app"),
    ] {
        assert_eq!(faults_of(&annotated(valid)), "");
    }
    for (annotations, words) in [
        (json!({ALLOW_CALLERS: " "}), "NAMESPACE/SERVICEACCOUNT"),
        (json!({ALLOW_CALLERS: "*"}), "NAMESPACE/SERVICEACCOUNT"),
        (json!({ALLOW_CALLERS: "shop batch"}), "NAMESPACE/SERVICEACCOUNT"),
        (json!({ALLOW_CALLERS: "batch/"}), "NAMESPACE/SERVICEACCOUNT"),
        (json!({"ebb.dev/allowed-callers": "shop"}), "is none of ebb.dev/allow-callers"),
        (json!({JWT_ISSUER: "https://id.example.com"}), "jwt-audience]: must be set together"),
        (json!({JWT_AUDIENCE: "app"}), "jwt-issuer]: must be set together"),
        (token("id.example.com", "app"), "an https URL"),
        (token("http://id.example.com", "app"), "an https URL"),
        (token("https://id.example.com?tenant=1", "app"), "an https URL"),
        (token("https://id.example.com", ""), "one audience"),
        (token("https://id.example.com", "one,two"), "one audience"),
    ] {
        let faults = faults_of(&annotated(annotations.clone()));
        assert!(faults.contains(words) && faults.lines().count() == 1, "{annotations}: {faults}");
    }
}

#[test]
fn access_annotation_is_refused_where_it_would_do_nothing() {
    let (config, guarded) = (Config::default(), annotated(json!({ALLOW_CALLERS: "shop"})));
    let misplaced = ObjectMeta { annotations: guarded.metadata.annotations.clone(), ..ObjectMeta::default() };
    let [mut in_template, mut as_label] = [json!({}), json!({})].map(annotated);
    in_template.spec.template.metadata = Some(misplaced);
    let as_kn_writes = Service { metadata: guarded.metadata.clone(), ..in_template.clone() };
    assert_eq!(faults_of(&as_kn_writes), "");
    let mut edited_copy = as_kn_writes.clone();
    edited_copy.spec.template.metadata = Some(annotated(json!({ALLOW_CALLERS: "other"})).metadata);
    edited_copy
        .spec
        .template
        .metadata
        .iter_mut()
        .for_each(|metadata| (metadata.name, metadata.namespace) = (None, None));
    let edited_own = Service { metadata: annotated(json!({ALLOW_CALLERS: "other"})).metadata, ..as_kn_writes.clone() };
    assert_eq!(faults_in(&config, |validator| validator.service(&edited_own, Some(&as_kn_writes))), "");
    let mut child = Configuration::new("app", Default::default());
    child.labels_mut().insert(crate::keys::SERVICE.into(), "app".into());
    let mut annotated_child = child.clone();
    annotated_child.metadata.annotations = guarded.metadata.annotations.clone();
    let mut configuration = Configuration::new("app", Default::default());
    configuration.spec.template = in_template.spec.template.clone();
    as_label.metadata.labels = guarded.metadata.annotations.clone();
    assert!(faults_of(&as_label).contains("must be an annotation"));

    let mut manual = Service { spec: Default::default(), ..guarded.clone() };
    manual.annotations_mut().insert(crate::v1alpha1::MANUAL.into(), "true".into());
    let mut route = Route { metadata: guarded.metadata.clone(), ..Route::default() };
    let mapping = DomainMapping { metadata: guarded.metadata.clone(), ..DomainMapping::new("app", Default::default()) };
    let of_route = |route: &Route| faults_in(&config, |validator| validator.route(route, None));
    for faults in [
        faults_of(&in_template),
        faults_in(&config, |validator| validator.service(&manual, Some(&guarded))),
        faults_in(&config, |validator| validator.service(&in_template, Some(&as_kn_writes))),
        faults_in(&config, |validator| validator.configuration(&configuration, None)),
        faults_in(&config, |validator| validator.service(&edited_copy, Some(&as_kn_writes))),
        faults_in(&config, |validator| validator.configuration(&annotated_child, Some(&child))),
        of_route(&route),
        faults_in(&config, |validator| validator.domain_mapping(&mapping, None, "cluster.local")),
    ] {
        assert!(faults.contains("allow-callers]: works only in metadata.annotations of a Service"), "{faults}");
    }
    route.labels_mut().insert(crate::keys::SERVICE.into(), "app".into());
    assert!(!of_route(&route).contains("allow-callers"), "a Service's Route can be restored from a backup");
}
