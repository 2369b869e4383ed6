//! The defaults and the validation that Kubernetes itself has for the built-in kinds, and for all metadata.

use base64::{Engine, prelude::BASE64_STANDARD};
use ebb_api::names;
use serde_json::{Map, Value, json};

use crate::apiserver::{json::set, kinds::Kind, schema::FieldError};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const MAX_DATA_BYTES: usize = 1 << 20;

pub fn set_defaults(kind: &Kind, old: Option<&Value>, new: &mut Value) {
    if kind.is_custom() {
        return;
    }
    match kind.name.as_str() {
        "Namespace" => {
            new["metadata"]["labels"]["kubernetes.io/metadata.name"] = new["metadata"]["name"].clone();
            if old.is_none() {
                new["status"] = json!({"phase": "Active"});
            }
        }
        "Secret" => {
            let texts = new["stringData"].take();
            for (key, text) in entries(&texts) {
                new["data"][key] = BASE64_STANDARD.encode(text).into();
            }
            set(new, "stringData", None);
            or_default(&mut new["type"], json!("Opaque"));
        }
        "Service" => or_default(&mut new["spec"]["type"], json!("ClusterIP")),
        "Deployment" => or_default(&mut new["spec"]["replicas"], json!(1)),
        "Pod" if old.is_none() => new["status"] = json!({"phase": "Pending"}),
        _ => {}
    }
}

fn or_default(field: &mut Value, default: Value) {
    if field.is_null() {
        *field = default;
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    map.as_object().into_iter().flat_map(Map::iter).map(|(key, value)| (&**key, value.as_str().unwrap_or_default()))
}

pub fn validate(kind: &Kind, old: Option<&Value>, new: &Value) -> Vec<FieldError> {
    let mut causes = Vec::new();
    let mut require = |is_valid: bool, field: &str, message: &dyn std::fmt::Display| {
        if !is_valid {
            causes.push((field.to_owned(), message.to_string()));
        }
    };
    let metadata = &new["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    let (is_name, rule) = match !kind.is_namespace() && !kind.is_core("services") {
        true => (
            name.len() <= 253 && name.split('.').all(is_subdomain_part),
            "at most 253 lowercase letters, digits, '-' or '.'",
        ),
        false => (names::is_label(name), "at most 63 lowercase letters, digits or '-'"),
    };
    let message = format_args!("Invalid value: {name:?}: must be {rule}, with a letter or digit at each end");
    require(is_name, "metadata.name", &message);

    let key_rule = "must be at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
    for (key, value) in entries(&metadata["labels"]) {
        require(names::is_key(key), "metadata.labels", &format_args!("Invalid value: {key:?}: a key {key_rule}"));
        require(names::is_label_value(value), "metadata.labels", &format_args!("Invalid value: {value:?}: {key_rule}"));
    }
    for (key, _) in entries(&metadata["annotations"]) {
        let message = format_args!("Invalid value: {key:?}: a key {key_rule}");
        require(names::is_key(&key.to_lowercase()), "metadata.annotations", &message);
    }
    let size: usize = entries(&metadata["annotations"]).map(|(key, value)| key.len() + value.len()).sum();
    require(size <= MAX_ANNOTATION_BYTES, "metadata.annotations", &"Too long: may not be more than 256 KiB");

    if kind.is_core("configmaps") || kind.is_core("secrets") {
        let mut size = 0;
        for field in ["data", "binaryData"] {
            for (key, value) in entries(&new[field]) {
                let message = "must be letters, digits, '-', '_' or '.', and name a file";
                require(is_file_name(key), &format!("{field}[{key}]"), &format_args!("Invalid value: {message}"));
                let is_text = field == "data" && kind.is_core("configmaps");
                size += if is_text { value.len() } else { value.trim_end_matches('=').len() * 3 / 4 };
            }
            let changes_immutable = old.is_some_and(|old| old["immutable"] == true && old[field] != new[field]);
            require(!changes_immutable, field, &"Forbidden: field is immutable when `immutable` is set");
        }
        require(size <= MAX_DATA_BYTES, "data", &"Too long: may not be more than 1 MiB");
        let unsets_immutable = old.is_some_and(|old| old["immutable"] == true && new["immutable"] != true);
        require(!unsets_immutable, "immutable", &"Forbidden: field is immutable when `immutable` is set");
        require(old.is_none_or(|old| old["type"] == new["type"]), "type", &"Invalid value: field is immutable");
    }
    causes
}

/// Unlike a DNS label, a part of an object's name may be longer than 63 bytes.
fn is_subdomain_part(part: &str) -> bool {
    part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !(part.is_empty() || part.starts_with('-') || part.ends_with('-'))
}

fn is_file_name(key: &str) -> bool {
    (1..=253).contains(&key.len())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && key != "."
        && !key.starts_with("..")
}
