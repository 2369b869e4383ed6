//! `serving.knative.dev/v1alpha1`, as another way to write the objects that are stored as v1.
//!
//! Conversion moves JSON about and cannot fail, since it is also given objects that are incomplete or malformed.
//! [`admit`] refuses those. What v1 has no field for, such as the form in which something was written, is kept in hints.

mod admission;
mod hints;
pub mod merging;
mod places;
mod rivals;
pub(crate) mod schema;
mod service;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod traffic;
mod wording;

pub use admission::admit;
use hints::Hints;
pub(crate) use hints::check_not_forged;
pub use hints::{MANUAL, is_hint};
use serde_json::Value;
pub use wording::Wording;

pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "serving.knative.dev/v1alpha1";
pub const STORED_API_VERSION: &str = "serving.knative.dev/v1";

/// The definitions that have this version.
pub const DEFINITIONS: [&str; 4] = [
    "services.serving.knative.dev",
    "configurations.serving.knative.dev",
    "revisions.serving.knative.dev",
    "routes.serving.knative.dev",
];

type Fields = serde_json::Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Service,
    Configuration,
    Revision,
    Route,
}

impl Kind {
    fn named(name: &str) -> Option<Self> {
        match name {
            "Service" => Some(Self::Service),
            "Configuration" => Some(Self::Configuration),
            "Revision" => Some(Self::Revision),
            "Route" => Some(Self::Route),
            _ => None,
        }
    }

    /// `None` for an object of another kind or version.
    fn of(object: &Value, api_version: &str) -> Option<Self> {
        Self::named(object["kind"].as_str()?).filter(|_| object["apiVersion"] == api_version)
    }
}

/// Whether this is one of the four kinds, in this version.
pub fn is_written_in(object: &Value) -> bool {
    Kind::of(object, API_VERSION).is_some()
}

/// Where an object of this version has the spec of its Revisions, as a JSON pointer.
pub fn revision_spec(object: &Value) -> Option<String> {
    places::revisions(Kind::of(object, API_VERSION)?, object).pop()
}

/// Leaves alone whatever is not in this version.
pub fn to_v1(object: &mut Value) {
    let Some(kind) = Kind::of(object, API_VERSION) else { return };
    Hints::take(object);
    let mut hints = Hints::default();
    rivals::set_aside(kind, object, &mut hints);
    if let Some(Value::Object(spec)) = object.get_mut("spec") {
        hints.keep(spec, "generation", hints::GENERATION);
        match kind {
            Kind::Service => service::to_v1(spec, &mut hints),
            Kind::Configuration => template::to_v1(spec, template::OLD, &mut hints),
            Kind::Revision => template::revision_to_v1(spec, template::OLD, &mut hints),
            Kind::Route => traffic::to_v1(spec, traffic::NAME, &mut hints),
        }
    }
    status::to_v1(object);
    hints.put(object);
    object["apiVersion"] = STORED_API_VERSION.into();
}

/// Leaves alone whatever is not one of the four kinds in v1.
pub fn from_v1(object: &mut Value) {
    let Some(kind) = Kind::of(object, STORED_API_VERSION) else { return };
    let hints = Hints::take(object);
    status::from_v1(object);
    if let Some(Value::Object(spec)) = object.get_mut("spec") {
        match kind {
            Kind::Service => service::from_v1(spec, &hints),
            Kind::Configuration => template::from_v1(spec, template::OLD, &hints),
            Kind::Revision => template::revision_from_v1(spec, template::OLD, &hints),
            Kind::Route => traffic::from_v1(spec, traffic::NAME, &hints),
        }
        hints.restore_number(spec, "generation", hints::GENERATION);
    }
    rivals::restore(object, &hints);
    object["apiVersion"] = API_VERSION.into();
}

/// Removes a field, of which null is as good as none.
fn take(fields: &mut Fields, name: &str) -> Option<Value> {
    fields.remove(name).filter(|value| !value.is_null())
}

fn put(fields: &mut Fields, name: &str, value: Option<impl Into<Value>>) {
    fields.extend(value.map(|value| (name.into(), value.into())));
}

/// The object at a JSON pointer, which is made if it is not there.
fn object_at<'a>(root: &'a mut Value, pointer: &str) -> Option<&'a mut Fields> {
    let make = |value: &'a mut Value| {
        if value.is_null() {
            *value = Fields::new().into();
        }
        value.as_object_mut()
    };
    pointer.split('/').skip(1).try_fold(make(root)?, |fields, name| make(fields.entry(name).or_insert(Value::Null)))
}
