//! The annotations for rollouts and routing. Where one would have no effect it is refused.

use kube::{ResourceExt, api::ObjectMeta};

use crate::{
    Entries,
    domains::{DomainMapping, TargetKind},
    faults::Path,
    keys, names, rollout,
    routing::{self, RoutingRules},
};

/// Whether this is one of the keys, or seems to be meant as one.
pub fn is_about_routing(key: &str) -> bool {
    const WORDS: [&str; 8] = ["rollout", "canary", "replace", "affinity", "sticky", "limit", "health", "path"];

    let key = key.to_lowercase();
    let Some((group, name)) = key.split_once("ebb.dev/") else { return false };
    let is_near = |known: &str| strsim::damerau_levenshtein(&key, known) <= 2;
    match group.strip_suffix('.') {
        Some(group) => WORDS[..3].iter().any(|word| strsim::damerau_levenshtein(group, word) <= 2),
        None if group.is_empty() => {
            WORDS.iter().any(|word| name.contains(word))
                || routing::KEYS.into_iter().chain([keys::ROLLOUT]).any(is_near)
        }
        None => false,
    }
}

/// The annotations that are about routing, unless an update leaves them alone.
fn changed(metadata: &ObjectMeta, old: Option<&ObjectMeta>) -> Entries {
    let relevant = |metadata: &ObjectMeta| {
        Entries::from_iter(metadata.annotations.clone().into_iter().flatten().filter(|(key, _)| is_about_routing(key)))
    };
    Some(relevant(metadata)).filter(|new| old.is_none_or(|old| relevant(old) != *new)).unwrap_or_default()
}

/// For a Service or a Route. Admission has the strategy check its parameters.
pub fn on_route(metadata: &ObjectMeta, old: Option<&ObjectMeta>, path: &Path) {
    let (Some(all), path) = (&metadata.annotations, path.field("annotations")) else { return };
    let strategy = rollout::strategy(all);
    let is_new = |key: &str| old.and_then(|old| old.annotations.as_ref()).is_none_or(|old| !old.contains_key(key));
    if let Some((key, _)) = keys::ROLLOUT_DURATION.find(all).filter(|(key, _)| is_new(key) || is_new(keys::ROLLOUT))
        && strategy.is_some()
    {
        path.at(key).refuse(format_args!("cannot be combined with {}; remove one of the two", keys::ROLLOUT));
    }
    let annotations = changed(metadata, old);
    if annotations.is_empty() {
        return;
    }
    RoutingRules::read(all, &path);
    if let Some(name) = strategy.filter(|name| !names::is_host(name)) {
        path.at(keys::ROLLOUT).expected("the name of a rollout strategy, such as canary or replace", name);
    }
    for key in annotations.keys().filter(|key| !routing::KEYS.contains(&key.as_str())) {
        if key == keys::PATHS {
            path.at(key).refuse("works only on a DomainMapping");
        } else if !rollout::is_setting(key) {
            let known = routing::KEYS.join(", ");
            path.at(key).refuse(format_args!(
                "is none of {known}, {} and {}NAME",
                keys::ROLLOUT,
                rollout::PARAMETER_PREFIX
            ));
        } else if strategy.is_none() {
            path.at(key).refuse(format_args!("is a parameter of a strategy, but {} names none", keys::ROLLOUT));
        }
    }
}

/// kn writes an annotation both on the Service and in its template, so a copy of one of the `parent`'s is no mistake.
/// A Service's Configuration has no such annotations of its own, and its template has been checked.
pub fn in_template(template: Option<&ObjectMeta>, old: Option<&ObjectMeta>, parent: &ObjectMeta, path: &Path) {
    if parent.labels.as_ref().is_some_and(|labels| labels.contains_key(keys::SERVICE)) {
        return;
    }
    let get = |metadata: Option<&ObjectMeta>, key: &str| metadata?.annotations.as_ref()?.get(key).cloned();
    for (key, value) in template.map(|template| changed(template, None)).unwrap_or_default() {
        if ![get(Some(parent), &key), get(old, &key)].contains(&Some(value)) {
            let message = "has no effect here; move it to metadata.annotations of the Service or the Route";
            path.field("annotations").at(key).refuse(message);
        }
    }
}

/// For a Configuration, or a Service in manual mode.
pub fn refuse_all(metadata: &ObjectMeta, old: Option<&ObjectMeta>, path: &Path) {
    for key in changed(metadata, old).keys() {
        path.field("annotations").at(key).refuse("has no effect here; write it on the Route");
    }
}

pub fn on_mapping(mapping: &DomainMapping, old: Option<&DomainMapping>, path: &Path) {
    let path = path.field("annotations");
    for key in changed(&mapping.metadata, old.map(|old| &old.metadata)).keys().filter(|key| *key != keys::PATHS) {
        path.at(key).refuse(format_args!(
            "has no effect on a DomainMapping, which takes only {}; a Service's settings cover its domains too",
            keys::PATHS
        ));
    }
    let paths =
        |mapping: &DomainMapping| (mapping.annotations().get(keys::PATHS).cloned(), mapping.spec.target.clone());
    if old.is_none_or(|old| paths(old) != paths(mapping))
        && !routing::path_rules(mapping.annotations(), &path).is_empty()
        && matches!(mapping.spec.target.kind(), Some(TargetKind::CoreService))
    {
        path.at(keys::PATHS).refuse("needs a Service or a Route of serving.knative.dev/v1 in spec.ref");
    }
}
