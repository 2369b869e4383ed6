//! The annotations in which a v1 object records how it was written in v1alpha1. Only v1 shows them.
//!
//! Each hint is a separate key, because server-side apply works out what to remove by comparing the sets of fields of
//! converted objects, and takes no notice of their values. A hint that no longer fits the spec is ignored.

use serde_json::Value;

use super::fields::{Fields, object_at, put, take};
use crate::{Entries, faults::Path};

const PREFIX: &str = "v1alpha1.ebb.dev/";

/// The one hint that changes what the controller does.
pub const MANUAL: &str = "v1alpha1.ebb.dev/manual";

pub const GENERATION: &str = "generation";
pub const CONFIGURATION_GENERATION: &str = "configuration.generation";
pub const REVISION_GENERATION: &str = "revision.generation";
pub const BUILD_NAMESPACE: &str = "buildRef.namespace";
/// A Service that could be shown as `runLatest` was written with no mode.
pub const INLINE: &str = "inline";
/// Holds fields that exclude each other, and so could not be converted.
pub const UNCONVERTED: &str = "unconverted";

/// By their keys without the prefix. Most are named after the field that was written.
#[derive(Default)]
pub struct Hints(Entries);

pub fn is_hint(key: &str) -> bool {
    key.starts_with(PREFIX)
}

/// With the hint `unconverted`, an author could show v1alpha1 clients a spec other than the one in force.
pub fn check_controller_only(annotations: &Entries, path: &Path) {
    let key = format!("{PREFIX}{UNCONVERTED}");
    if annotations.contains_key(&key) {
        path.at(key).refuse("holds fields of v1alpha1 that exclude each other; write only one of them");
    }
}

impl Hints {
    pub fn take(object: &mut Value) -> Self {
        let mut hints = Self::default();
        let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return hints };
        let Some(Value::Object(annotations)) = metadata.get_mut("annotations") else { return hints };
        annotations.retain(|key, value| {
            let name = key.strip_prefix(PREFIX);
            name.inspect(|name| hints.set(name, value.as_str().unwrap_or_default())).is_none()
        });
        if annotations.is_empty() && !hints.0.is_empty() {
            metadata.remove("annotations");
        }
        hints
    }

    pub fn put(self, object: &mut Value) {
        if !self.0.is_empty()
            && let Some(annotations) = object_at(object, "/metadata/annotations")
        {
            annotations.extend(self.0.into_iter().map(|(name, value)| (format!("{PREFIX}{name}"), value.into())));
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }

    pub fn flag(&mut self, name: &str) {
        self.set(name, true);
    }

    /// Moves a field into a hint.
    pub fn move_field(&mut self, fields: &mut Fields, field: &str, name: &str) {
        match take(fields, field) {
            Some(Value::String(text)) => self.set(name, text),
            Some(other) => self.set(name, other),
            None => {}
        }
    }

    pub fn restore_number(&self, fields: &mut Fields, field: &str, name: &str) {
        put(fields, field, self.number(name));
    }

    pub fn restore_text(&self, fields: &mut Fields, field: &str, name: &str) {
        put(fields, field, self.get(name));
    }
}
