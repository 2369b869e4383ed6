//! Ingress classes. Kourier runs with a real Envoy; the other gateways are not installed.

mod by_hand;
mod kourier;
mod objects;
mod plugins;

use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Test};

pub const CLASS: &str = "networking.knative.dev/ingress.class";

pub fn class(name: &str) -> String {
    format!("{name}.ingress.networking.knative.dev")
}

pub fn app_of(name: &str) -> App {
    App::named("app").service_annotation(CLASS, &class(name))
}

/// How clients reach a test's Services.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    /// By the class `ebb`.
    Direct,
    Kourier,
}

impl Entry {
    pub fn class(self) -> String {
        class(if self == Self::Kourier { "kourier" } else { "ebb" })
    }

    pub fn app(self, name: &str) -> App {
        App::named(name).service_annotation(CLASS, &self.class())
    }

    pub fn client(self, direct: HttpClient) -> HttpClient {
        if self == Self::Kourier { direct.through("KOURIER") } else { direct }
    }
}

fn split(test: &Test, service: &str, percent: u8) -> Value {
    json!({"serviceNamespace": test.name, "serviceName": service, "servicePort": 80, "percent": percent})
}

fn kingress(name: &str, class_name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "annotations": {CLASS: class(class_name)}});
    json!({"apiVersion": "networking.internal.knative.dev/v1alpha1", "kind": "Ingress", "metadata": metadata, "spec": spec})
}

/// A definition that takes anything, and so stands in for a gateway's own.
pub fn definition(group: &str, kind: &str, plural: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}
