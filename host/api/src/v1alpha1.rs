//! `serving.knative.dev/v1alpha1`, as another way to write the objects that are stored as v1.
//!
//! Conversion moves JSON about and cannot fail, since it is also given objects that are incomplete or malformed.
//! [`admit`] refuses those. Whatever v1 has no field for, such as the form in which something was written, is kept in
//! annotations called hints.

mod admission;
mod conflicts;
mod error_paths;
mod fields;
mod hints;
mod kind;
pub mod merging;
mod pointers;
pub(crate) mod schema;
mod service;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod traffic;

pub use admission::admit;
pub use error_paths::ErrorPaths;
use hints::Hints;
pub(crate) use hints::check_controller_only;
pub use hints::{MANUAL, is_hint};
use kind::Kind;
pub use kind::{API_VERSION, DEFINITIONS, STORED_API_VERSION, VERSION};
use serde_json::Value;

/// Whether this is one of the four kinds, in v1alpha1.
pub fn is_written_in(object: &Value) -> bool {
    Kind::of(object, API_VERSION).is_some()
}

/// Where a v1alpha1 object has the spec of its Revisions, as a JSON pointer.
pub fn revision_spec(object: &Value) -> Option<String> {
    pointers::revisions(Kind::of(object, API_VERSION)?, object).pop()
}

/// Leaves alone whatever is not in v1alpha1.
pub fn to_v1(object: &mut Value) {
    let Some(kind) = Kind::of(object, API_VERSION) else { return };
    Hints::take(object);
    let mut hints = Hints::default();
    conflicts::move_to_hint(kind, object, &mut hints);
    if let Some(Value::Object(spec)) = object.get_mut("spec") {
        hints.move_field(spec, "generation", hints::GENERATION);
        match kind {
            Kind::Service => service::to_v1(spec, &mut hints),
            Kind::Configuration => template::to_v1(spec, template::REVISION_TEMPLATE, &mut hints),
            Kind::Revision => template::revision_to_v1(spec, template::REVISION_TEMPLATE, &mut hints),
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
            Kind::Configuration => template::from_v1(spec, template::REVISION_TEMPLATE, &hints),
            Kind::Revision => template::revision_from_v1(spec, template::REVISION_TEMPLATE, &hints),
            Kind::Route => traffic::from_v1(spec, traffic::NAME, &hints),
        }
        hints.restore_number(spec, "generation", hints::GENERATION);
    }
    conflicts::restore(object, &hints);
    object["apiVersion"] = API_VERSION.into();
}
