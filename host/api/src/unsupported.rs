//! Security settings that would have no effect. Each is refused at apply, so that nobody relies on it.
//!
//! One that is already stored does not make its object invalid. It may stay through other edits, and `ebb doctor`
//! reports it.

mod maps;
mod metadata;
mod operator;
mod pod;
mod refusal;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::{
    maps::in_map,
    operator::in_operator_fields,
    pod::in_standalone_pod,
    refusal::{Platform, Refusal},
};
use crate::{Entries, config::Config};

/// The refusals of a config map, a KnativeServing, or an object of the group `serving.knative.dev`.
pub fn in_object(kind: &str, object: &Value, config: &Config, platform: Platform) -> Vec<Refusal> {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    match kind {
        "ConfigMap" => {
            let data: Entries = serde_json::from_value(object["data"].clone()).unwrap_or_default();
            in_map(metadata["name"].as_str().unwrap_or_default(), &data, "data", platform)
        }
        "KnativeServing" => in_knative_serving(spec),
        // A child has its settings from its owner, where they are reported.
        "Service" | "Configuration" | "Revision" | "Route" | "DomainMapping" if !is_child(metadata) => {
            let mut refusals = metadata::check(kind, object, config, platform);
            if platform == Platform::Standalone {
                refusals.extend(in_standalone_pod(&spec["template"]["spec"], "spec.template.spec"));
                refusals.extend(in_standalone_pod(spec, "spec"));
            }
            refusals
        }
        _ => Vec::new(),
    }
}

fn in_knative_serving(spec: &Value) -> Vec<Refusal> {
    let mut refusals = in_operator_fields(spec);
    for (name, data) in spec["config"].as_object().into_iter().flatten() {
        let map = format!("config-{}", name.trim_start_matches("config-"));
        let data: Entries = serde_json::from_value(data.clone()).unwrap_or_default();
        refusals.extend(in_map(&map, &data, &format!("spec.config.{name}"), Platform::Kubernetes));
    }
    refusals
}

fn is_child(metadata: &Value) -> bool {
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| owner["apiVersion"].as_str().is_some_and(|version| version.starts_with("serving.knative.dev/")))
}
