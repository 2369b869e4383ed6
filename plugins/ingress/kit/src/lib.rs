//! What the bundled ingress plugins have in common: settings, names and JSON.

use std::cell::RefCell;

use ebb_sdk::{
    Entries, Failure, Fault, Kind, ObjectName,
    ingress::{Kingress, Output},
    lookup,
};
use md5::{Digest, Md5};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// Reads a config map, and gathers its faults.
pub struct Settings<'a> {
    pub entries: &'a Entries,
    faults: RefCell<Vec<Fault>>,
}

impl<'a> Settings<'a> {
    pub fn read<T>(entries: &'a Entries, read: impl FnOnce(&Self) -> T) -> Result<T, Vec<Fault>> {
        let settings = Self { entries, faults: RefCell::default() };
        let (value, faults) = (read(&settings), settings.faults.into_inner());
        if faults.is_empty() { Ok(value) } else { Err(faults) }
    }

    pub fn refuse(&self, key: &str, message: impl ToString) {
        self.faults.borrow_mut().push(Fault { key: key.into(), message: message.to_string() });
    }

    /// An empty value counts as unset.
    pub fn text(&self, key: &str) -> Option<&'a str> {
        lookup(self.entries, &[key]).map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn get<T>(&self, key: &str, expected: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let text = self.text(key)?;
        let value = parse(text);
        if value.is_none() {
            self.refuse(key, format_args!("must be {expected}, not {text:?}"));
        }
        value
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key, "true or false", |text| text.to_lowercase().parse().ok())
    }

    pub fn yaml<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.text(key)?;
        // Not trimmed, since that would change the indentation of the first line.
        let (_, text) = lookup(self.entries, &[key])?;
        serde_saphyr::from_str(text).map_err(|error| self.refuse(key, error.without_snippet())).ok()
    }

    /// Parses `text` as `NAMESPACE/NAME`, and reports a fault under `key`.
    pub fn name(&self, key: &str, text: &str) -> ObjectName {
        let (namespace, name) = text.split_once('/').unwrap_or_default();
        if namespace.is_empty() || name.is_empty() || name.contains('/') {
            self.refuse(key, format_args!("{text:?} must be NAMESPACE/NAME"));
        }
        object_name(namespace, name)
    }
}

/// For `translate`, which should never need it: the host calls `configure` first.
pub fn invalid_configuration(faults: Vec<Fault>) -> Failure {
    let faults: Vec<_> = faults.iter().map(|fault| format!("{}: {}", fault.key, fault.message)).collect();
    Failure { reason: "InvalidConfiguration".into(), message: faults.join("; ") }
}

pub fn object_name(namespace: &str, name: &str) -> ObjectName {
    ObjectName { namespace: namespace.into(), name: name.into() }
}

pub fn kind(api_version: &str, kind: &str) -> Kind {
    Kind { api_version: api_version.into(), kind: kind.into() }
}

pub fn hash(text: &str) -> String {
    hex::encode(Md5::digest(text))
}

/// Shortens a name to 63 characters as Knative's `kmeta.ChildName` does, so that both give an object the same name.
pub fn child_name(parent: &str, suffix: &str) -> String {
    // What is left of the 63 characters beside a hash.
    const ROOM: usize = 63 - 32;
    if parent.len() + suffix.len() <= 63 {
        return format!("{parent}{suffix}");
    }
    if suffix.len() < ROOM {
        return format!("{parent:.head$}{}{suffix}", hash(parent), head = ROOM - suffix.len());
    }
    let whole = format!("{parent:.ROOM$}{}{suffix}", hash(&format!("{parent}{suffix}")));
    format!("{whole:.63}").trim_end_matches(['-', '.']).into()
}

pub fn object(api_version: &str, kind: &str, name: &str, kingress: &Kingress, spec: Value) -> Value {
    let label = child_name(&kingress.name.name, "");
    let metadata = json!({"name": name, "labels": {"networking.internal.knative.dev/ingress": label}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// Leaves out the fields that are null, so that a builder can set an optional one with an `Option`.
pub fn output(objects: Vec<Value>) -> Output {
    fn remove_nulls(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(remove_nulls);
            }
            Value::Array(items) => items.iter_mut().for_each(remove_nulls),
            _ => {}
        }
    }
    let objects = objects.into_iter().map(|mut object| {
        remove_nulls(&mut object);
        object.to_string()
    });
    Output {
        objects: objects.collect(),
        secrets: vec![],
        xds: vec![],
        xds_secrets: vec![],
        gateways: vec![],
        rejected: None,
    }
}

pub fn objects_of_kind<'a>(objects: &'a [String], kind: &'a str) -> impl Iterator<Item = Value> + 'a {
    objects
        .iter()
        .filter_map(|json| serde_json::from_str::<Value>(json).ok())
        .filter(move |object| object["kind"] == kind)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// `[{name, value}]`.
pub fn name_value_list(entries: &[(String, String)]) -> Vec<Value> {
    entries.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

/// `None` if there are no entries.
pub fn map(entries: &Entries, value: impl Fn(&str) -> Value) -> Option<Map<String, Value>> {
    (!entries.is_empty()).then(|| entries.iter().map(|(name, text)| (name.clone(), value(text))).collect())
}

/// Whether `labels` include all of the selector's `matchLabels`.
pub fn matches_labels(selector: &Value, labels: &Entries) -> bool {
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    wanted.all(|(key, value)| lookup(labels, &[key]).is_some_and(|(_, found)| value == found))
}

/// Envoy reads `%NAME%` in a header's value as a variable.
pub fn escape_header_value(value: &str) -> String {
    value.replace('%', "%%")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_distinct() {
        assert_eq!(child_name("app", "-mesh"), "app-mesh");
        assert_eq!(
            child_name(&"f".repeat(63), "-deployment"),
            "ffffffffffffffffffff105d7597f637e83cc711605ac3ea4957-deployment"
        );
        let [one, other] = ["com", "org"].map(|end| child_name("app-", &format!("{}.{end}", "x.".repeat(40))));
        assert!(one != other && one.len() <= 63 && !one.ends_with('.'), "{one}");
    }
}
