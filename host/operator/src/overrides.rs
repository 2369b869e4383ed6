//! The settings that KnativeServing and KnativeEventing share, but for images.

mod workloads;

use serde_json::json;

use crate::{
    draft::Draft,
    install::labelled,
    object::{self, WORKLOADS},
    resource::{Common, Marks, Part},
};

const BUDGET: &str = "PodDisruptionBudget";

pub fn check(spec: &Common) -> Result<(), String> {
    if spec.cluster_profile_ref.is_some() {
        return Err("spec.clusterProfileRef: the operator installs only on its own cluster".into());
    }
    if spec.high_availability.as_ref().is_some_and(|wanted| wanted.replicas == Some(0)) {
        return Err("spec.high-availability.replicas: must be at least 1".into());
    }
    Ok(())
}

pub fn config(draft: &mut Draft, spec: &Common) {
    for (name, entries) in &spec.config {
        let setting = format!("config.{name}");
        let short = draft.find(&["ConfigMap"], &format!("config-{name}"));
        let Some(map) = short.or_else(|| draft.resolve(&["ConfigMap"], name, &setting)) else { continue };
        entries.iter().for_each(|(key, value)| draft.set(map, "data", &[key], value, &setting));
    }
}

pub fn apply(draft: &mut Draft, spec: &Common, namespace: &str) {
    if let Some(index) = draft.find(&["Namespace"], namespace) {
        mark(draft, index, "metadata", &spec.namespace, "namespace");
    }
    workloads::apply(draft, spec);
    services(draft, spec);
    spec.pod_disruption_budgets.iter().for_each(|one| budget(draft, one));
}

fn mark(draft: &mut Draft, index: usize, metadata: &str, marks: &Marks, setting: &str) {
    for (field, entries) in [("labels", &marks.labels), ("annotations", &marks.annotations)] {
        entries.iter().for_each(|(key, value)| draft.set(index, metadata, &[field, key], value, setting));
    }
}

fn services(draft: &mut Draft, spec: &Common) {
    for service in &spec.services {
        let setting = format!("services[{}]", service.name);
        let Some(index) = draft.resolve(&["Service"], &service.name, &setting) else { continue };
        mark(draft, index, "metadata", &service.marks, &setting);
        let is_behind = |other: &usize| object::selects(&draft.objects[index], &draft.objects[*other]);
        let behind = Vec::from_iter((0..draft.objects.len()).filter(is_behind));
        for (key, value) in &service.selector {
            // A new key would leave the Service with no pods. A new value is meant to choose other pods.
            let (name, current) = (object::name(&draft.objects[index]), &draft.objects[index]["spec"]["selector"][key]);
            if current.is_null() {
                behind.iter().for_each(|one| draft.set(*one, "spec.template.metadata.labels", &[key], value, &setting));
            } else if name != service.name && current != value {
                draft.ignore(&format!("{setting}.selector[{key}]"), &format!("it would take {name} from ebb's pods"));
                continue;
            }
            draft.set(index, "spec.selector", &[key], value, &setting);
        }
    }
}

/// Changes the budget of that name, or makes one for the workload of that name.
fn budget(draft: &mut Draft, Part(fields): &Part) {
    let name = fields.get("name").map_or("", object::text);
    let setting = format!("podDisruptionBudgets[{name}]");
    let Some(index) = draft.find(&[BUDGET], name).or_else(|| {
        let workload = draft.resolve(WORKLOADS, name.trim_end_matches("-pdb"), &setting)?;
        let workload = &draft.objects[workload];
        let budget = labelled(json!({
            "apiVersion": "policy/v1",
            "kind": BUDGET,
            "metadata": {"name": object::name(workload), "namespace": workload["metadata"]["namespace"]},
            "spec": {"selector": workload["spec"]["selector"]},
        }));
        draft.find(&[BUDGET], object::name(&budget)).or_else(|| Some(draft.add(budget)))
    }) else {
        return;
    };
    for (field, value) in fields.iter().filter(|(field, _)| *field != "name") {
        // A budget has only one of the two.
        for (given, other) in [("minAvailable", "maxUnavailable"), ("maxUnavailable", "minAvailable")] {
            if field == given && !fields.contains_key(other) {
                draft.slot(index, "spec", &[]).as_object_mut().map(|spec| spec.remove(other));
            }
        }
        draft.set(index, "spec", &[field], value, &setting);
    }
}
