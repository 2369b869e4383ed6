//! The settings that KnativeServing and KnativeEventing share, except for images.

mod workloads;

use serde_json::json;

use crate::{
    install::labelled,
    object::{self, WORKLOADS},
    rendered::Rendered,
    resource::{CommonSpec, RawObject},
};

const BUDGET: &str = "PodDisruptionBudget";

pub fn check(spec: &CommonSpec) -> Result<(), String> {
    if spec.cluster_profile_ref.is_some() {
        return Err("spec.clusterProfileRef: the operator installs only on its own cluster".into());
    }
    if spec.high_availability.as_ref().is_some_and(|wanted| wanted.replicas == Some(0)) {
        return Err("spec.high-availability.replicas: must be at least 1".into());
    }
    Ok(())
}

pub fn config(rendered: &mut Rendered, spec: &CommonSpec) {
    for (name, entries) in &spec.config {
        let setting = format!("config.{name}");
        let short = rendered.find(&["ConfigMap"], &format!("config-{name}"));
        let Some(map) = short.or_else(|| rendered.resolve(&["ConfigMap"], name, &setting)) else { continue };
        entries.iter().for_each(|(key, value)| rendered.set(map, "data", &[key], value, &setting));
    }
}

pub fn apply(rendered: &mut Rendered, spec: &CommonSpec, namespace: &str) {
    if let Some(index) = rendered.find(&["Namespace"], namespace) {
        rendered.set_metadata(index, "metadata", &spec.namespace, "namespace");
    }
    workloads::apply(rendered, spec);
    services(rendered, spec);
    spec.pod_disruption_budgets.iter().for_each(|one| budget(rendered, one));
}

fn services(rendered: &mut Rendered, spec: &CommonSpec) {
    for service in &spec.services {
        let setting = format!("services[{}]", service.name);
        let Some(index) = rendered.resolve(&["Service"], &service.name, &setting) else { continue };
        rendered.set_metadata(index, "metadata", &service.metadata, &setting);
        let is_selected = |other: &usize| object::selects(&rendered.objects[index], &rendered.objects[*other]);
        let selected = Vec::from_iter((0..rendered.objects.len()).filter(is_selected));
        for (key, value) in &service.selector {
            // A new key would leave the Service with no pods. A new value is meant to choose other pods.
            let (name, current) =
                (object::name(&rendered.objects[index]), &rendered.objects[index]["spec"]["selector"][key]);
            if current.is_null() {
                selected
                    .iter()
                    .for_each(|one| rendered.set(*one, "spec.template.metadata.labels", &[key], value, &setting));
            } else if name != service.name && current != value {
                rendered
                    .ignore(&format!("{setting}.selector[{key}]"), &format!("it would take {name} from ebb's pods"));
                continue;
            }
            rendered.set(index, "spec.selector", &[key], value, &setting);
        }
    }
}

/// Changes the budget of that name, or makes one for the workload of that name.
fn budget(rendered: &mut Rendered, RawObject(fields): &RawObject) {
    let name = fields.get("name").map_or("", object::text);
    let setting = format!("podDisruptionBudgets[{name}]");
    let Some(index) = rendered.find(&[BUDGET], name).or_else(|| {
        let workload = rendered.resolve(WORKLOADS, name.trim_end_matches("-pdb"), &setting)?;
        let workload = &rendered.objects[workload];
        let budget = labelled(json!({
            "apiVersion": "policy/v1",
            "kind": BUDGET,
            "metadata": {"name": object::name(workload), "namespace": workload["metadata"]["namespace"]},
            "spec": {"selector": workload["spec"]["selector"]},
        }));
        rendered.find(&[BUDGET], object::name(&budget)).or_else(|| Some(rendered.add(budget)))
    }) else {
        return;
    };
    for (field, value) in fields.iter().filter(|(field, _)| *field != "name") {
        // Kubernetes refuses a budget that has both.
        for (given, other) in [("minAvailable", "maxUnavailable"), ("maxUnavailable", "minAvailable")] {
            if field == given && !fields.contains_key(other) {
                rendered.field_mut(index, "spec", &[]).as_object_mut().map(|spec| spec.remove(other));
            }
        }
        rendered.set(index, "spec", &[field], value, &setting);
    }
}
