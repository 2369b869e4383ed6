//! The variables that ebb gives to each of an app's containers.

use std::collections::HashSet;

use ebb_api::{keys, serving::Revision};
use k8s_openapi::api::core::v1::{Container, EnvVar};
use kube::ResourceExt;

pub fn add_to(container: &mut Container, revision: &Revision, is_serving: bool) {
    let variable = |name: &str, value| EnvVar { name: name.into(), value: Some(value), value_from: None };
    let label = |key| revision.labels().get(key).cloned().unwrap_or_default();
    let environment = container.env.get_or_insert_default();
    environment.extend(is_serving.then(|| variable("PORT", revision.spec.port().to_string())));
    environment.extend([
        variable("K_REVISION", revision.name_any()),
        variable("K_CONFIGURATION", label(keys::CONFIGURATION)),
        variable("K_SERVICE", label(keys::SERVICE)),
    ]);
    keep_last_of_each_name(environment);
}

/// Kubernetes lets the last one win, but server-side apply refuses a list that repeats a name.
fn keep_last_of_each_name(environment: &mut Vec<EnvVar>) {
    let mut seen = HashSet::new();
    environment.reverse();
    environment.retain(|variable| seen.insert(variable.name.clone()));
    environment.reverse();
}
