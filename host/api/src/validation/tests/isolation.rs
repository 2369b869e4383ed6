use super::*;

#[test]
fn isolation_is_for_components_and_no_template_passes_for_a_runner() {
    let config = Config::default();
    for (metadata, class, expected) in [
        (json!({"annotations": {keys::ISOLATION: "pod"}}), Some("wasm"), ""),
        (json!({"annotations": {keys::ISOLATION: "shared"}}), Some("wasm"), ""),
        (json!({"annotations": {keys::ISOLATION: "node"}}), Some("wasm"), "shared or pod"),
        (json!({"annotations": {keys::ISOLATION: "pod"}}), None, "needs runtimeClassName: wasm"),
        (json!({"labels": {keys::RUNNER: "true"}}), None, "is reserved"),
    ] {
        let mut spec = with_container(json!({}));
        (spec["template"]["metadata"], spec["template"]["spec"]["runtimeClassName"]) = (metadata, json!(class));
        let faults = faults_in(&config, |validator| validator.service(&service(spec, &config), None));
        assert!(faults.contains(expected) && faults.is_empty() == expected.is_empty(), "{faults}");
    }

    let mut misplaced = service(with_container(json!({})), &config);
    misplaced.annotations_mut().insert(keys::ISOLATION.into(), "pod".into());
    assert!(faults_in(&config, |validator| validator.service(&misplaced, None)).contains("move it to spec.template"));

    let labelled = json!({"metadata": {"labels": {keys::RUNNER: "true"}}, "spec": {"containers": []}});
    assert!(!serde_json::from_value::<Revision>(labelled).unwrap().pod_labels().contains_key(keys::RUNNER));
}
