//! Kubernetes objects of any kind, as JSON. A downloaded one may have any shape, so nothing here assumes one.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const CRD: &str = "CustomResourceDefinition";

pub const POD: &str = "spec.template.spec";
pub const CONTAINERS: &str = "spec.template.spec.containers";

/// The kinds that have a pod's template.
pub const WORKLOADS: &[&str] = &["Deployment", "StatefulSet", "DaemonSet", "Job"];

/// The lists that [`field_mut`] creates.
const LISTS: [&str; 4] = ["env", "imagePullSecrets", "volumeMounts", "volumes"];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Id {
    pub api_version: String,
    pub kind: String,
    /// Empty where the object states none.
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        Self {
            api_version: text(&object["apiVersion"]).into(),
            kind: kind(object).into(),
            namespace: text(&object["metadata"]["namespace"]).into(),
            name: name(object).into(),
        }
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Like `==`, but an empty namespace stands for `default`.
    pub fn is_same_object(&self, other: &Self, default: &str) -> bool {
        let with_namespace = |id: &Self| match id.namespace.is_empty() {
            true => Self { namespace: default.into(), ..id.clone() },
            false => id.clone(),
        };
        self.name == other.name && with_namespace(self) == with_namespace(other)
    }
}

/// An object is the same in every version of its API.
impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.kind, &self.namespace, self.group())
            == (&other.name, &other.kind, &other.namespace, other.group())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.name)
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn kind(object: &Value) -> &str {
    text(&object["kind"])
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn containers(workload: &Value) -> &[Value] {
    items(&workload["spec"]["template"]["spec"]["containers"])
}

pub fn containers_mut(workload: &mut Value) -> impl Iterator<Item = &mut Value> {
    let list = workload.pointer_mut("/spec/template/spec/containers").and_then(Value::as_array_mut);
    list.into_iter().flatten().filter(|container| container.is_object())
}

/// The field at a dotted path followed by `keys`, created if it is absent. In a list, a step is an item's name.
pub fn field_mut<'a>(object: &'a mut Value, path: &str, keys: &[&str]) -> &'a mut Value {
    path.split('.').chain(keys.iter().copied()).fold(object, |parent, step| match parent {
        Value::Array(items) => {
            let index = items.iter().position(|item| item["name"] == step).unwrap_or(items.len());
            if index == items.len() {
                items.push(json!({"name": step}));
            }
            &mut items[index]
        }
        parent => {
            if !parent.is_object() {
                *parent = json!({});
            }
            if parent[step].is_null() && LISTS.contains(&step) {
                parent[step] = json!([]);
            }
            &mut parent[step]
        }
    })
}

/// Whether a Service's selector matches a workload's pods.
pub fn selects(service: &Value, workload: &Value) -> bool {
    let labels = &workload["spec"]["template"]["metadata"]["labels"];
    let selector = service["spec"]["selector"].as_object().filter(|selector| !selector.is_empty());
    selector.is_some_and(|selector| selector.iter().all(|(key, value)| labels[key] == *value))
}
