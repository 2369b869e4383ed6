//! Each world, from the host's call through the SDK's trait and back.

use ebb_sandbox::{
    autoscaler::{Policy, Sample, Scale, Wake},
    build::{Adapter, ObjectName, Progress, Request},
    ingress::{Gateway, Input, Kingress, Rule, Translator, Visibility},
};

use crate::components::{LONG_TIME_LIMIT, SANDBOX, component, observation};

fn name() -> ObjectName {
    ObjectName { namespace: "default".into(), name: "hello".into() }
}

#[test]
fn autoscaler() {
    let kpa = Policy::load(&SANDBOX, &component("kpa"), LONG_TIME_LIMIT).unwrap();

    let faulty = observation("autoscaling.knative.dev", &[("window", "1s")]);
    assert_eq!(kpa.configure(&faulty.settings).unwrap().unwrap_err()[0].key, "autoscaling.knative.dev/window");

    let mut observation = observation("autoscaling.knative.dev", &[("target", "10"), ("window", "1h")]);
    assert_eq!(kpa.configure(&observation.settings).unwrap().unwrap().history_seconds, 3600);
    let decision = kpa.decide(&observation).unwrap().unwrap();
    assert_eq!((decision.scale, decision.wake), (Scale::Pods(0), Wake::Idle));

    observation.history = vec![Sample { concurrency: 12.4, requests: 1.0 }; 3600];
    let decision = kpa.decide(&observation).unwrap().unwrap();
    assert_eq!((decision.scale, decision.wake), (Scale::Pods(2), Wake::Tick));
    assert_eq!(decision.reason, "concurrency 12.4 over 3600s, target 7 a pod");

    // Only the state remembers the panic.
    observation.history.fill(Sample { concurrency: 1.0, requests: 1.0 });
    observation.pods.desired = 1;
    assert_eq!(kpa.decide(&observation).unwrap().unwrap().scale, Scale::Pods(1));
    observation.state = decision.state;
    assert_eq!(kpa.decide(&observation).unwrap().unwrap().scale, Scale::Pods(2));
}

#[test]
fn ingress() {
    let translator = Translator::load(&SANDBOX, &component("minimal_ingress"), LONG_TIME_LIMIT).unwrap();
    assert_eq!(translator.configure(&vec![]).unwrap().unwrap_err()[0].key, "gateway");
    let configuration = vec![("gateway".into(), "envoy".into())];
    assert_eq!(translator.configure(&configuration).unwrap().unwrap().reads[0].name.as_deref(), Some("envoy"));

    let kingress =
        Kingress { name: name(), uid: "1".into(), labels: vec![], annotations: vec![], rules: vec![], tls: vec![] };
    let mut input =
        Input { kingress, configuration, cluster_domain: "cluster.local".into(), observed: vec![], written: vec![] };
    assert_eq!(translator.translate(&input).unwrap().unwrap_err().reason, "NoRules");

    let visibility = Visibility::ClusterLocal;
    input.kingress.rules.push(Rule { hosts: vec!["hello.default".into()], visibility, paths: vec![] });
    let output = translator.translate(&input).unwrap().unwrap();
    assert_eq!(output.objects, [r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"hello.default"}}"#]);
    assert_eq!(output.gateways, [Gateway { service: name(), visibility, proxy_protocol: false }]);
}

#[test]
fn build() {
    let adapter = Adapter::load(&SANDBOX, &component("minimal_build"), LONG_TIME_LIMIT).unwrap();
    assert_eq!(adapter.kinds().unwrap()[0].kind, "Job");

    let build = r#"{"apiVersion":"batch/v1","kind":"Job","metadata":{}}"#;
    let mut request = Request { name: name(), build: build.into(), image: String::new(), configuration: vec![] };
    assert_eq!(adapter.plan(&request).unwrap().unwrap_err()[0].key, "image");

    request.image = "hello".into();
    let planned = adapter.plan(&request).unwrap().unwrap();
    assert_eq!(planned, [build]);
    assert!(
        matches!(adapter.observe(&request, &[]), Ok(Progress::Running(running)) if running.message == "building hello")
    );
    assert_eq!(adapter.observe(&request, &planned), Ok(Progress::Succeeded(None)));
}
