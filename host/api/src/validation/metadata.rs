//! Names, labels and annotations.

use kube::api::ObjectMeta;

use super::{access::is_about_access, routing::is_about_routing};
use crate::{
    Entries, autoscaling, build,
    config::{REDIRECTS, Reader, ignored, rules},
    faults::Path,
    keys, names, standby, v1alpha1,
    wasm::{AllowedHosts, TCP_PREFIX},
};

pub const NAME_RULE: &str = "at most 63 lower-case letters, digits and hyphens, with a letter first and no hyphen last";

/// For a Service, a Configuration or a Route.
pub fn parent(metadata: &ObjectMeta, old: Option<&ObjectMeta>, path: &Path) {
    let entries = |entries: &Option<Entries>| entries.clone().unwrap_or_default();
    let (labels, annotations) = (entries(&metadata.labels), entries(&metadata.annotations));
    if old.is_none() {
        name(metadata, path);
    }
    if old.is_none_or(|old| entries(&old.labels) != labels) {
        for (key, value) in labels.iter().filter(|(key, _)| keys::VISIBILITY.contains(key)) {
            if !value.is_empty() && value != keys::CLUSTER_LOCAL {
                path.field("labels").at(key).expected(keys::CLUSTER_LOCAL, value);
            }
        }
    }

    if old.is_some_and(|old| entries(&old.annotations) == annotations) {
        return;
    }
    let path = path.field("annotations");
    for key in annotations.keys().filter(|key| keys::is_scaling(key)) {
        path.at(key).refuse(
            "has no effect here; move it to spec.template.metadata.annotations, or on a Service write it with the \
             prefix autoscaling.ebb.dev/ to override every revision",
        );
    }
    Reader::new(&annotations, &path).get(keys::ROLLOUT_DURATION.0, rules::SECONDS);
    Reader::new(&annotations, &path).get(keys::SCALE_AHEAD.0, rules::SECONDS);
    networking(&annotations, &path);
    if annotations.contains_key(keys::NO_GC) {
        path.at(keys::NO_GC).ignore("write it in the template, or on a Revision");
    }
    if annotations.contains_key(keys::ISOLATION) {
        path.at(keys::ISOLATION).refuse("has no effect here; move it to spec.template.metadata.annotations");
    }
    for key in [keys::ALLOWED_HOSTS, standby::MODE, standby::DURATION] {
        if annotations.contains_key(key) {
            path.at(key).ignore("write it in the template");
        }
    }
    warn_of_unknown_keys(&annotations, &path);
    v1alpha1::check_controller_only(&annotations, &path);
}

fn warn_of_unknown_keys(annotations: &Entries, path: &Path) {
    const FOR_USERS: [&str; 13] = [
        keys::AFFINITY,
        keys::ALLOW_CALLERS,
        keys::ALLOWED_HOSTS,
        keys::HEALTH_PATH,
        keys::ISOLATION,
        keys::JWT_AUDIENCE,
        keys::JWT_ISSUER,
        keys::RATE_LIMIT,
        build::REBUILD,
        keys::ROLLOUT,
        keys::SCALE_AHEAD.preferred(),
        standby::MODE,
        standby::DURATION,
    ];
    let is_known = |key: &str| {
        FOR_USERS.contains(&key) || [build::BUILD, build::KINDS, keys::APPLIED, "ebb.dev/restored"].contains(&key)
    };
    let is_refused = |key: &str| is_about_access(key) || is_about_routing(key);
    for key in annotations.keys().filter(|key| key.starts_with("ebb.dev/") && !is_known(key) && !is_refused(key)) {
        path.at(key).ignore(&format!("ebb knows {}", FOR_USERS.join(", ")));
    }
}

pub fn networking(annotations: &Entries, path: &Path) {
    let reader = Reader::new(annotations, path);
    reader.get(keys::HTTP_PROTOCOL.0, REDIRECTS);
    reader.get(keys::DISABLE_TLS.0, rules::BOOLEAN);
}

pub fn name(metadata: &ObjectMeta, path: &Path) {
    if let Some(name) = metadata.name.as_ref().filter(|name| !names::is_service_name(name)) {
        path.field("name").expected(NAME_RULE, name);
    }
}

pub fn template(metadata: &ObjectMeta, parent: &ObjectMeta, path: &Path) {
    if let Some(chosen) = metadata.name.as_ref().filter(|name| !name.is_empty()) {
        name(metadata, path);
        let prefix = format!("{}-", parent.name.as_deref().unwrap_or_default());
        if !chosen.starts_with(&prefix) {
            path.field("name").expected(format_args!("a name that starts with {prefix:?}"), chosen);
        }
    }
    // The API server checks an object's own labels, but not those in a template.
    const KEY_RULE: &str =
        "the key must be a name of at most 63 letters, digits and -_. after an optional domain and /";
    for (key, value) in metadata.labels.iter().flatten() {
        let path = path.field("labels").at(key);
        if !names::is_key(key) {
            path.refuse(KEY_RULE);
        }
        if key == keys::RUNNER {
            path.refuse("is reserved for the pods of ebb's runner; remove it");
        }
        if !names::is_label_value(value) {
            path.expected("at most 63 letters, digits and -_. with a letter or digit at each end", value);
        }
    }
    let (annotations, path) = (metadata.annotations.clone().unwrap_or_default(), path.field("annotations"));
    for key in annotations.keys().filter(|key| !names::is_key(&key.to_lowercase())) {
        path.at(key).refuse(KEY_RULE);
    }
    ignored::among(ignored::TEMPLATE, &annotations).for_each(|(key, why)| path.at(key).ignore(why));
    for key in annotations.keys() {
        let is_networking = key.starts_with("networking.knative.dev/") && !keys::VISIBILITY.contains(key);
        if is_networking || keys::ROLLOUT_DURATION.contains(key) || keys::SCALE_AHEAD.contains(key) {
            path.at(key).ignore("such annotations belong in the metadata of the Service or the Route");
        } else if let Some(correct) = autoscaling::correct_spelling(key) {
            path.at(key).ignore(&format!("it is spelled {correct}"));
        }
    }
    warn_of_unknown_keys(&annotations, &path);
    revision_annotations(&annotations, &path);
}

pub fn revision_annotations(annotations: &Entries, path: &Path) {
    v1alpha1::check_controller_only(annotations, path);
    Reader::new(annotations, path).get(keys::PROGRESS_DEADLINE.0, rules::SECONDS);
    if let Some(Err(entry)) = annotations.get(keys::ALLOWED_HOSTS).map(|list| list.parse::<AllowedHosts>()) {
        let expected = match entry.starts_with(TCP_PREFIX) {
            true => "tcp://HOST:PORT, such as tcp://db.example.com:5432, tcp://10.0.0.1:6379 or tcp://[fd00::1]:6379",
            false => "hosts such as api.example.com, *.example.org, localhost:9000 or tcp://db.example.com:5432",
        };
        path.at(keys::ALLOWED_HOSTS).expected(expected, entry);
    }
}
