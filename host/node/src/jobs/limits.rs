//! Which Jobs run here as they would on a cluster. No other is run at all.

use std::collections::HashSet;

use ebb_api::names;
use k8s_openapi::api::{batch::v1::JobSpec, core::v1::PodSpec};
use serde_json::{Value, json};

/// Gives the Job's pod, or every fault with its path.
pub fn check(spec: &JobSpec) -> Result<&PodSpec, String> {
    let pod = spec.template.spec.as_ref().ok_or("spec.template.spec is missing")?;
    let mut faults = Vec::new();
    if spec.backoff_limit != Some(0) {
        faults.push("spec.backoffLimit must be 0".into());
    }
    for (field, value) in json!(spec).as_object().into_iter().flatten() {
        let only: Value = match field.as_str() {
            "template" | "backoffLimit" | "activeDeadlineSeconds" => continue,
            // These make no difference to one pod.
            "selector" | "manualSelector" | "podReplacementPolicy" => continue,
            "parallelism" | "completions" => 1.into(),
            "completionMode" => "NonIndexed".into(),
            "suspend" => false.into(),
            _ => {
                faults.push(format!("spec.{field} must be left out"));
                continue;
            }
        };
        faults.extend((*value != only).then(|| format!("spec.{field} must be {only}")));
    }
    faults.extend(check_pod(pod).into_iter().map(|fault| format!("spec.template.spec.{fault}")));
    match faults.is_empty() {
        true => Ok(pod),
        false => Err(format!("`ebb up` runs a Job as one pod, once: {}", faults.join("; "))),
    }
}

fn check_pod(pod: &PodSpec) -> Vec<String> {
    let mut faults = Vec::new();
    if pod.restart_policy.as_deref() != Some("Never") {
        faults.push("restartPolicy must be Never".into());
    }
    if pod.containers.len() != 1 {
        faults.push("containers must have one entry, and earlier steps be initContainers".into());
    }
    // Names become those of files.
    let check_name = |name: &str, path: &str, seen: &mut HashSet<String>| {
        let is_fit = names::is_label(name) && seen.insert(name.into());
        (!is_fit).then(|| format!("{path}.name must be unique, and at most 63 lowercase letters, digits or '-'"))
    };
    let (mut volumes, mut steps) = (HashSet::new(), HashSet::new());
    for (index, volume) in pod.volumes.iter().flatten().enumerate() {
        faults.extend(check_name(&volume.name, &format!("volumes[{index}]"), &mut volumes));
    }
    let init = pod.init_containers.as_deref().unwrap_or_default();
    for (list, containers) in [("initContainers", init), ("containers", &pod.containers)] {
        for (index, container) in containers.iter().enumerate() {
            let (path, fields) = (format!("{list}[{index}]"), json!(container));
            faults.extend(check_name(&container.name, &path, &mut steps));
            if container.image.as_deref().is_none_or(str::is_empty) {
                faults.push(format!("{path}.image is missing"));
            }
            for field in ["restartPolicy", "lifecycle", "livenessProbe", "startupProbe"] {
                faults.extend(fields.get(field).map(|_| format!("{path}.{field} must be left out")));
            }
        }
    }
    faults
}
