//! A Configuration's template, and a Revision's spec. `usual` is the template's name where no hint gives another.

use serde_json::{Value, json};

use super::{
    Fields,
    hints::{BUILD_NAMESPACE, Hints, REVISION_GENERATION},
    put, take,
};

/// Usually has a `container`, as does a Revision.
pub const OLD: &str = "revisionTemplate";
/// Usually has `containers`.
pub const NEW: &str = "template";

pub const MODEL: &str = "concurrencyModel";
pub const CONCURRENCY: &str = "containerConcurrency";

pub fn to_v1(configuration: &mut Fields, usual: &str, hints: &mut Hints) {
    let Some((name, mut template)) = [OLD, NEW].into_iter().find_map(|name| Some((name, take(configuration, name)?)))
    else {
        return;
    };
    if name != usual {
        hints.flag(name);
    }
    if let Some(Value::Object(spec)) = template.get_mut("spec") {
        hints.keep(spec, "generation", REVISION_GENERATION);
        revision_to_v1(spec, name, hints);
    }
    configuration.insert(NEW.into(), template);
}

pub fn from_v1(configuration: &mut Fields, usual: &str, hints: &Hints) {
    let Some(mut template) = take(configuration, NEW) else { return };
    let name = if hints.has(NEW) { NEW } else { usual };
    if let Some(Value::Object(spec)) = template.get_mut("spec") {
        revision_from_v1(spec, name, hints);
        hints.restore_number(spec, "generation", REVISION_GENERATION);
    }
    configuration.insert(name.into(), template);
}

pub fn revision_to_v1(spec: &mut Fields, template: &str, hints: &mut Hints) {
    hints.keep(spec, "servingState", "servingState");
    if let Some(container) = take(spec, "container") {
        spec.insert("containers".into(), json!([container]));
        if template == NEW {
            hints.flag("container");
        }
    } else if template == OLD && sole_container(spec).is_some() {
        hints.flag("containers");
    }

    hints.keep(spec, MODEL, MODEL);
    if let Some(limit) = hints.get(MODEL).and_then(concurrency) {
        hints.keep(spec, CONCURRENCY, CONCURRENCY);
        spec.insert(CONCURRENCY.into(), limit.into());
    }

    if let Some(name) = take(spec, "buildName") {
        hints.flag("buildName");
        spec.insert("buildRef".into(), named_build(&name));
    } else if let Some(Value::Object(reference)) = spec.get_mut("buildRef") {
        hints.keep(reference, "namespace", BUILD_NAMESPACE);
    }
}

pub fn revision_from_v1(spec: &mut Fields, template: &str, hints: &Hints) {
    hints.restore_text(spec, "servingState", "servingState");
    let is_single = if template == NEW { hints.has("container") } else { !hints.has("containers") };
    if let Some(container) = sole_container(spec).filter(|_| is_single).cloned() {
        spec.remove("containers");
        spec.insert("container".into(), container);
    }

    if hints.get(MODEL).and_then(concurrency).is_some_and(|limit| spec.get(CONCURRENCY) == Some(&limit.into())) {
        spec.remove(CONCURRENCY);
        hints.restore_text(spec, MODEL, MODEL);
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
