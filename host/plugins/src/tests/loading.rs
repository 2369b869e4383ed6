//! Plugins and their sources go in, and statuses and registries come out.

use std::{fs, sync::Arc, time::Duration};

use ebb_api::config::Config;
use ebb_testing::{FakeApi, settle};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::fixture::{ADAPTER, Controller, POLICY, TRANSLATOR, plugin, put_component, source};

fn digest(component: &[u8]) -> String {
    ebb_registry::digest(component)
}

fn bundled_policy(name: &str) -> &'static [u8] {
    ebb_policy::bundled::component(name).unwrap()
}

fn grant(kind: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "access": "Own"})
}

#[tokio::test(start_paused = true)]
async fn bundled_plugins_are_listed_without_being_compiled_and_come_back() {
    let controller = Controller::start(&FakeApi::new()).await;
    for (name, kind, interface) in [
        ("predictive", "autoscaler", "ebb:plugin/policy@0.1.0"),
        ("kourier", "ingress", "ebb:plugin/translator@0.1.0"),
        ("job", "build", "ebb:plugin/adapter@0.1.0"),
    ] {
        controller.api.remove("Plugin", name);
        settle().await;
        let status = controller.status(name);
        assert_eq!(json!([status["source"], status["kind"], status["interface"]]), json!(["bundled", kind, interface]));
        assert_eq!((controller.ready(name), controller.worlds_of(name)), ("True".into(), vec![kind]));
    }
    assert_eq!(controller.status("predictive")["digest"], digest(bundled_policy("predictive")));
    assert_eq!(Vec::from_iter(controller.plugins.sandbox.usage().into_iter().map(|(name, _)| name)), ["kpa"]);

    controller.api.take_writes();
    sleep(Duration::from_secs(600)).await;
    assert_eq!(controller.api.take_summary(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_component_goes_to_the_registry_of_its_world_until_its_plugin_is_deleted() {
    let controller = Controller::start(&FakeApi::new()).await;
    for (component, configuration, world) in [
        (POLICY, json!({}), "autoscaler"),
        (TRANSLATOR, json!({"gateway": "edge/envoy"}), "ingress"),
        (ADAPTER, json!({}), "build"),
    ] {
        put_component(&controller.api, "code", component);
        controller.apply("custom", json!({"source": source("code"), "configuration": configuration})).await;
        let status = controller.status("custom");
        assert_eq!(
            json!([status["source"], status["kind"], status["digest"]]),
            json!(["configmap/code", world, digest(component)])
        );
        assert_eq!((controller.ready("custom"), controller.worlds_of("custom")), ("True".into(), vec![world]));

        controller.api.remove("Plugin", "custom");
        settle().await;
        assert_eq!(controller.worlds_of("custom"), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plugin_that_does_not_load_says_why_and_has_a_placeholder() {
    let controller = Controller::start(&FakeApi::new()).await;
    for (map, component) in [("policy", POLICY), ("translator", TRANSLATOR), ("adapter", ADAPTER), ("text", b"hello")] {
        put_component(&controller.api, map, component);
    }
    let endpoint = json!({"name": "a", "url": "http://example.com"});
    for (index, (spec, cause)) in [
        (json!({}), "no bundled plugin has this name"),
        (json!({"source": source("absent")}), r#"there is no ConfigMap "absent""#),
        (json!({"source": {"file": "/policy.wasm"}}), "only `ebb up` reads files"),
        (json!({"source": source("text")}), "it has no WebAssembly header"),
        (json!({"source": source("policy"), "digest": digest(b"")}), "and spec.digest asks for"),
        (json!({"source": source("policy"), "grants": [grant("A")]}), "remove spec.grants"),
        (json!({"source": source("adapter"), "metricEndpoints": [endpoint]}), "remove spec.metricEndpoints"),
        (json!({"source": source("translator")}), "refuses its configuration: gateway: must be"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("case-{index}");
        controller.apply(&name, spec).await;
        controller.assert_failed(&name, "NotLoaded", cause);
        assert_eq!(controller.status(&name)["digest"], Value::Null);
        let expected = format!("it has not loaded; `kubectl describe plugin {name}` says why");
        assert_eq!(controller.plugins.policies.get(&name).unwrap().policy().err(), Some(&*expected));
    }

    put_component(&controller.api, "absent", ADAPTER);
    settle().await;
    assert_eq!((controller.ready("case-1"), controller.worlds_of("case-1")), ("True".into(), vec!["build"]));
}

#[tokio::test(start_paused = true)]
async fn a_broken_update_leaves_the_old_version_in_use() {
    let controller = Controller::start(&FakeApi::new()).await;
    let (first, second) = (bundled_policy("kpa"), POLICY);
    for (map, component) in
        [("first", first), ("second", second), ("translator", TRANSLATOR), ("empty", b"\0asm\x0d\0\x01\0")]
    {
        put_component(&controller.api, map, component);
    }
    controller.apply("custom", json!({"source": source("first"), "digest": digest(first)})).await;
    for (spec, cause) in [
        (json!({"source": source("second"), "digest": digest(first)}), "and spec.digest asks for"),
        (json!({"source": source("empty")}), "but exports nothing"),
        (
            json!({"source": source("translator")}),
            "is of the world ingress, and this Plugin is of the world autoscaler",
        ),
        (json!({"source": source("absent")}), "there is no ConfigMap"),
        (json!({"source": source("second"), "configuration": {"spar": "1"}}), "spar: is not a parameter"),
        (json!({"source": source("second"), "configuration": {"spare": "x"}}), "spare: must be a whole"),
        (json!({}), "no bundled plugin has this name"),
    ] {
        controller.apply("custom", spec).await;
        controller.assert_failed("custom", "UpdateFailed", cause);
        assert_eq!(controller.status("custom")["digest"], digest(first));
        assert!(controller.plugins.policies.get("custom").unwrap().policy().is_ok(), "{cause}");
    }

    let changes = controller.plugins.policies.changes();
    controller.apply("custom", json!({"source": source("second"), "configuration": {"spare": "2"}})).await;
    assert_eq!(
        (controller.ready("custom"), &controller.status("custom")["digest"]),
        ("True".into(), &json!(digest(second)))
    );
    assert!(changes.has_changed().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_grant_is_taken_away_even_by_a_broken_update() {
    let controller = Controller::start(&FakeApi::new()).await;
    put_component(&controller.api, "code", TRANSLATOR);
    let spec =
        |map, grants| json!({"source": source(map), "configuration": {"gateway": "edge/envoy"}, "grants": grants});
    controller.apply("edge", spec("code", json!([grant("Kept"), grant("Revoked")]))).await;
    controller.apply("edge", spec("absent", json!([grant("Kept")]))).await;
    controller.assert_failed("edge", "UpdateFailed", "there is no ConfigMap");
    let class = controller.plugins.classes.get("edge").unwrap();
    assert_eq!(Vec::from_iter(class.grants.written_kinds().map(|(_, kind)| kind)), ["Kept"]);
    assert!(class.translator().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_bundled_plugin_stays_in_use_with_a_wrong_spec() {
    let controller = Controller::start(&FakeApi::new()).await;
    put_component(&controller.api, "adapter", ADAPTER);
    controller.apply("kpa", json!({"configuration": {"stable-window": "30s"}})).await;
    for (name, spec, cause) in [
        ("kpa", json!({"configuration": {"stable-window": "soon"}}), "it refuses its configuration: stable-window"),
        ("hpa", json!({"digest": digest(b"")}), "a bundled plugin changes with ebb"),
        ("hpa", json!({"source": source("adapter")}), "this Plugin is of the world autoscaler"),
        ("job", json!({"grants": [grant("A")]}), "remove spec.grants"),
        ("kourier", json!({"configuration": {"a": "b"}}), "its settings are in its config map"),
    ] {
        controller.apply(name, spec).await;
        controller.assert_failed(name, "UpdateFailed", cause);
        assert_eq!(controller.worlds_of(name).len(), 1);
    }
    let settings =
        controller.plugins.policies.get("kpa").unwrap().settings(&Config::default().autoscaler, &[].into(), 0);
    assert!(settings.configuration.contains(&("stable-window".into(), "30s".into())), "{settings:?}");
}

#[tokio::test(start_paused = true)]
async fn a_source_replaces_a_bundled_policy_but_not_the_fallback() {
    let controller = Controller::start(&FakeApi::new()).await;
    let policies = &controller.plugins.policies;
    let is_fallback = || Arc::ptr_eq(policies.get("kpa").unwrap().policy().unwrap(), &policies.kpa);
    put_component(&controller.api, "code", POLICY);
    controller.apply("kpa", json!({"source": source("code")})).await;
    assert!(!is_fallback() && policies.get("kpa").unwrap().callee().is_third_party);
    controller.apply("kpa", json!({})).await;
    assert!(is_fallback() && !policies.get("kpa").unwrap().callee().is_third_party);
}

#[tokio::test(start_paused = true)]
async fn a_bundled_class_returns_when_a_source_that_never_loaded_is_removed() {
    let api = FakeApi::new();
    let mut kourier = plugin("kourier", json!({"source": source("absent")}));
    kourier["status"] = json!({"kind": "ingress"});
    api.put(kourier);
    let controller = Controller::start(&api).await;
    let class = || controller.plugins.classes.get("kourier").unwrap();
    assert!(class().translator().err().unwrap().message.contains("it has not loaded"));
    controller.apply("kourier", json!({})).await;
    assert_eq!((controller.ready("kourier"), class().settings_location()), ("True".into(), "config-kourier".into()));
}

#[tokio::test(start_paused = true)]
async fn a_restart_does_not_need_the_source() {
    let (api, folder) = (FakeApi::new(), tempfile::tempdir().unwrap());
    let start = || Controller::start_with(&api, api.environment(), Some(folder.path().to_owned().into()));
    put_component(&api, "code", POLICY);
    start().await.apply("custom", json!({"source": source("code")})).await;

    api.remove("ConfigMap", "code");
    let controller = start().await;
    assert!(controller.plugins.policies.get("custom").unwrap().policy().is_ok());
    assert_eq!(controller.ready("custom"), "True");
    assert_eq!(controller.condition("custom", "SourceAvailable")["reason"], "SourceUnavailable");

    put_component(&api, "code", POLICY);
    settle().await;
    assert_eq!(controller.condition("custom", "SourceAvailable"), Value::Null);
    api.remove("Plugin", "custom");
    settle().await;
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_file_is_loaded_again_when_it_changes_and_a_reload_is_acknowledged() {
    let (api, file) = (FakeApi::new(), tempfile::NamedTempFile::new().unwrap());
    let mut environment = api.environment();
    environment.capabilities.reads_local_files = true;
    let controller = Controller::start_with(&api, environment, None).await;
    controller.apply("custom", json!({"source": {"file": file.path()}})).await;
    for component in [POLICY, bundled_policy("kpa")] {
        fs::write(&file, component).unwrap();
        sleep(Duration::from_secs(2)).await;
        assert_eq!(controller.status("custom")["digest"], digest(component));
    }
    api.patch("Plugin", "custom", json!({"metadata": {"annotations": {"ebb.dev/reload": "1"}}}));
    settle().await;
    assert_eq!(controller.status("custom")["annotations"], json!({"ebb.dev/reload": "1"}));
}
