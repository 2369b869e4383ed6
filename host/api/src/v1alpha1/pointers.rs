//! Where a v1alpha1 object has its parts, as JSON pointers.

use serde_json::Value;

use super::{kind::Kind, service::MODES_WITH_CONFIGURATION, template};

/// A well-formed object has at most one.
pub fn configurations(kind: Kind, object: &Value) -> Vec<String> {
    let mut pointers = vec!["/spec".to_owned()];
    match kind {
        Kind::Service => pointers.extend(MODES_WITH_CONFIGURATION.map(|mode| format!("/spec/{mode}/configuration"))),
        Kind::Configuration => {}
        Kind::Revision | Kind::Route => pointers.clear(),
    }
    existing(pointers, object)
}

/// The specs of Revisions. A well-formed object has at most one.
pub fn revisions(kind: Kind, object: &Value) -> Vec<String> {
    let templates = |pointer: String| {
        [template::REVISION_TEMPLATE, template::TEMPLATE].map(|name| format!("{pointer}/{name}/spec"))
    };
    let pointers = configurations(kind, object).into_iter().flat_map(templates);
    existing(pointers.chain((kind == Kind::Revision).then(|| "/spec".into())).collect(), object)
}

/// The form that error messages use.
pub fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

fn existing(mut pointers: Vec<String>, object: &Value) -> Vec<String> {
    pointers.retain(|pointer| object.pointer(pointer).is_some_and(Value::is_object));
    pointers
}
