//! The objects, and the watches that follow them.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::selector::Selection;

#[derive(Default)]
pub struct Store {
    pub objects: Vec<Value>,
    /// Each change, as the old and the new version. Its number, from 1, is the resource version.
    history: Vec<(Value, Value)>,
    watches: Vec<(Selection, UnboundedSender<Value>)>,
    /// What each field manager last applied, by the object's uid and the manager.
    applied: HashMap<(String, String), Value>,
}

impl Store {
    pub fn version(&self) -> usize {
        self.history.len()
    }

    pub fn list(&self, selection: &Selection) -> Vec<Value> {
        self.objects.iter().filter(|object| selection.matches(object)).cloned().collect()
    }

    /// Creates or replaces an object. It keeps a uid, a generation and a creation time that it states.
    pub fn put(&mut self, mut object: Value, created: &str) -> Value {
        let old = self.take(&object);
        let (version, before) = (self.version() + 1, &old["metadata"]);
        let generation =
            before["generation"].as_i64().unwrap_or(0) + i64::from(old.is_null() || old["spec"] != object["spec"]);
        let uid = format!("{}-{}", text(&object["kind"]).to_lowercase(), text(&object["metadata"]["name"]));
        let metadata = &mut object["metadata"];
        if metadata["generation"].is_null() || metadata["generation"] == before["generation"] {
            metadata["generation"] = generation.into();
        }
        for (field, default) in [("uid", &*uid), ("creationTimestamp", created)] {
            metadata[field] = metadata[field].as_str().or(before[field].as_str()).unwrap_or(default).into();
        }
        metadata["resourceVersion"] = version.to_string().into();
        self.objects.push(object.clone());
        self.record(old, object.clone());
        object
    }

    /// Server-side apply, except that a list is always replaced whole.
    pub fn apply(&mut self, mut object: Value, manager: &str, desired: Value, created: &str) -> Value {
        let key = |object: &Value| (text(&object["metadata"]["uid"]).to_owned(), manager.to_owned());
        if let Some(earlier) = self.applied.get(&key(&object)) {
            remove_dropped_fields(&mut object, earlier, &desired);
        }
        json_patch::merge(&mut object, &desired);
        let object = self.put(object, created);
        self.applied.insert(key(&object), desired);
        object
    }

    pub fn remove(&mut self, object: &Value) {
        let old = self.take(object);
        self.record(old, Value::Null);
    }

    pub fn watch(&mut self, selection: Selection, since: usize) -> UnboundedReceiver<Value> {
        let (sender, receiver) = unbounded_channel();
        self.history.iter().skip(since).for_each(|(old, new)| send(&selection, &sender, old, new));
        self.watches.push((selection, sender));
        receiver
    }

    fn take(&mut self, object: &Value) -> Value {
        let identity = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];
        let is_same = |other: &Value| identity.iter().all(|field| other.pointer(field) == object.pointer(field));
        self.objects.iter().position(is_same).map(|index| self.objects.remove(index)).unwrap_or_default()
    }

    fn record(&mut self, old: Value, new: Value) {
        self.watches.iter().for_each(|(selection, sender)| send(selection, sender, &old, &new));
        self.history.push((old, new));
    }
}

fn send(selection: &Selection, sender: &UnboundedSender<Value>, old: &Value, new: &Value) {
    let (event, object) = match (selection.matches(old), selection.matches(new)) {
        (false, true) => ("ADDED", new),
        (true, true) => ("MODIFIED", new),
        (true, false) => ("DELETED", old),
        (false, false) => return,
    };
    // The watch may have ended.
    let _ = sender.send(json!({"type": event, "object": object}));
}

fn remove_dropped_fields(object: &mut Value, earlier: &Value, desired: &Value) {
    let (Some(fields), Some(earlier)) = (object.as_object_mut(), earlier.as_object()) else { return };
    for (name, earlier) in earlier {
        match fields.get_mut(name) {
            Some(value) if earlier.is_object() => {
                remove_dropped_fields(value, earlier, &desired[name]);
                if desired.get(name).is_none() && *value == json!({}) {
                    fields.remove(name);
                }
            }
            _ if desired.get(name).is_none() && name != "name" && name != "namespace" => drop(fields.remove(name)),
            _ => {}
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
