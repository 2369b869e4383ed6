//! What `ebb plugin tune` prints goes into a manifest as it is.

use serde_json::Value;

use crate::harness::{Home, assert_has};

#[test]
fn the_printed_annotations_are_applied() {
    let home = Home::new();
    let _up = home.up(&[]);
    let words = "plugin tune schedule --pattern steady --length 2m --request-time 10ms --goal p50=1s --trials 2";
    let settings = ["--set", "ebb.dev/standby=none", "--set", "schedule=0 8 * * mon-fri = 1; @daily = 0"];
    let printed = home.output(&Vec::from_iter(words.split(' ').chain(settings)));
    let (_, pasted) = printed.split_once("\nmetadata:\n").unwrap();
    assert_has(pasted, "autoscaling.ebb.dev/");
    let pod = "    spec: {runtimeClassName: wasm, containers: [{image: 'bundled://hello'}]}";
    home.apply(format!("apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata:\n  name: hello\n{pasted}{pod}\n"));

    let status: Value = serde_json::from_str(&home.output(&["status", "-o", "json"])).unwrap();
    let revision = &status["services"][0]["revisions"][0];
    assert_eq!((revision["policy"].as_str(), &revision["policyTrouble"]), (Some("schedule"), &Value::Null));
}
