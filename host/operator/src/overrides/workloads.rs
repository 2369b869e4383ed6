//! `workloads`, `deployments`, `resources` and `high-availability`.

use std::collections::BTreeMap;

use serde_json::json;

use super::mark;
use crate::{
    draft::Draft,
    object::{self, CONTAINERS, POD, WORKLOADS},
    resource::{Common, Part, Resources, Workload},
};

/// The names of the helper in each app's pod, whose resources are settings of `config-deployment`.
const HELPER: [&str; 2] = ["queue-proxy", "ebb-pod"];

pub fn apply(draft: &mut Draft, spec: &Common) {
    let listed = |field: &'static str, list| <&Vec<Workload>>::into_iter(list).map(move |one| (field, one));
    let mut all = Vec::from_iter(listed("workloads", &spec.workloads).chain(listed("deployments", &spec.deployments)));
    // Several of Knative's names mean one Deployment. Its own name decides first, and then `controller`.
    all.sort_by_key(|(_, one)| (draft.find(WORKLOADS, &one.name).is_none(), one.name != "controller"));

    let mut counts = BTreeMap::new();
    for (field, workload) in all {
        let setting = format!("{field}[{}]", workload.name);
        if HELPER.contains(&&*workload.name) {
            helper(draft, workload, &setting);
        } else if let Some(index) = draft.resolve(WORKLOADS, &workload.name, &setting) {
            change(draft, index, workload, &setting);
            if workload.replicas == Some(0) && object::name(&draft.objects[index]) != workload.name {
                let why = format!("it would stop {}, which does more", object::name(&draft.objects[index]));
                draft.ignore(&format!("{setting}.replicas"), &why);
            } else if let Some(count) = workload.replicas {
                scale(draft, index, count, &setting);
                counts.insert(index, count);
            }
        }
    }
    spec.resources.iter().for_each(|one| by_container(draft, one));
    let Some(count) = spec.high_availability.as_ref().and_then(|wanted| wanted.replicas) else { return };
    for index in (0..draft.objects.len()).filter(|index| !counts.contains_key(index)) {
        let workload = &draft.objects[index];
        // One that starts with no pods is scaled by a controller of its own.
        if object::kind(workload) == "Deployment" && workload["spec"]["replicas"] != 0 {
            scale(draft, index, count, "high-availability");
        }
    }
}

fn change(draft: &mut Draft, index: usize, workload: &Workload, setting: &str) {
    mark(draft, index, "metadata", &workload.marks, setting);
    mark(draft, index, "spec.template.metadata", &workload.marks, setting);
    workload
        .node_selector
        .iter()
        .for_each(|(key, value)| draft.set(index, POD, &["nodeSelector", key], value, setting));
    let whole = [
        ("affinity", json!(workload.affinity)),
        ("tolerations", json!(workload.tolerations)),
        ("topologySpreadConstraints", json!(workload.topology_spread_constraints)),
        ("hostNetwork", json!(workload.host_network)),
        ("dnsPolicy", json!((workload.host_network == Some(true)).then_some("ClusterFirstWithHostNet"))),
    ];
    for (field, value) in whole.into_iter().filter(|(_, value)| !value.is_null()) {
        draft.set(index, POD, &[field], value, setting);
    }
    for one in &workload.resources {
        resources(draft, index, one, setting);
    }
    for environment in &workload.env {
        let Some(container) = container(draft, index, &environment.container, setting) else { continue };
        for Part(variable) in &environment.env_vars {
            let name = variable.get("name").map_or("", object::text);
            draft.set(index, CONTAINERS, &[&container, "env", name], variable, setting);
        }
    }
    for (kind, probes) in [("readinessProbe", &workload.readiness_probes), ("livenessProbe", &workload.liveness_probes)]
    {
        for Part(fields) in probes {
            let named = fields.get("container").map_or("", object::text);
            let Some(container) = container(draft, index, named, setting) else { continue };
            for (field, value) in fields.iter().filter(|(field, _)| *field != "container") {
                draft.set(index, CONTAINERS, &[&container, kind, field], value, setting);
            }
        }
    }
    if workload.version.is_some() || workload.volume_mounts.is_some() {
        draft.ignore(&format!("{setting}.version and volumeMounts"), "a workload has neither of its own");
    }
}

/// The name of the container that is meant. One of Knative's means the only one of the Deployment that replaces it.
fn container(draft: &mut Draft, index: usize, name: &str, setting: &str) -> Option<String> {
    let workload = &draft.objects[index];
    let names = Vec::from_iter(object::containers(workload).iter().map(|one| object::text(&one["name"])));
    let is_meant = draft.alias(name).unwrap_or(name) == object::name(workload);
    let found =
        names.iter().find(|own| **own == name).or(names.first().filter(|_| is_meant)).map(|own| own.to_string());
    if found.is_none() {
        let why = format!("{} has no such container, only {}", object::name(workload), names.join(", "));
        draft.ignore(&format!("{setting}[{name}]"), &why);
    }
    found
}

fn resources(draft: &mut Draft, index: usize, wanted: &Resources, setting: &str) {
    let Some(container) = container(draft, index, &wanted.container, setting) else { return };
    for (field, Part(amounts)) in [("requests", &wanted.requests), ("limits", &wanted.limits)] {
        for (name, amount) in amounts {
            draft.set(index, CONTAINERS, &[&container, "resources", field, name], amount, setting);
        }
    }
}

fn by_container(draft: &mut Draft, wanted: &Resources) {
    let setting = format!("resources[{}]", wanted.container);
    if HELPER.contains(&&*wanted.container) {
        return helper_resources(draft, wanted, &setting);
    }
    let has_it =
        |index: &usize| object::containers(&draft.objects[*index]).iter().any(|one| one["name"] == wanted.container);
    let mut indices = Vec::from_iter((0..draft.objects.len()).filter(has_it));
    if indices.is_empty() {
        indices.extend(draft.resolve(WORKLOADS, &wanted.container, &setting));
    }
    indices.into_iter().for_each(|index| resources(draft, index, wanted, &setting));
}

fn helper(draft: &mut Draft, workload: &Workload, setting: &str) {
    workload.resources.iter().for_each(|one| helper_resources(draft, one, setting));
    let rest = Workload { name: String::new(), resources: Vec::new(), ..workload.clone() };
    if json!(rest) != json!(Workload::default()) {
        draft.note(format!("spec.{setting}: only its resources have an effect: the helper runs in each app's pod"));
    }
}

fn helper_resources(draft: &mut Draft, wanted: &Resources, setting: &str) {
    let Some(map) = draft.resolve(&["ConfigMap"], "config-deployment", setting) else { return };
    for (field, Part(amounts)) in [("request", &wanted.requests), ("limit", &wanted.limits)] {
        for (name, amount) in amounts {
            let amount = amount.as_str().map_or_else(|| amount.to_string(), Into::into);
            draft.set(map, "data", &[&format!("queue-sidecar-{name}-{field}")], amount, setting);
        }
    }
}

/// Where an HPA scales the workload, the count is its minimum, and its range keeps its width.
fn scale(draft: &mut Draft, index: usize, count: u16, setting: &str) {
    let name = object::name(&draft.objects[index]);
    let Some(scaler) = draft.objects.iter().position(|one| one["spec"]["scaleTargetRef"]["name"] == name) else {
        return draft.set(index, "spec.replicas", &[], count, setting);
    };
    let bound = |draft: &Draft, name: &str| draft.objects[scaler]["spec"][name].as_i64().unwrap_or(1);
    let width = bound(draft, "maxReplicas").saturating_sub(bound(draft, "minReplicas"));
    draft.set(scaler, "spec.minReplicas", &[], count, setting);
    *draft.slot(scaler, "spec.maxReplicas", &[]) = bound(draft, "minReplicas").saturating_add(width).into();
    draft.slot(index, "spec", &[]).as_object_mut().map(|spec| spec.remove("replicas"));
}
