//! What holds for any manifest, however wrong.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::keys;

/// An object that has each of these fields or lacks it.
fn object(fields: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let fields = fields.into_iter().map(|(name, value)| prop::option::of(value.prop_map(move |value| (name, value))));
    Vec::from_iter(fields).prop_map(|fields| fields.into_iter().flatten().collect()).boxed()
}

fn list(item: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
    vec(item, 0..4).prop_map(Value::from).boxed()
}

fn text() -> BoxedStrategy<Value> {
    let edge_cases = [
        "",
        "a",
        "user-container",
        "user-container-0",
        "h2c",
        "/",
        "/a",
        "1",
        "-1",
        "0.5",
        "1e400",
        "9Ei",
        "5s",
        "9999999h",
    ];
    prop_oneof![4 => select(edge_cases.to_vec()).prop_map(Value::from), 1 => ".{0,70}".prop_map(Value::from)].boxed()
}

fn number() -> BoxedStrategy<Value> {
    select(vec![i32::MIN, -1, 0, 1, 80, 100, 8022, i32::MAX]).prop_map(Value::from).boxed()
}

fn long_number() -> BoxedStrategy<Value> {
    prop_oneof![number(), select(vec![i64::MIN, i64::MAX]).prop_map(Value::from)].boxed()
}

fn flag() -> BoxedStrategy<Value> {
    any::<bool>().prop_map(Value::from).boxed()
}

fn container() -> BoxedStrategy<Value> {
    let action = || object(vec![("port", prop_oneof![number(), text()].boxed())]);
    let probe = || {
        object(vec![
            ("httpGet", action()),
            ("tcpSocket", action()),
            ("periodSeconds", number()),
            ("successThreshold", number()),
        ])
    };
    let amounts = || object(vec![("cpu", text()), ("memory", text())]);
    object(vec![
        ("name", text()),
        ("image", text()),
        ("env", list(object(vec![("name", text()), ("valueFrom", object(vec![("fieldRef", object(vec![]))]))]))),
        ("ports", list(object(vec![("name", text()), ("containerPort", number())]))),
        ("readinessProbe", probe()),
        ("livenessProbe", probe()),
        ("resources", object(vec![("requests", amounts()), ("limits", amounts())])),
        ("securityContext", object(vec![("runAsUser", long_number()), ("runAsNonRoot", flag())])),
        ("volumeMounts", list(object(vec![("name", text()), ("mountPath", text()), ("readOnly", flag())]))),
    ])
}

fn service() -> impl Strategy<Value = Service> {
    let volume =
        object(vec![("name", text()), ("emptyDir", object(vec![("sizeLimit", text())])), ("secret", object(vec![]))]);
    let pod = object(vec![
        ("containers", list(container())),
        ("initContainers", list(container())),
        ("volumes", list(volume)),
        ("runtimeClassName", prop_oneof![text(), Just(json!("wasm"))].boxed()),
        ("containerConcurrency", long_number()),
        ("timeoutSeconds", long_number()),
        ("idleTimeoutSeconds", long_number()),
    ]);
    let metadata = || {
        let keys = [keys::MIN_SCALE, keys::MAX_SCALE, keys::PROGRESS_DEADLINE, keys::ROLLOUT_DURATION];
        object(vec![("name", text()), ("annotations", object(keys.map(|key| (key.preferred(), text())).into()))])
    };
    let target =
        object(vec![("tag", text()), ("revisionName", text()), ("latestRevision", flag()), ("percent", long_number())]);
    let spec =
        object(vec![("template", object(vec![("metadata", metadata()), ("spec", pod)])), ("traffic", list(target))]);
    (metadata(), spec)
        .prop_map(|(metadata, spec)| serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
}

fn config() -> impl Strategy<Value = Config> {
    let settings = vec![
        ("config-defaults", "revision-cpu-limit", "1"),
        ("config-defaults", "revision-cpu-request", "750m"),
        ("config-defaults", "revision-idle-timeout-seconds", "50"),
        ("config-defaults", "container-name-template", "{{.Name}}"),
        ("config-features", "secure-pod-defaults", "enabled"),
        ("config-features", "kubernetes.podspec-init-containers", "enabled"),
    ];
    prop::sample::subsequence(settings, 0..=6).prop_map(|chosen| {
        ["config-defaults", "config-features"].into_iter().fold(Config::default(), |config, map| {
            let own = chosen.iter().filter(|(name, ..)| *name == map);
            config.with_map(map, &own.map(|&(_, key, value)| (key.into(), value.into())).collect()).unwrap()
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn defaulting_twice_is_defaulting_once(mut service in service(), config in config()) {
        defaults::service(&mut service.spec, None, &service.metadata, &config);
        let once = service.spec.clone();
        defaults::service(&mut service.spec, None, &service.metadata, &config);
        prop_assert_eq!(service.spec, once);
    }

    #[test]
    fn validation_ends_with_a_path_for_each_fault(new in service(), old in prop::option::of(service()), config in config()) {
        let mut defaulted = new.clone();
        defaults::service(&mut defaulted.spec, old.as_ref().map(|old| &old.spec), &new.metadata, &config);
        for service in [&new, &defaulted] {
            let faults = Faults::default();
            Validator { config: &config, check_policy: &|_, _, _| {}, faults: &faults }.service(service, old.as_ref());
            for fault in faults.to_string().lines() {
                prop_assert!(fault.starts_with("spec.") || fault.starts_with("metadata."), "{fault}");
            }
        }
    }
}
