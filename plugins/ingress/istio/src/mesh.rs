//! Detects strict mutual TLS, under which an app's sidecars refuse ebb's proxy because the proxy is outside the mesh.

use std::collections::BTreeSet;

use ebb_ingress_kit::{kind, matches_labels, objects_of_kind};
use ebb_sdk::{
    Failure,
    ingress::{Input, Read},
};
use serde_json::Value;

use crate::config::Config;

const AUTHENTICATION: &str = "PeerAuthentication";

/// A policy for the whole mesh is in Istio's root namespace. That is assumed to be istio-system or a gateway's namespace.
pub fn reads(config: &Config) -> Vec<Read> {
    let gateways = config.external.iter().map(|entry| Some(entry.service.namespace.clone()));
    let namespaces: BTreeSet<_> = gateways.chain([None, Some("istio-system".into())]).collect();
    let policies = namespaces.into_iter().map(|namespace| Read {
        kind: kind("security.istio.io/v1", AUTHENTICATION),
        namespace,
        name: None,
    });
    policies.chain([Read { kind: kind("v1", "Namespace"), namespace: None, name: None }]).collect()
}

pub fn strict_mtls_failure(input: &Input) -> Option<Failure> {
    let kingress = &input.kingress;
    let mut splits = kingress.rules.iter().flat_map(|rule| &rule.paths).flat_map(|path| &path.splits);
    splits.find(|split| split.service.name == "ebb-gateway")?;
    // A DomainMapping has no pods. The KIngress of the Route that it names reports the failure.
    ebb_sdk::lookup(&kingress.labels, &["serving.knative.dev/route"])?;
    let labels = &objects_of_kind(&input.observed, "Namespace").next()?["metadata"]["labels"];
    let has_sidecars =
        labels["istio-injection"].as_str().map_or(labels["istio.io/rev"].is_string(), |mode| mode == "enabled");
    if !has_sidecars && labels["istio.io/dataplane-mode"] != "ambient" {
        return None;
    }

    // The narrowest policy that sets a mode decides.
    let scope = |policy: &Value| {
        let (is_same_namespace, selector) =
            (policy["metadata"]["namespace"] == *kingress.name.namespace, &policy["spec"]["selector"]);
        match selector["matchLabels"].is_object() {
            true => (is_same_namespace && matches_labels(selector, &kingress.labels)).then_some(0),
            false => Some(if is_same_namespace { 1 } else { 2 }),
        }
    };
    let policies = objects_of_kind(&input.observed, AUTHENTICATION).filter(|policy| {
        scope(policy).is_some() && policy["spec"]["mtls"]["mode"].as_str().is_some_and(|mode| mode != "UNSET")
    });
    let policy = policies.min_by_key(scope)?;
    let mut ports = policy["spec"]["portLevelMtls"].as_object().into_iter().flat_map(|ports| ports.values());
    let is_strict = policy["spec"]["mtls"]["mode"] == "STRICT" && ports.all(|port| port["mode"] == "STRICT");
    let [namespace, name] = ["namespace", "name"].map(|field| policy["metadata"][field].as_str().unwrap_or_default());
    is_strict.then(|| Failure {
        reason: "StrictMutualTLS".into(),
        message: format!(
            "The {AUTHENTICATION} {namespace}/{name} makes this app's pods refuse ebb's proxy, which is outside the mesh. \
             Add one with mtls.mode PERMISSIVE and the selector serving.knative.dev/service: {}.",
            kingress.name.name
        ),
    })
}
