//! Accepts only the Jobs that run here exactly as they would on a cluster.

use std::collections::HashSet;

use ebb_api::{names, unsupported};
use k8s_openapi::api::{batch::v1::JobSpec, core::v1::PodSpec};
use serde_json::{Value, json};

/// Returns the Job's pod, or a message with every unsupported field.
pub fn validate(spec: &JobSpec) -> Result<&PodSpec, String> {
    let pod = spec.template.spec.as_ref().ok_or("spec.template.spec is missing")?;
    let mut errors = Vec::new();
    if spec.backoff_limit != Some(0) {
        errors.push("spec.backoffLimit must be 0".into());
    }
    for (field, value) in json!(spec).as_object().into_iter().flatten() {
        let required: Value = match field.as_str() {
            "template" | "backoffLimit" | "activeDeadlineSeconds" => continue,
            // These make no difference to one pod.
            "selector" | "manualSelector" | "podReplacementPolicy" => continue,
            "parallelism" | "completions" => 1.into(),
            "completionMode" => "NonIndexed".into(),
            "suspend" => false.into(),
            _ => {
                errors.push(format!("spec.{field} must be left out"));
                continue;
            }
        };
        errors.extend((*value != required).then(|| format!("spec.{field} must be {required}")));
    }
    errors.extend(validate_pod(pod).into_iter().map(|error| format!("spec.template.spec.{error}")));
    errors.extend(unsupported::in_standalone_pod(&json!(pod), "spec.template.spec").iter().map(ToString::to_string));
    match errors.is_empty() {
        true => Ok(pod),
        false => Err(format!("`ebb up` runs a Job as one pod, once: {}", errors.join("; "))),
    }
}

fn validate_pod(pod: &PodSpec) -> Vec<String> {
    let mut errors = Vec::new();
    if pod.restart_policy.as_deref() != Some("Never") {
        errors.push("restartPolicy must be Never".into());
    }
    if pod.containers.len() != 1 {
        errors.push("containers must have one entry, and earlier steps be initContainers".into());
    }
    // Kubernetes has the same rule. Here the names also identify files, logs and the engine's containers.
    let check_name = |name: &str, path: &str, seen: &mut HashSet<String>| {
        let is_valid = names::is_label(name) && seen.insert(name.into());
        (!is_valid).then(|| format!("{path}.name must be unique, and at most 63 lowercase letters, digits or '-'"))
    };
    let (mut volumes, mut steps) = (HashSet::new(), HashSet::new());
    for (index, volume) in pod.volumes.iter().flatten().enumerate() {
        errors.extend(check_name(&volume.name, &format!("volumes[{index}]"), &mut volumes));
    }
    let init = pod.init_containers.as_deref().unwrap_or_default();
    for (list, containers) in [("initContainers", init), ("containers", &pod.containers)] {
        for (index, container) in containers.iter().enumerate() {
            let (path, fields) = (format!("{list}[{index}]"), json!(container));
            errors.extend(check_name(&container.name, &path, &mut steps));
            if container.image.as_deref().is_none_or(str::is_empty) {
                errors.push(format!("{path}.image is missing"));
            }
            for field in ["restartPolicy", "lifecycle", "livenessProbe", "startupProbe"] {
                errors.extend(fields.get(field).map(|_| format!("{path}.{field} must be left out")));
            }
        }
    }
    errors
}
