//! Which fields of a Kubernetes type a revision may set.

use serde::Serialize;
use serde_json::Value;

use crate::{config::Features, faults::Path};

pub struct FieldMask {
    pub allowed: &'static [&'static str],
    /// Fields, each with the flag in `config-features` that allows it.
    pub gated: &'static [(&'static str, &'static str)],
}

impl FieldMask {
    pub fn check(&self, object: &impl Serialize, features: &Features, path: &Path) {
        for (name, _) in
            fields(object).filter(|(name, value)| !self.allowed.contains(&name.as_str()) && !is_zero(value))
        {
            match self.gated.iter().find(|(field, _)| *field == name) {
                Some((_, flag)) => require_feature(flag, features, &path.field(&name)),
                None => path.field(&name).refuse("is not supported in a revision; remove it"),
            }
        }
    }
}

pub fn require_feature(flag: &str, features: &Features, path: &Path) {
    if !features.allows(flag) {
        path.refuse(format_args!("is turned off; an operator can set {flag} to enabled in config-features"));
    }
}

/// Requires that exactly one of the fields is set, leaving out those in `except`.
pub fn exactly_one(object: &impl Serialize, except: &[&str], choices: &str, path: &Path) {
    let set: Vec<_> = fields(object).map(|(name, _)| name).filter(|name| !except.contains(&name.as_str())).collect();
    match set.len() {
        0 => path.refuse(format_args!("needs one of {choices}")),
        1 => {}
        _ => path.refuse(format_args!("may have only one of {}", set.join(" and "))),
    }
}

fn fields(object: &impl Serialize) -> impl Iterator<Item = (String, Value)> {
    match serde_json::to_value(object) {
        Ok(Value::Object(fields)) => fields.into_iter(),
        _ => serde_json::Map::new().into_iter(),
    }
}

/// Go cannot tell these from a field that is absent, so Knative admits manifests that hold them.
fn is_zero(value: &Value) -> bool {
    value == false || value == "" || value == 0 || value.as_array().is_some_and(Vec::is_empty)
}
