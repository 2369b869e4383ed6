use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::serving::ServiceSpec;

/// An object that has all the fields of one of each part's choices.
fn any_of(parts: Vec<Vec<Value>>) -> impl Strategy<Value = Value> {
    Vec::from_iter(parts.into_iter().map(select)).prop_map(merged)
}

fn merged(parts: impl IntoIterator<Item = Value>) -> Value {
    Value::Object(parts.into_iter().flat_map(|part| part.as_object().cloned().unwrap()).collect())
}

fn optional(fields: Value) -> Vec<Value> {
    vec![json!({}), fields]
}

fn revision(is_old: bool) -> impl Strategy<Value = Value> {
    let container = json!({"image": "app", "env": [{"name": "A", "value": "b"}]});
    let build = json!({"apiVersion": "build.knative.dev/v1alpha1", "kind": "Build", "name": "b"});
    let mut containers = vec![json!({"containers": [container]}), json!({"containers": [container, {"image": "b"}]})];
    let mut limits = vec![json!({}), json!({"containerConcurrency": 1}), json!({"containerConcurrency": 7})];
    let (mut builds, mut rest) = (optional(json!({"buildRef": build})), optional(json!({"timeoutSeconds": 5})));
    if is_old {
        containers.push(json!({"container": container}));
        for (model, limit) in [("Single", 1), ("Single", 0), ("Multi", 0)] {
            limits.push(json!({"concurrencyModel": model}));
            limits.push(json!({"concurrencyModel": model, "containerConcurrency": limit}));
        }
        builds.extend([json!({"buildName": "b"}), json!({"buildRef": merged([build, json!({"namespace": "own"})])})]);
        rest.push(json!({"generation": 2, "servingState": "Reserve"}));
    }
    any_of(vec![containers, limits, builds, rest])
}

fn configuration(names: &'static [&'static str], is_old: bool) -> impl Strategy<Value = Value> {
    let metadata = select(optional(json!({"metadata": {"labels": {"a": "b"}}})));
    let build = select(optional(json!({"build": {"steps": [{"name": "a", "container": null}]}})));
    (select(names), revision(is_old), metadata, build).prop_map(|(name, spec, metadata, build)| {
        merged([json!({name: merged([json!({"spec": spec}), metadata])}), build])
    })
}

fn traffic(names: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let revision = optional(json!({"revisionName": "app-a"}));
    let target = any_of(vec![revision, vec![json!({"percent": 0}), json!({"percent": 30}), json!({"percent": 100})]]);
    vec((target, option::of(select(names))), 1..4).prop_map(|targets| {
        let named = targets
            .into_iter()
            .zip(["current", "latest", "other"])
            .map(|((target, field), tag)| merged([target, field.map_or(json!({}), |field| json!({field: tag}))]));
        json!({"traffic": Value::from_iter(named)})
    })
}

fn old_configuration() -> impl Strategy<Value = Value> {
    (configuration(&["revisionTemplate", "template"], true), select(optional(json!({"generation": 4}))))
        .prop_map(|parts| merged(<[_; 2]>::from(parts)))
}

fn old_service() -> impl Strategy<Value = Value> {
    let name = || select(&["app-a", "app-b", "@latest"][..]);
    let percent = option::of(0..100).prop_map(|percent| percent.map_or(json!({}), |it| json!({"rolloutPercent": it})));
    let mode = prop_oneof![
        Just(("runLatest", json!({}))),
        Just(("pinned", json!({"revisionName": "app-a"}))),
        (name(), select(optional(json!({"rolloutPercent": 0}))))
            .prop_map(|(name, percent)| ("release", merged([json!({"revisions": [name]}), percent]))),
        (vec(name(), 2), percent)
            .prop_map(|(names, percent)| ("release", merged([json!({"revisions": names}), percent]))),
    ];
    prop_oneof![
        1 => Just(json!({"manual": {}})),
        6 => (mode, old_configuration())
            .prop_map(|((name, mode), inner)| json!({name: merged([mode, json!({"configuration": inner})])})),
        3 => (configuration(&["template"], true), option::of(traffic(&["name", "tag"])))
            .prop_map(|(inline, traffic)| merged(traffic.into_iter().chain([inline]))),
    ]
}

fn written() -> impl Strategy<Value = Value> {
    let spec = prop_oneof![
        4 => (Just("Service"), old_service()),
        1 => (Just("Configuration"), old_configuration()),
        1 => (Just("Revision"), revision(true)),
        1 => (Just("Route"), traffic(&["name", "tag"])),
    ];
    (spec, select(optional(json!({"generation": 1}))), select(optional(json!({"annotations": {"a": "b"}})))).prop_map(
        |((kind, spec), generation, annotations)| {
            let mut object = object(API_VERSION, kind, merged([spec, generation]));
            object["metadata"] = merged([object["metadata"].take(), annotations]);
            object
        },
    )
}

fn stored() -> impl Strategy<Value = Value> {
    let service = (configuration(&["template"], false), option::of(traffic(&["tag"]))).prop_map(|(inline, traffic)| {
        let mut spec: ServiceSpec = serde_json::from_value(merged(traffic.into_iter().chain([inline]))).unwrap();
        defaults::service(&mut spec, None, &Default::default(), &Config::default());
        json!(spec)
    });
    let spec = prop_oneof![
        (Just("Service"), service),
        (Just("Configuration"), configuration(&["template"], false)),
        (Just("Revision"), revision(false)),
        (Just("Route"), traffic(&["tag"])),
    ];
    let status = any_of(vec![
        optional(json!({"url": "https://app.example.com:8443", "address": {"url": "http://app.own.svc"}})),
        optional(json!({"traffic": [{"tag": "a", "url": "http://a"}, {"percent": 100}]})),
        optional(json!({"containerStatuses": [{"imageDigest": "app@sha256:0"}]})),
    ]);
    (spec, status)
        .prop_map(|((kind, spec), status)| merged([object(STORED_API_VERSION, kind, spec), json!({"status": status})]))
}

/// The pointer to every value.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.replace('/', "~1"), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|(name, child)| pointers(child, &format!("{at}/{name}"))).chain([at.into()]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 512, ..ProptestConfig::default() })]

    #[test]
    fn what_was_written_is_read_back(written in written()) {
        prop_assert!(admit(&mut written.clone(), None).is_ok());
        prop_assert_eq!(&after(from_v1, &after(to_v1, &written)), &written);
    }

    #[test]
    fn what_is_stored_survives_an_older_client(stored in prop_oneof![stored(), written().prop_map(|it| after(to_v1, &it))]) {
        let shown = after(from_v1, &stored);
        prop_assert!(admit(&mut shown.clone(), None).is_ok());
        prop_assert_eq!(after(to_v1, &shown), stored);
    }

    #[test]
    fn v1_knows_every_converted_field_and_its_defaults_keep_the_form(spec in old_service()) {
        let mut stored = after(to_v1, &service(spec.clone()));
        let mut typed: Service = serde_json::from_value(stored.clone()).unwrap();
        defaults::service(&mut typed.spec, None, &typed.metadata, &Config::default());
        let converted = std::mem::replace(&mut stored["spec"], json!(typed.spec));
        let shown = after(merging::from_v1, &stored);
        for (before, after) in [(&converted, &stored["spec"]), (&spec, &shown["spec"])] {
            let lost = pointers(before, "").into_iter().find(|pointer| after.pointer(pointer).is_none());
            prop_assert_eq!(lost, None);
        }
        prop_assert_eq!(after(merging::to_v1, &shown), stored);
    }

    #[test]
    fn damaged_objects_are_converted_too(
        written in written(),
        is_stored: bool,
        index: prop::sample::Index,
        junk in select(vec![json!(null), json!(i64::MIN), json!("é"), json!([]), json!([1, 2]), json!({}), json!({"a": 1})]),
    ) {
        let mut object = if is_stored { after(to_v1, &written) } else { written };
        let mut candidates = pointers(&object, "");
        candidates.retain(|index| !["", "/apiVersion", "/kind"].contains(&index.as_str()));
        *object.pointer_mut(index.get::<String>(&candidates)).unwrap() = junk;
        let shown = after(merging::from_v1, &object);
        prop_assert_eq!(&shown["apiVersion"], API_VERSION);
        prop_assert_eq!(&after(merging::to_v1, &shown)["apiVersion"], STORED_API_VERSION);
        if let Err(faults) = admit(&mut shown.clone(), Some(&service(json!({"manual": {}})))) {
            prop_assert!(ErrorPaths::of(&shown).reword(&faults.to_string()).starts_with("spec"));
        }
    }
}
