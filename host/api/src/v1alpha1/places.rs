//! Where an object of this version has its parts, as JSON pointers.

use serde_json::Value;

use super::{Kind, service::MODES_WITH_CONFIGURATION, template};

/// A well-formed object has at most one.
pub fn configurations(kind: Kind, object: &Value) -> Vec<String> {
    let mut places = vec!["/spec".to_owned()];
    match kind {
        Kind::Service => places.extend(MODES_WITH_CONFIGURATION.map(|mode| format!("/spec/{mode}/configuration"))),
        Kind::Configuration => {}
        Kind::Revision | Kind::Route => places.clear(),
    }
    existing(places, object)
}

/// The specs of Revisions. A well-formed object has at most one.
pub fn revisions(kind: Kind, object: &Value) -> Vec<String> {
    let templates = |place: String| [template::OLD, template::NEW].map(|name| format!("{place}/{name}/spec"));
    let places = configurations(kind, object).into_iter().flat_map(templates);
    existing(places.chain((kind == Kind::Revision).then(|| "/spec".into())).collect(), object)
}

/// As a fault names it.
pub fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

fn existing(mut places: Vec<String>, object: &Value) -> Vec<String> {
    places.retain(|place| object.pointer(place).is_some_and(Value::is_object));
    places
}
