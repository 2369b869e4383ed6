//! A Service's modes, each of which stands for a pattern of traffic.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    fields::{Fields, put, take},
    hints::{CONFIGURATION_GENERATION, Hints, INLINE},
    template, traffic,
};
use crate::{defaults, serving::TrafficTarget};

pub const RUN_LATEST: &str = "runLatest";
pub const PINNED: &str = "pinned";
pub const RELEASE: &str = "release";
pub const MANUAL: &str = "manual";
pub const MODES_WITH_CONFIGURATION: [&str; 3] = [RUN_LATEST, PINNED, RELEASE];

pub const ROLLOUT_PERCENT: &str = "rolloutPercent";
/// In place of the name of a release's Revision.
pub const LATEST: &str = "@latest";

pub fn to_v1(spec: &mut Fields, hints: &mut Hints) {
    if take(spec, MANUAL).is_some() {
        hints.flag(MANUAL);
        return put(spec, template::TEMPLATE, Some(json!({"spec": {"containers": []}})));
    }
    let Some((name, mut mode)) = MODES_WITH_CONFIGURATION.into_iter().find_map(|name| Some((name, take(spec, name)?)))
    else {
        traffic::to_v1(spec, traffic::TAG, hints);
        if !spec.is_empty() && will_run_latest(spec) {
            hints.flag(INLINE);
        }
        return template::to_v1(spec, template::TEMPLATE, hints);
    };
    if let Some(Value::Object(configuration)) = mode.get_mut("configuration") {
        hints.move_field(configuration, "generation", CONFIGURATION_GENERATION);
        template::to_v1(configuration, template::REVISION_TEMPLATE, hints);
        spec.append(configuration);
    }
    let targets = match name {
        PINNED => {
            hints.flag(PINNED);
            mode["revisionName"].as_str().map(pinned)
        }
        RELEASE => {
            let revisions: Vec<_> =
                mode["revisions"].as_array().into_iter().flatten().flat_map(Value::as_str).collect();
            let percent = mode[ROLLOUT_PERCENT].as_i64().filter(|_| revisions.len() > 1).unwrap_or(0);
            hints.set(RELEASE, percent);
            if !mode[ROLLOUT_PERCENT].is_null() {
                hints.flag(ROLLOUT_PERCENT);
            }
            release(&revisions, percent)
        }
        _ => Some(run_latest()),
    };
    put(spec, "traffic", targets);
}

pub fn from_v1(spec: &mut Fields, hints: &Hints) {
    let containers = spec.get(template::TEMPLATE).and_then(|template| template.pointer("/spec/containers/0"));
    if hints.has(MANUAL) && containers.is_none() {
        return *spec = Fields::from_iter([(MANUAL.into(), json!({}))]);
    }
    match spec.get("traffic").and_then(|traffic| mode_of(traffic, hints)) {
        Some((name, mut mode)) => {
            spec.remove("traffic");
            mode["configuration"] = take_configuration(spec, hints).into();
            spec.insert(name.into(), mode);
        }
        None => {
            traffic::from_v1(spec, traffic::TAG, hints);
            template::from_v1(spec, template::TEMPLATE, hints);
        }
    }
}

/// Moves out of a v1 spec what a mode holds as its `configuration`.
pub fn take_configuration(spec: &mut Fields, hints: &Hints) -> Fields {
    let mut configuration =
        ["build", template::TEMPLATE].into_iter().filter_map(|name| spec.remove_entry(name)).collect();
    template::from_v1(&mut configuration, template::REVISION_TEMPLATE, hints);
    hints.restore_number(&mut configuration, "generation", CONFIGURATION_GENERATION);
    configuration
}

/// The mode that means exactly this traffic, without its configuration.
fn mode_of(traffic: &Value, hints: &Hints) -> Option<(&'static str, Value)> {
    let revision = |index: usize| traffic[index]["revisionName"].as_str().unwrap_or(LATEST);
    if hints.has(PINNED) && *traffic == pinned(revision(0)) {
        return Some((PINNED, json!({"revisionName": revision(0)})));
    }
    let revisions: Vec<_> = (0..if traffic[2].is_null() { 1 } else { 2 }).map(revision).collect();
    let percent = traffic[1]["percent"].as_i64().unwrap_or(0);
    if hints.has(RELEASE) && release(&revisions, percent).as_ref() == Some(traffic) {
        let mut mode = json!({"revisions": revisions});
        // Shown if the manifest had it, or if the traffic has been changed through v1 since.
        if hints.has(ROLLOUT_PERCENT) || hints.number(RELEASE).unwrap_or(0) != percent {
            mode[ROLLOUT_PERCENT] = percent.into();
        }
        return Some((RELEASE, mode));
    }
    (!hints.has(INLINE) && *traffic == run_latest()).then(|| (RUN_LATEST, json!({})))
}

/// Whether the traffic will equal that of `runLatest` once it has its defaults.
fn will_run_latest(spec: &Fields) -> bool {
    let Some(traffic) = spec.get("traffic").filter(|traffic| !traffic.is_null()) else { return true };
    Vec::<TrafficTarget>::deserialize(traffic).is_ok_and(|mut targets| {
        defaults::traffic(&mut targets);
        targets.is_empty() || json!(targets) == run_latest()
    })
}

fn run_latest() -> Value {
    json!([target(None, None, 100)])
}

fn pinned(revision: &str) -> Value {
    json!([target(None, Some(revision), 100)])
}

fn release(revisions: &[&str], percent: i64) -> Option<Value> {
    let named =
        |tag, revision: &str, percent| target(Some(tag), Some(revision).filter(|name| *name != LATEST), percent);
    let latest = named("latest", LATEST, 0);
    match revisions {
        [] => None,
        [current] => Some(json!([named("current", current, 100), latest])),
        [current, candidate, ..] => {
            let rest = 100_i64.saturating_sub(percent);
            Some(json!([named("current", current, rest), named("candidate", candidate, percent), latest]))
        }
    }
}

/// With its defaults, so that admission changes nothing in it.
fn target(tag: Option<&str>, revision: Option<&str>, percent: i64) -> TrafficTarget {
    TrafficTarget {
        tag: tag.map(Into::into),
        revision_name: revision.map(Into::into),
        latest_revision: Some(revision.is_none()),
        percent: Some(percent),
        ..TrafficTarget::default()
    }
}
