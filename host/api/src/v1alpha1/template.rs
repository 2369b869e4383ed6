//! A Configuration's template, and a Revision's spec. `default_name` is the template's field, unless a hint names
//! the other one.

use serde_json::{Value, json};

use super::{
    fields::{Fields, put, take},
    hints::{BUILD_NAMESPACE, Hints, REVISION_GENERATION},
};

/// Usually has a `container`, as does a Revision.
pub const REVISION_TEMPLATE: &str = "revisionTemplate";
/// Usually has `containers`.
pub const TEMPLATE: &str = "template";

pub const CONCURRENCY_MODEL: &str = "concurrencyModel";
pub const CONCURRENCY: &str = "containerConcurrency";

pub fn to_v1(configuration: &mut Fields, default_name: &str, hints: &mut Hints) {
    let Some((name, mut template)) =
        [REVISION_TEMPLATE, TEMPLATE].into_iter().find_map(|name| Some((name, take(configuration, name)?)))
    else {
        return;
    };
    if name != default_name {
        hints.flag(name);
    }
    if let Some(Value::Object(spec)) = template.get_mut("spec") {
        hints.move_field(spec, "generation", REVISION_GENERATION);
        revision_to_v1(spec, name, hints);
    }
    configuration.insert(TEMPLATE.into(), template);
}

pub fn from_v1(configuration: &mut Fields, default_name: &str, hints: &Hints) {
    let Some(mut template) = take(configuration, TEMPLATE) else { return };
    let name = if hints.has(TEMPLATE) { TEMPLATE } else { default_name };
    if let Some(Value::Object(spec)) = template.get_mut("spec") {
        revision_from_v1(spec, name, hints);
        hints.restore_number(spec, "generation", REVISION_GENERATION);
    }
    configuration.insert(name.into(), template);
}

pub fn revision_to_v1(spec: &mut Fields, template: &str, hints: &mut Hints) {
    hints.move_field(spec, "servingState", "servingState");
    if let Some(container) = take(spec, "container") {
        spec.insert("containers".into(), json!([container]));
        if template == TEMPLATE {
            hints.flag("container");
        }
    } else if template == REVISION_TEMPLATE && sole_container(spec).is_some() {
        hints.flag("containers");
    }

    hints.move_field(spec, CONCURRENCY_MODEL, CONCURRENCY_MODEL);
    if let Some(limit) = hints.get(CONCURRENCY_MODEL).and_then(concurrency) {
        hints.move_field(spec, CONCURRENCY, CONCURRENCY);
        spec.insert(CONCURRENCY.into(), limit.into());
    }

    if let Some(name) = take(spec, "buildName") {
        hints.flag("buildName");
        spec.insert("buildRef".into(), named_build(&name));
    } else if let Some(Value::Object(reference)) = spec.get_mut("buildRef") {
        hints.move_field(reference, "namespace", BUILD_NAMESPACE);
    }
}

pub fn revision_from_v1(spec: &mut Fields, template: &str, hints: &Hints) {
    hints.restore_text(spec, "servingState", "servingState");
    let is_single = if template == TEMPLATE { hints.has("container") } else { !hints.has("containers") };
    if let Some(container) = sole_container(spec).filter(|_| is_single).cloned() {
        spec.remove("containers");
        spec.insert("container".into(), container);
    }

    if hints
        .get(CONCURRENCY_MODEL)
        .and_then(concurrency)
        .is_some_and(|limit| spec.get(CONCURRENCY) == Some(&limit.into()))
    {
        spec.remove(CONCURRENCY);
        hints.restore_text(spec, CONCURRENCY_MODEL, CONCURRENCY_MODEL);
        hints.restore_number(spec, CONCURRENCY, CONCURRENCY);
    }

    match spec.get_mut("buildRef") {
        Some(reference) if hints.has("buildName") && *reference == named_build(&reference["name"]) => {
            let name = take(spec, "buildRef").map(|reference| reference["name"].clone());
            put(spec, "buildName", name);
        }
        Some(Value::Object(reference)) => hints.restore_text(reference, "namespace", BUILD_NAMESPACE),
        _ => {}
    }
}

/// What a `concurrencyModel` means.
pub fn concurrency(model: &str) -> Option<i64> {
    match model {
        "Single" => Some(1),
        "Multi" => Some(0),
        _ => None,
    }
}

fn sole_container(spec: &Fields) -> Option<&Value> {
    match spec.get("containers")?.as_array()?.as_slice() {
        [container] if container.is_object() => Some(container),
        _ => None,
    }
}

fn named_build(name: &Value) -> Value {
    json!({"apiVersion": "build.knative.dev/v1alpha1", "kind": "Build", "name": name})
}
