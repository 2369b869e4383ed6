//! Manifests of Services that run the test app.

use std::fmt;

use serde_json::{Value, json};

use super::{environment, items, text};

/// A Service with Knative's defaults, except for what is set here. It displays as its manifest.
#[derive(Clone)]
pub struct App(Value);

impl App {
    pub fn named(name: &str) -> Self {
        Self(json!({
            "apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"template": {"spec": {"containers": [{"image": environment::app_image()}]}}},
        }))
    }

    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    /// Labels the Service.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    /// Annotates the Service.
    pub fn service_annotation(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn traffic(mut self, targets: Value) -> Self {
        self.0["spec"]["traffic"] = targets;
        self
    }

    pub fn build(mut self, build: Value) -> Self {
        self.0["spec"]["build"] = build;
        self
    }

    pub fn revision_name(mut self, name: &str) -> Self {
        self.0["spec"]["template"]["metadata"]["name"] = name.into();
        self
    }

    /// Annotates the template.
    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.0["spec"]["template"]["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Sets one of Knative's autoscaling annotations.
    pub fn scaling(self, key: &str, value: &str) -> Self {
        self.annotation(&format!("autoscaling.knative.dev/{key}"), value)
    }

    /// Runs exactly this many pods.
    pub fn pods(self, count: u32) -> Self {
        self.scaling("min-scale", &count.to_string()).scaling("max-scale", &count.to_string())
    }

    /// Sets a field of the revision's spec.
    pub fn spec(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"]["template"]["spec"][field] = value.into();
        self
    }

    /// Sets a field of the container.
    pub fn container(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"]["template"]["spec"]["containers"][0][field] = value.into();
        self
    }

    /// Makes the container meet `restricted` Pod Security.
    pub fn restricted(self) -> Self {
        let context = json!({
            "allowPrivilegeEscalation": false, "runAsNonRoot": true,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        self.container("securityContext", context)
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        let mut env = items(&self.0["spec"]["template"]["spec"]["containers"][0]["env"]).to_vec();
        env.push(json!({"name": name, "value": value}));
        self.container("env", env)
    }
}

impl fmt::Display for App {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
