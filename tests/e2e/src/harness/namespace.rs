//! Acting in one namespace.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    App, HttpClient, environment, eventually,
    kubectl::{CommandLine, kubectl},
    object::{Object, items, text},
};

#[derive(Clone)]
pub struct Namespace {
    pub name: String,
}

impl Namespace {
    pub fn kubectl(&self, words: &str) -> CommandLine {
        kubectl(&format!("--namespace={} {words}", self.name))
    }

    pub fn object(&self, kind: &str, name: &str) -> Object {
        Object { namespace: self.clone(), kind: kind.into(), name: name.into() }
    }

    #[track_caller]
    pub fn apply(&self, manifest: impl ToString) {
        self.kubectl("apply").manifest(manifest).run();
    }

    /// Applies a Service and waits until it is Ready.
    #[track_caller]
    pub fn deploy(&self, app: &App) -> HttpClient {
        self.apply(app);
        HttpClient::at(text(&self.object("ksvc", app.name()).until_ready()["status"]["url"]))
    }

    /// Waits until exactly `count` pods match, terminating ones included, and returns them.
    #[track_caller]
    pub fn until_pods(&self, selector: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} pods match {selector}"), || {
            let list = self.kubectl(&format!("get pods --selector={selector}")).json();
            let pods = items(&list["items"]);
            let names: Vec<_> = pods.iter().map(|pod| text(&pod["metadata"]["name"])).collect();
            ensure!(pods.len() == count, "{names:?}");
            Ok(pods.to_vec())
        })
    }

    /// Waits until a Service has exactly `count` pods, and returns them.
    #[track_caller]
    pub fn until_service_pods(&self, service: &str, count: usize) -> Vec<Value> {
        self.until_pods(&format!("serving.knative.dev/service={service}"), count)
    }

    /// Starts a pod that ebb knows nothing of, to call from, and returns its name.
    #[track_caller]
    pub fn start_caller(&self) -> &'static str {
        self.apply(json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "caller"},
            "spec": {"containers": [{"name": "user-container", "image": environment::pinned_app_image()}]},
        }));
        self.object("pod", "caller").until_ready();
        "caller"
    }

    /// The test app's report, fetched from inside a pod that runs it. Waits for the container, and for DNS.
    #[track_caller]
    pub fn get_from(&self, pod: &str, url: &str) -> Value {
        eventually(&format!("{pod} can fetch {url}"), || -> Result<Value> {
            let exec = self.kubectl(&format!("exec {pod} --container=user-container -- /ebb-test-app get {url}"));
            Ok(serde_json::from_str(&exec.try_run()?)?)
        })
    }
}
