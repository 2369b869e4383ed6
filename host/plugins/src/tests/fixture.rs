//! A leading controller that runs only this crate's loops.

use std::sync::{Arc, LazyLock};

use ebb_api::{SYSTEM_NAMESPACE, config::Config};
use ebb_kube::{Cluster, Environment, Tasks};
use ebb_sandbox::Sandbox;
use ebb_testing::{FakeApi, settle};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::Plugins;

// The examples, as a third party built them.
pub const POLICY: &[u8] = include_bytes!("../../../sandbox/tests/fixtures/0.1.0/autoscaler.wasm");
pub const TRANSLATOR: &[u8] = include_bytes!("../../../sandbox/tests/fixtures/0.1.0/ingress.wasm");
pub const ADAPTER: &[u8] = include_bytes!("../../../sandbox/tests/fixtures/0.1.0/build.wasm");

pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(sandbox);

/// Compiling takes seconds, so all tests share compiled code, in a folder beside the test program.
fn sandbox() -> Sandbox {
    Sandbox::new(Some(ebb_testing::code_cache().into())).unwrap()
}

pub fn plugin(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": name}, "spec": spec})
}

pub fn source(config_map: &str) -> Value {
    json!({"configMap": {"name": config_map, "key": "plugin.wasm"}})
}

pub fn put_component(api: &FakeApi, config_map: &str, component: &[u8]) {
    let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": config_map});
    let data = json!({"plugin.wasm": ByteString(component.into())});
    api.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data}));
}

pub struct Controller {
    pub api: FakeApi,
    pub plugins: Arc<Plugins>,
    pub cluster: Arc<Cluster>,
    _tasks: Tasks,
}

impl Controller {
    pub async fn start(api: &FakeApi) -> Self {
        Self::start_with(api, api.environment(), None).await
    }

    pub async fn start_with(api: &FakeApi, environment: Environment, folder: Option<ebb_sandbox::CacheDir>) -> Self {
        Self::start_configured(api, environment, folder, Config::default()).await
    }

    pub async fn start_configured(
        api: &FakeApi,
        environment: Environment,
        folder: Option<ebb_sandbox::CacheDir>,
        config: Config,
    ) -> Self {
        let (cluster, mut tasks) = api.cluster_in(environment).await;
        cluster.config.send_replace(Arc::new(config));
        // A sandbox of its own, so that its usage shows what this controller has loaded.
        let plugins = Plugins::new(cluster.clone(), sandbox(), folder).unwrap();
        let loops = plugins.clone();
        tasks.spawn("the loops", async move { _ = tokio::join!(loops.run(), loops.lead()) });
        settle().await;
        Self { api: api.clone(), plugins, cluster, _tasks: tasks }
    }

    /// Creates a Plugin, or replaces its spec.
    pub async fn apply(&self, name: &str, spec: Value) {
        let mut plugin = plugin(name, spec);
        plugin["status"] = self.status(name);
        self.api.put(plugin);
        settle().await;
    }

    pub fn status(&self, name: &str) -> Value {
        self.api.get("Plugin", name)["status"].clone()
    }

    pub fn condition(&self, name: &str, condition: &str) -> Value {
        let status = self.status(name);
        status["conditions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["type"] == condition)
            .cloned()
            .unwrap_or_default()
    }

    /// The condition Ready, such as `True` or `False NotLoaded MESSAGE`.
    pub fn ready(&self, name: &str) -> String {
        let ready = self.condition(name, "Ready");
        Vec::from_iter(["status", "reason", "message"].iter().filter_map(|field| ready[field].as_str())).join(" ")
    }

    #[track_caller]
    pub fn assert_failed(&self, name: &str, reason: &str, cause: &str) {
        let ready = self.ready(name);
        assert!(ready.starts_with(&format!("False {reason} ")) && ready.contains(cause), "{cause:?} in {ready:?}");
    }

    /// The worlds whose registries hold this name.
    pub fn worlds_of(&self, name: &str) -> Vec<&'static str> {
        let Plugins { policies, classes, adapters, .. } = &*self.plugins;
        let worlds = [
            policies.get(name).map(|_| "autoscaler"),
            classes.get(name).map(|_| "ingress"),
            adapters.get(name).map(|_| "build"),
        ];
        worlds.into_iter().flatten().collect()
    }
}
