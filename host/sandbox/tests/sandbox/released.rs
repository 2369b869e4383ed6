//! Components that were built against a released interface still load and answer. Never build them again.

use ebb_sandbox::{
    autoscaler::{Observation, Policy, Scale},
    build::{Adapter, ObjectName, Request},
    ingress::{Input, Kingress, Rule, Translator, Visibility},
};

use crate::components::{LONG_TIME_LIMIT, SANDBOX, observation};

#[test]
fn a_policy_of_0_1_0() {
    let policy = Policy::load(&SANDBOX, include_bytes!("../fixtures/0.1.0/autoscaler.wasm"), LONG_TIME_LIMIT).unwrap();
    let observation = Observation { queued: 11, ..observation("autoscaling.ebb.dev", &[("per-pod", "5")]) };
    assert_eq!(policy.configure(&observation.settings).unwrap().unwrap().history_seconds, 30);
    assert_eq!(policy.decide(&observation).unwrap().unwrap().scale, Scale::Pods(4));
}

#[test]
fn a_translator_of_0_1_0() {
    let translator =
        Translator::load(&SANDBOX, include_bytes!("../fixtures/0.1.0/ingress.wasm"), LONG_TIME_LIMIT).unwrap();
    let rules = vec![Rule { hosts: vec!["shop.example.com".into()], visibility: Visibility::External, paths: vec![] }];
    let kingress = Kingress { name: name(), uid: "1".into(), labels: vec![], annotations: vec![], rules, tls: vec![] };
    let configuration = vec![("gateway".into(), "edge/envoy".into())];
    assert!(translator.configure(&configuration).unwrap().is_ok());
    let input =
        Input { kingress, configuration, cluster_domain: "cluster.local".into(), observed: vec![], written: vec![] };
    assert!(translator.translate(&input).unwrap().unwrap().objects[0].contains("shop.example.com"));
}

#[test]
fn an_adapter_of_0_1_0() {
    let adapter = Adapter::load(&SANDBOX, include_bytes!("../fixtures/0.1.0/build.wasm"), LONG_TIME_LIMIT).unwrap();
    assert_eq!(adapter.kinds().unwrap()[0].kind, "ImageBuild");
    let build = r#"{"spec": {"repository": "https://example.com/shop.git"}}"#.into();
    let request = Request { name: name(), build, image: "example.com/shop".into(), configuration: vec![] };
    assert!(adapter.plan(&request).unwrap().unwrap()[0].contains(r#""output":"example.com/shop""#));
    let done = r#"{"kind": "ImageBuild", "status": {"phase": "Done"}}"#.into();
    assert_eq!(adapter.observe(&request, &[done]).unwrap(), ebb_sandbox::build::Progress::Succeeded(None));
}

fn name() -> ObjectName {
    ObjectName { namespace: "team".into(), name: "shop".into() }
}
