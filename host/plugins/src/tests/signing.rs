//! What is in use as keys, signatures, tags and registries change. The registry is real, so the clock runs.

use std::{fs, sync::Arc, time::Duration};

use ebb_api::config::{Config, PLUGIN_KEYS, PluginKeys};
use ebb_registry::digest;
use ebb_testing::{FakeApi, FakeRegistry, Signer};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::fixture::{Controller, POLICY, TRANSLATOR, put_component, source};

const NAME: &str = "custom";

fn update() -> &'static [u8] {
    ebb_policy::bundled::component("kpa").unwrap()
}

struct Fixture {
    controller: Controller,
    registry: FakeRegistry,
    folder: TempDir,
    /// The keys `a` and `b`.
    signers: [Signer; 2],
}

impl Fixture {
    async fn new(keys: &str) -> Self {
        ebb_net::tls::provider();
        let (api, folder) = (FakeApi::new(), tempfile::tempdir().unwrap());
        let controller = Controller::start_with(&api, api.environment(), Some(folder.path().to_owned().into())).await;
        let (registry, signers) = (FakeRegistry::start(true).await, [(); 2].map(|()| Signer::generate()));
        let fixture = Self { controller, registry, folder, signers };
        fixture.name_keys(keys);
        fixture
    }

    fn signer(&self, name: char) -> &Signer {
        &self.signers[usize::from(name == 'b')]
    }

    fn config(&self, keys: &str) -> Config {
        let entries = keys.chars().map(|name| (name.into(), self.signer(name).public_key())).collect();
        Config::default().with_map(PLUGIN_KEYS, &entries).unwrap()
    }

    fn name_keys(&self, keys: &str) {
        self.controller.cluster.config.send_replace(Arc::new(self.config(keys)));
    }

    /// Moves the tag.
    fn push(&self, component: &[u8], keys: &str) {
        let subject = self.registry.push("v1", component);
        keys.chars().for_each(|name| self.registry.attach(&subject, &self.signer(name).bundle(&subject)));
    }

    fn spec(&self) -> Value {
        json!({"source": {"image": format!("{}:v1", self.registry.repository)}})
    }

    async fn install(&self, signed_by: &str) {
        self.push(POLICY, signed_by);
        self.controller.apply(NAME, self.spec()).await;
        self.until(NAME, "True", "").await;
    }

    /// Returns once the status is about what the source holds now.
    async fn reload(&self) {
        let api = &self.controller.api;
        let value = api.get("Plugin", NAME)["metadata"]["resourceVersion"].take();
        api.patch("Plugin", NAME, json!({"metadata": {"annotations": {"ebb.dev/reload": value}}}));
        self.wait(NAME, |status| status["annotations"]["ebb.dev/reload"] == value).await;
    }

    /// The conditions are removed, so that those of the new controller can be told from the old ones.
    async fn restart(self, keys: &str) -> Self {
        let (config, Self { controller, registry, folder, signers }) = (self.config(keys), self);
        let api = controller.api.clone();
        drop(controller);
        api.patch("Plugin", NAME, json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
        let path = Some(folder.path().to_owned().into());
        let controller = Controller::start_configured(&api, api.environment(), path, config).await;
        Self { controller, registry, folder, signers }
    }

    async fn wait(&self, name: &str, is_met: impl Fn(&Value) -> bool) {
        let met = async {
            while !is_met(&self.controller.status(name)) {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(Duration::from_secs(120), met).await.unwrap_or_else(|_| panic!("{}", self.controller.status(name)));
    }

    async fn until(&self, name: &str, state: &str, cause: &str) {
        let is_met = |ready: String| ready.starts_with(state) && ready.contains(cause);
        self.wait(name, |status| status["conditions"].is_array() && is_met(self.controller.ready(name))).await;
    }

    #[track_caller]
    fn assert_in_use(&self, component: Option<&[u8]>, signed_by: &str) {
        let status = self.controller.status(NAME);
        let signers = status["signedBy"].as_array().into_iter().flatten().filter_map(Value::as_str);
        assert_eq!((&status["digest"], &*String::from_iter(signers)), (&json!(component.map(digest)), signed_by));
        assert_eq!(self.controller.plugins.policies.get(NAME).unwrap().policy().is_ok(), component.is_some());
    }
}

#[tokio::test]
async fn a_plugin_is_not_even_downloaded_until_a_named_key_signs_it() {
    let fixture = Fixture::new("a").await;
    fixture.push(POLICY, "");
    fixture.controller.apply(NAME, fixture.spec()).await;
    fixture.until(NAME, "False NotLoaded", "is not signed").await;
    assert!(!fixture.registry.take_requests().contains(&"GET blobs".into()));
    fixture.push(POLICY, "b");
    fixture.until(NAME, "False NotLoaded", "is signed, but not by a key of config-plugin-keys (a)").await;
    fixture.assert_in_use(None, "");
    fixture.push(POLICY, "a");
    fixture.until(NAME, "True", "").await;
    fixture.assert_in_use(Some(POLICY), "a");
}

#[tokio::test]
async fn a_refused_update_leaves_the_old_version_in_use_even_in_a_new_pod() {
    let mut fixture = Fixture::new("a").await;
    fixture.install("a").await;
    fixture.push(update(), "");
    fixture.reload().await;
    fixture.controller.assert_failed(NAME, "UpdateFailed", "is not signed");
    fixture.assert_in_use(Some(POLICY), "a");
    for has_copy in [true, false] {
        if !has_copy {
            fs::remove_dir_all(fixture.folder.path()).unwrap();
        }
        fixture = fixture.restart("a").await;
        fixture.until(NAME, "False UpdateFailed", "is not signed").await;
        fixture.assert_in_use(Some(POLICY), "a");
    }
    fixture.push(update(), "a");
    fixture.until(NAME, "True", "").await;
    fixture.assert_in_use(Some(update()), "a");
}

#[tokio::test]
async fn a_status_that_names_an_unsigned_image_does_not_get_it_loaded() {
    let fixture = Fixture::new("a").await;
    let unsigned = format!("{}@{}", fixture.registry.repository, fixture.registry.push("old", update()));
    fixture.push(POLICY, "");
    fixture.controller.apply(NAME, fixture.spec()).await;
    fixture.until(NAME, "False NotLoaded", "is not signed").await;
    fixture.controller.api.patch("Plugin", NAME, json!({"status": {"signedImage": unsigned, "signedBy": ["a"]}}));
    fixture.reload().await;
    fixture.assert_in_use(None, "");
}

#[tokio::test]
async fn with_the_registry_down_a_copy_starts_only_if_its_kept_signature_is_by_a_named_key() {
    for (keys_before, keys_after, starts) in [("a", "a", true), ("a", "b", false), ("", "a", false)] {
        let fixture = Fixture::new(keys_before).await;
        fixture.install("a").await;
        fixture.registry.set_down(true);
        let fixture = fixture.restart(keys_after).await;
        let (state, cause) = if starts { ("False UpdateFailed", "503") } else { ("False NotLoaded", "is not allowed") };
        fixture.until(NAME, state, cause).await;
        fixture.assert_in_use(starts.then_some(POLICY), if starts { "a" } else { "" });
    }
}

#[tokio::test]
async fn a_copy_cannot_borrow_the_signature_of_another_component() {
    let fixture = Fixture::new("a").await;
    fixture.install("a").await;
    fixture.registry.set_down(true);
    fs::write(fixture.folder.path().join("custom.wasm"), update()).unwrap();
    let api = fixture.controller.api.clone();
    // No await lies between this and the end of the old controller, which would correct it.
    api.patch("Plugin", NAME, json!({"status": {"digest": digest(update())}}));
    let fixture = fixture.restart("a").await;
    fixture.until(NAME, "False NotLoaded", "is not allowed").await;
    fixture.assert_in_use(None, "");
}

#[tokio::test]
async fn the_first_key_unloads_an_unsigned_plugin_but_not_during_an_outage() {
    for signed_by in ["a", ""] {
        let fixture = Fixture::new("").await;
        fixture.install(signed_by).await;
        fixture.registry.set_down(true);
        fixture.name_keys("a");
        fixture.until(NAME, "False NotVerified", "503").await;
        fixture.assert_in_use(Some(POLICY), "");

        fixture.registry.set_down(false);
        fixture.reload().await;
        fixture.until(NAME, if signed_by.is_empty() { "False NotLoaded" } else { "True" }, "").await;
        fixture.assert_in_use(Some(POLICY).filter(|_| !signed_by.is_empty()), signed_by);
    }
}

#[tokio::test]
async fn keys_are_rotated_with_no_gap_and_a_removed_key_unloads_even_during_an_outage() {
    let fixture = Fixture::new("a").await;
    fixture.install("a").await;
    let policy = || fixture.controller.plugins.policies.get(NAME).unwrap();
    let before = policy();
    // The version in use gets the new signature, though the tag has left it.
    fixture.push(POLICY, "b");
    fixture.push(update(), "");
    fixture.name_keys("b");
    fixture.until(NAME, "False UpdateFailed", "is not signed").await;
    fixture.assert_in_use(Some(POLICY), "b");

    fixture.registry.set_down(true);
    fixture.name_keys("ab");
    fixture.until(NAME, "False UpdateFailed", "503").await;
    fixture.assert_in_use(Some(POLICY), "ab");
    assert!(Arc::ptr_eq(&before, &policy()));

    let stranger = [("c".into(), Signer::generate().public_key())].into();
    fixture
        .controller
        .cluster
        .config
        .send_replace(Arc::new(Config::default().with_map(PLUGIN_KEYS, &stranger).unwrap()));
    fixture.until(NAME, "False NotLoaded", "The version from before is not allowed").await;
    fixture.assert_in_use(None, "");

    fixture.registry.set_down(false);
    fixture.name_keys("a");
    fixture.until(NAME, "False UpdateFailed", "is not signed").await;
    fixture.assert_in_use(Some(POLICY), "a");
}

#[tokio::test]
async fn a_plugin_whose_source_is_removed_still_follows_the_keys() {
    let fixture = Fixture::new("a").await;
    fixture.install("a").await;
    fixture.controller.apply(NAME, json!({})).await;
    fixture.until(NAME, "False UpdateFailed", "no bundled plugin has this name").await;
    fixture.name_keys("b");
    fixture.until(NAME, "False NotLoaded", "not by a key").await;
    fixture.assert_in_use(None, "");
}

#[tokio::test]
async fn config_maps_and_files_are_refused_and_bundled_plugins_need_no_signature() {
    let fixture = Fixture::new("").await;
    let Controller { api, plugins, .. } = &fixture.controller;
    put_component(api, "policy", POLICY);
    put_component(api, "class", TRANSLATOR);
    let class = json!({"source": source("class"), "configuration": {"gateway": "edge/envoy"}});
    for (name, spec) in [("hpa", json!({"source": source("policy")})), ("edge", class)] {
        fixture.controller.apply(name, spec).await;
        fixture.wait(name, |status| status["source"].as_str().is_some_and(|source| source != "bundled")).await;
        fixture.until(name, "True", "").await;
    }
    assert!(plugins.policies.get("hpa").unwrap().callee().is_third_party);

    fixture.name_keys("a");
    fixture.controller.apply(NAME, json!({"source": {"file": "/policy.wasm"}})).await;
    for name in ["hpa", "edge", NAME] {
        fixture.until(name, "False NotLoaded", "a ConfigMap or a file has no signature").await;
    }
    assert!(!plugins.policies.get("hpa").unwrap().callee().is_third_party);
    assert!(plugins.classes.get("edge").unwrap().translator().is_err());
    assert_eq!(fixture.controller.ready("kpa"), "True");

    fixture.name_keys("");
    fixture.until("edge", "True", "").await;
}

#[tokio::test]
async fn keys_that_cannot_be_read_allow_nothing() {
    let fixture = Fixture::new("").await;
    fixture.install("a").await;
    fixture.controller.cluster.config.send_modify(|config| Arc::make_mut(config).plugin_keys = PluginKeys::Unreadable);
    fixture.until(NAME, "False NotLoaded", "config-plugin-keys is invalid").await;
    fixture.reload().await;
    fixture.assert_in_use(None, "");
}
