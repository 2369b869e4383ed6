use super::*;

fn text(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn annotated(bytes: usize) -> Value {
    json!({"name": "app", "annotations": {"a": text(bytes - 1)}})
}

fn with_template_annotation(bytes: usize) -> Value {
    json!({"template": {"metadata": {"annotations": {"a": text(bytes - 1)}}, "spec": {"containers": [{"image": "app"}]}}})
}

fn with_variables(count: usize, value: &str) -> Value {
    let variables = (0..count).map(|number| json!({"name": format!("V{number}"), "value": value}));
    with_container(json!({"env": Value::from_iter(variables)}))
}

fn faults(new: Value, old: Option<Value>) -> String {
    let config = Config::default();
    let old = old.map(|old| service(old, &config));
    faults_in(&config, |validator| validator.service(&service(new, &config), old.as_ref()))
}

#[track_caller]
fn assert_refused(faults: &str, field: &str, limit: usize) {
    let (path, message) = faults.split_once(": ").unwrap_or_default();
    assert!(path.ends_with(field) && message.contains(&format!("the limit is {limit}")), "{faults:?}");
}

#[test]
fn each_limit_of_a_template_is_exact() {
    let variable = |bytes| with_container(json!({"env": [{"name": "A", "value": text(bytes - 2)}]}));
    let argument = |bytes| with_container(json!({"args": ["a", text(bytes)]}));
    let expansion = |bytes| {
        let command = format!("$(A)$$(A)$(B)$(A){}", text(bytes - 120_008));
        with_container(json!({"env": [{"name": "A", "value": text(60_000)}], "command": [command]}))
    };
    for (spec, field, limit) in [
        (&with_template_annotation as &dyn Fn(usize) -> Value, "spec.template.metadata.annotations", 245_760),
        (&variable, "containers[0].env[0]", 131_071),
        (&argument, "containers[0].args[1]", 131_071),
        (&expansion, "containers[0].command[0]", 131_071),
    ] {
        assert_eq!(faults(spec(limit), None), "");
        assert_refused(&faults(spec(limit + 1), None), field, limit);
    }
    let copies = (0..30).map(|index| json!({"name": format!("B{index}"), "value": "$(A)"}));
    let env = Value::from_iter([json!({"name": "A", "value": text(100_000)})].into_iter().chain(copies));
    assert_refused(&faults(with_container(json!({"env": env})), None), "containers[0].env", 2 << 20);
    let probe = json!({"readinessProbe": {"httpGet": {"path": format!("/{}", text(40_000))}}});
    assert_refused(&faults(with_container(probe), None), "readinessProbe", 32_768);
}

#[test]
fn limit_of_a_services_own_annotations_is_exact() {
    let faults = |bytes: usize| {
        let mut service = service(with_container(json!({})), &Config::default());
        service.annotations_mut().insert("a".into(), text(bytes - 1));
        faults_in(&Config::default(), |validator| validator.service(&service, None))
    };
    assert_eq!(faults(244_480), "");
    assert_refused(&faults(244_481), "metadata.annotations", 244_480);
}

#[test]
fn a_template_counts_as_it_is_stored() {
    assert_eq!(faults(with_variables(10, &text(100_000)), None), "");
    assert_eq!(faults(with_variables(5000, "value"), None), "");
    for spec in
        [with_variables(20, &text(100_000)), with_variables(20_000, ""), with_variables(3, &"<".repeat(100_000))]
    {
        assert_refused(&faults(spec, None), "spec", 1 << 20);
    }
}

#[test]
fn a_build_and_traffic_targets_leave_less_room_for_annotations() {
    let mut built = with_template_annotation(200_000);
    assert_eq!(faults(built.clone(), None), "");
    built["build"] = json!({"script": text(60_000)});
    assert!(faults(built, None).contains("beside this build"));

    let route = |targets: usize| {
        let target = json!({"configurationName": "app", "percent": 100 / targets});
        let route = json!({"metadata": annotated(200_000), "spec": {"traffic": vec![target; targets]}});
        faults_in(&Config::default(), |validator| validator.route(&serde_json::from_value(route).unwrap(), None))
    };
    assert_eq!(route(2), "");
    assert_refused(&route(100), "metadata.annotations", 117_760);
}

#[test]
fn every_kind_with_children_has_the_limits() {
    fn read<K: serde::de::DeserializeOwned>(metadata: &Value, spec: Value) -> K {
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }
    let labels = Value::from_iter((0..20_000).map(|number| (format!("label-{number}"), text(40))));
    for (metadata, words) in [
        (annotated(262_000), "metadata.annotations: takes 262000 bytes"),
        (json!({"name": "app", "labels": labels}), "the limit is 1048576"),
    ] {
        let (template, metadata) = (with_container(json!({})), &metadata);
        let configuration = json!({"template": {"metadata": metadata, "spec": template["template"]["spec"]}});
        let checks: [&dyn Fn(&Validator); 5] = [
            &|validator| validator.service(&read(metadata, template.clone()), None),
            &|validator| validator.configuration(&read(&json!({}), configuration.clone()), None),
            &|validator| validator.revision(&read(metadata, template["template"]["spec"].clone()), None),
            &|validator| validator.route(&read(metadata, json!({})), None),
            &|validator| validator.domain_mapping(&read(metadata, json!({"ref": {"name": "app"}})), None, "local"),
        ];
        for check in checks {
            let faults = faults_in(&Config::default(), check);
            assert!(faults.contains(words), "{faults}");
        }
    }
}

#[test]
fn what_was_stored_over_a_limit_can_be_edited_and_shrunk_but_not_enlarged() {
    for (stored, smaller, larger) in [
        [250_000, 249_000, 255_000].map(with_template_annotation).into(),
        [12, 11, 13].map(|count| with_variables(count, &text(100_000))).into(),
    ] {
        let mut edited = Value::clone(&stored);
        edited["template"]["spec"]["containers"][0]["image"] = "app:with-a-longer-name".into();
        for allowed in [stored.clone(), edited, smaller] {
            assert_eq!(faults(allowed, Some(stored.clone())), "");
        }
        assert!(faults(larger, Some(stored)).contains("and the limit is"));
    }
}
