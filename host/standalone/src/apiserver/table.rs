//! The tables that `kubectl get` prints.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition;
use serde_json::{Value, json};

use crate::apiserver::object::Object;

pub struct Column {
    name: String,
    cell: Box<dyn Fn(&Value) -> Value + Send + Sync>,
}

fn column(name: &str, cell: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Column {
    Column { name: name.into(), cell: Box::new(cell) }
}

/// Supports the two forms of JSONPath that ebb's CRDs use: a plain path, and a field of a condition. JSONPath
/// libraries follow RFC 9535, which lacks Kubernetes' `\.` for a dot in a label's key.
fn path_column(name: &str, path: &str) -> Column {
    let condition = path.strip_prefix(r#".status.conditions[?(@.type==""#).and_then(|rest| rest.split_once(r#"")]."#));
    if let Some((kind, field)) = condition.map(|(kind, field)| (kind.to_owned(), field.to_owned())) {
        return column(name, move |object| {
            let condition = items(&object["status"]["conditions"]).find(|condition| condition["type"] == *kind);
            condition.map_or(Value::Null, |condition| condition[&field].clone())
        });
    }
    let pointer = path.replace('/', "~1").replace('.', "/").replace(r"\/", ".");
    column(name, move |object| object.pointer(&pointer).cloned().unwrap_or_default())
}

pub fn custom(definitions: &[CustomResourceColumnDefinition]) -> Vec<Column> {
    let defined = definitions.iter().map(|definition| path_column(&definition.name, &definition.json_path));
    std::iter::once(path_column("Name", ".metadata.name")).chain(defined).collect()
}

pub fn built_in(kind: &str) -> Vec<Column> {
    let count = |name, path: &'static str| column(name, move |object| number(object, path).into());
    let data = || column("Data", |object| (size(&object["data"]) + size(&object["binaryData"])).into());
    let specific = match kind {
        "Namespace" => vec![path_column("Status", ".status.phase")],
        "ConfigMap" => vec![data()],
        "Secret" => vec![path_column("Type", ".type"), data()],
        "Service" => vec![path_column("Type", ".spec.type"), path_column("External-IP", ".spec.externalName")],
        "Pod" => vec![column("Ready", readiness), column("Status", pod_state), column("Restarts", restarts)],
        "Deployment" => vec![
            column("Ready", |object| {
                format!("{}/{}", number(object, "/status/readyReplicas"), number(object, "/spec/replicas")).into()
            }),
            count("Up-to-date", "/status/updatedReplicas"),
            count("Available", "/status/availableReplicas"),
        ],
        "Job" => vec![column("Status", job_state)],
        "Event" => {
            let last_seen = column("Last Seen", |event| age(&event["lastTimestamp"]));
            let involved = path_column("Object", ".involvedObject.name");
            return vec![
                last_seen,
                path_column("Type", ".type"),
                path_column("Reason", ".reason"),
                involved,
                path_column("Message", ".message"),
            ];
        }
        _ => Vec::new(),
    };
    let age = column("Age", |object| age(&object["metadata"]["creationTimestamp"]));
    std::iter::once(path_column("Name", ".metadata.name")).chain(specific).chain([age]).collect()
}

/// `include_object` is the query parameter of that name.
pub fn render(columns: &[Column], include_object: &str, objects: &[Arc<Object>], version: &str) -> Value {
    let definitions = columns.iter().map(|Column { name, .. }| {
        let format = if name == "Name" { "name" } else { "" };
        json!({"name": name, "type": "string", "format": format, "description": "", "priority": 0})
    });
    let rows = objects.iter().map(|object| {
        let object = object.value();
        let cells = Value::from_iter(columns.iter().map(|column| (column.cell)(&object)));
        let object = match include_object {
            "Object" => object,
            _ => {
                json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
            }
        };
        json!({"cells": cells, "object": object})
    });
    json!({
        "apiVersion": "meta.k8s.io/v1",
        "kind": "Table",
        "metadata": {"resourceVersion": version},
        "columnDefinitions": Value::from_iter(definitions),
        "rows": Value::from_iter(rows),
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn size(map: &Value) -> usize {
    map.as_object().map_or(0, |entries| entries.len())
}

fn number(object: &Value, pointer: &str) -> i64 {
    object.pointer(pointer).and_then(Value::as_i64).unwrap_or(0)
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["containerStatuses"])
}

fn readiness(pod: &Value) -> Value {
    let ready = containers(pod).filter(|container| container["ready"] == true).count();
    format!("{ready}/{}", items(&pod["spec"]["containers"]).count()).into()
}

fn restarts(pod: &Value) -> Value {
    containers(pod).map(|container| number(container, "/restartCount")).sum::<i64>().into()
}

fn pod_state(pod: &Value) -> Value {
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return "Terminating".into();
    }
    let reason = |container: &Value| container["state"].as_object()?.values().next()?.get("reason").cloned();
    let (status, init) = (&pod["status"], || items(&pod["status"]["initContainerStatuses"]));
    if let Some(reason) = status.get("reason") {
        return reason.clone();
    }
    if let Some((done, current)) =
        init().enumerate().find(|(_, container)| container["state"]["terminated"]["exitCode"] != 0)
    {
        return match reason(current) {
            Some(Value::String(reason)) if reason != "PodInitializing" => format!("Init:{reason}").into(),
            _ => format!("Init:{done}/{}", init().count()).into(),
        };
    }
    containers(pod).find_map(reason).unwrap_or_else(|| status["phase"].clone())
}

fn job_state(job: &Value) -> Value {
    let finished = items(&job["status"]["conditions"]).find(|condition| condition["status"] == "True");
    finished.map_or("Running".into(), |condition| condition["type"].clone())
}

fn age(time: &Value) -> Value {
    let Some(time) = time.as_str().and_then(|time| time.parse().ok()) else { return "<unknown>".into() };
    let seconds = Timestamp::now().duration_since(time).as_secs().max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length).into()
}
