use super::*;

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

#[test]
fn knatives_annotation_with_no_effect_or_a_typo_gets_a_warning() {
    for (key, why) in [("target-burst-capacity", "the only hop"), ("minscale", "it is spelled min-scale")] {
        let (config, faults, mut spec) = (Config::default(), Faults::default(), with_container(json!({})));
        spec["template"]["metadata"] = json!({"annotations": {format!("autoscaling.knative.dev/{key}"): "50"}});
        Validator { config: &config, check_policy: &|_, _, _| {}, faults: &faults }
            .service(&service(spec, &config), None);
        let warnings = Vec::from_iter(faults.take_warnings());
        assert!(
            matches!(&warnings[..], [one] if one.contains(&format!("{key}]: has no effect: ")) && one.ends_with(why)),
            "{warnings:?}"
        );
        assert_eq!(faults.to_string(), "");
    }
}

#[test]
fn manual_service_needs_a_container_once_it_loses_its_annotation() {
    let mut manual = Service::new("app", Default::default());
    manual.annotations_mut().insert(crate::v1alpha1::MANUAL.into(), "true".into());
    assert_eq!(faults_in(&Config::default(), |validator| validator.service(&manual, None)), "");
    let changed = service(json!({}), &Config::default());
    let faults = faults_in(&Config::default(), |validator| validator.service(&changed, Some(&manual)));
    assert_eq!(faults, "spec.template.spec.containers: needs a container with an image");
}
