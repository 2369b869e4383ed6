//! `managedFields` and server-side apply. Every list is atomic: it counts as one field.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use serde_json::{Map, Value, json};

use crate::apiserver::{
    error::{ApiError, ApiResult},
    json::{set, timestamp},
    kinds::Kind,
    request::Request,
};

const APPLY: &str = "Apply";
const UPDATE: &str = "Update";

/// The fields of `metadata` that can have an owner.
const OWNED_METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

type Path = Vec<String>;

/// An object's `managedFields`.
pub struct ManagedFields(Vec<Entry>);

struct Entry {
    manager: String,
    operation: String,
    time: Value,
    fields: BTreeSet<Path>,
}

impl ManagedFields {
    pub fn of(object: &Value) -> Self {
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let managed = entries.map(|entry| {
            let [manager, operation] = ["manager", "operation"].map(|name| entry[name].as_str().unwrap_or("").into());
            let unprefixed = |path: Path| path.iter().map(|name| Some(name.strip_prefix("f:")?.into())).collect();
            let fields = leaves(&entry["fieldsV1"]).into_keys().filter_map(unprefixed).collect();
            Entry { manager, operation, time: entry["time"].clone(), fields }
        });
        Self(managed.collect())
    }

    /// The manager of an update becomes the owner of every field that the update changed.
    pub fn after_update(request: &Request, old: Option<&Value>, new: &Value) -> Self {
        let old = old.unwrap_or(&Value::Null);
        // kubectl rewrites `managedFields` when it moves an object from client-side to server-side apply.
        let mut managed = Some(Self::of(new)).filter(|given| !given.0.is_empty()).unwrap_or_else(|| Self::of(old));
        if request.is_for_status() || !request.kind().is_persistent {
            return managed;
        }
        let (before, after) = (ownable(old), ownable(new));
        let changed = after.iter().filter(|(path, value)| before.get(*path) != Some(value));
        let changed: BTreeSet<_> = changed.map(|(path, _)| path.clone()).collect();
        for entry in &mut managed.0 {
            entry.fields.retain(|path| get(new, path).is_some() && !changed.contains(path));
        }
        if !changed.is_empty() {
            let writer = managed.entry(&request.query.field_manager, UPDATE);
            writer.fields.extend(changed);
            writer.time = timestamp(0);
        }
        managed
    }

    /// Merges `given` into `object`. Removes the fields that only this manager owned and that `given` leaves out.
    pub fn apply(&mut self, request: &Request, object: &mut Value, given: &Value) -> ApiResult<()> {
        let manager = &request.query.field_manager;
        if request.is_for_status() {
            json_patch::merge(object, given);
            return Ok(());
        }
        let wanted = ownable(given);
        let is_changed = |path: &Path| {
            wanted.get(path).is_some_and(|wanted| !wanted.is_object() && get(object, path) != Some(wanted))
        };
        let mut conflicts = Vec::new();
        for other in self.0.iter_mut().filter(|other| (&other.manager, &*other.operation) != (manager, APPLY)) {
            let is_inherited = manager == "kubectl" && other.manager == "kubectl-client-side-apply";
            for path in other.fields.extract_if(.., is_changed) {
                if !request.query.force && !is_inherited {
                    conflicts.push(format!("conflict with {:?}: .{}", other.manager, path.join(".")));
                }
            }
        }
        if !conflicts.is_empty() {
            let message = format!("Apply failed with {} conflicts: {}", conflicts.len(), conflicts.join("; "));
            return Err(ApiError::new(StatusCode::CONFLICT, message));
        }

        let before = object.clone();
        let previous = std::mem::replace(&mut self.entry(manager, APPLY).fields, wanted.into_keys().collect());
        for path in &previous {
            let is_wanted =
                |entry: &Entry| entry.fields.range(path.clone()..).next().is_some_and(|next| next.starts_with(path));
            if !self.0.iter().any(is_wanted) {
                remove(object, path);
            }
        }
        json_patch::merge(object, given);
        let applier = self.entry(manager, APPLY);
        if applier.fields != previous || ownable(object) != ownable(&before) {
            applier.time = timestamp(0);
        }
        Ok(())
    }

    pub fn record(self, kind: &Kind, object: &mut Value) {
        let entries = self.0.into_iter().filter(|entry| !entry.fields.is_empty()).map(|entry| {
            let mut tree = json!({});
            for path in &entry.fields {
                path.iter().fold(&mut tree, |node, name| {
                    let child = &mut node[format!("f:{name}")];
                    *child = Some(child.take()).filter(Value::is_object).unwrap_or(json!({}));
                    child
                });
            }
            json!({
                "manager": entry.manager,
                "operation": entry.operation,
                "apiVersion": kind.api_version(),
                "time": entry.time,
                "fieldsType": "FieldsV1",
                "fieldsV1": tree,
            })
        });
        let entries = Some(Value::from_iter(entries)).filter(|entries| *entries != json!([]));
        set(&mut object["metadata"], "managedFields", entries.as_ref());
    }

    fn entry(&mut self, manager: &str, operation: &str) -> &mut Entry {
        let found = self.0.iter().position(|entry| entry.manager == manager && entry.operation == operation);
        let index = found.unwrap_or_else(|| {
            let (manager, operation) = (manager.into(), operation.into());
            self.0.push(Entry { manager, operation, time: Value::Null, fields: BTreeSet::new() });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}

/// The object, without the times at which its managers last wrote.
pub fn without_times(object: &Value) -> Value {
    let mut object = object.clone();
    let entries = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
    entries.into_iter().flatten().for_each(|entry| set(entry, "time", None));
    object
}

/// Every value that is not an object with fields, by its path.
fn leaves(root: &Value) -> BTreeMap<Path, &Value> {
    let (mut leaves, mut pending) = (BTreeMap::new(), vec![(Path::new(), root)]);
    while let Some((path, value)) = pending.pop() {
        match value.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => {
                let fields = fields.iter().filter(|(name, _)| !(path == ["metadata"] && *name == "managedFields"));
                pending.extend(fields.map(|(name, field)| ([&path[..], std::slice::from_ref(name)].concat(), field)));
            }
            None if path.is_empty() => {}
            None => drop(leaves.insert(path, value)),
        }
    }
    leaves
}

fn ownable(object: &Value) -> BTreeMap<Path, &Value> {
    let mut fields = leaves(object);
    fields.retain(|path, _| match path[0].as_str() {
        "apiVersion" | "kind" | "status" => false,
        "metadata" => path.get(1).is_some_and(|name| OWNED_METADATA.contains(&name.as_str())),
        _ => true,
    });
    fields
}

fn get<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |value, name| value.get(name))
}

/// Also removes the objects that this leaves empty.
fn remove(object: &mut Value, path: &[String]) {
    let (Some(fields), [name, rest @ ..]) = (object.as_object_mut(), path) else { return };
    let Some(field) = fields.get_mut(name) else { return };
    remove(field, rest);
    if field.as_object().map_or(rest.is_empty(), Map::is_empty) {
        fields.remove(name);
    }
}
