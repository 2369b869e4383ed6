//! The annotations that restrict callers. Where one would have no effect it is refused, since the Service would be open.

use kube::{ResourceExt, api::ObjectMeta};

use crate::{
    Entries,
    access::{AccessRules, KEYS},
    faults::Path,
    keys,
    serving::{Configuration, Service},
};

const ONLY_ON_SERVICE: &str = "works only in metadata.annotations of a Service that is not manual, and there it \
    covers the Service's tags and DomainMappings too";

pub fn on_service(metadata: &ObjectMeta, old: Option<&ObjectMeta>, path: &Path) {
    let Some([labels, annotations]) = changed(metadata, old) else { return };
    labels.keys().for_each(|key| path.field("labels").at(key).refuse("must be an annotation, not a label"));
    let path = path.field("annotations");
    for key in annotations.keys().filter(|key| !KEYS.contains(&key.as_str())) {
        path.at(key).refuse(format_args!("is none of {}", KEYS.join(", ")));
    }
    AccessRules::read(&annotations, &path);
}

/// kn writes an annotation both on the Service and in its template, so a copy there is no mistake. It may be out of
/// date, but an edit of the copy alone is refused.
pub fn in_service_template(service: &Service, old: Option<&Service>, path: &Path) {
    let in_template =
        |service: &Service, key: &str| service.spec.template.metadata.as_ref()?.annotations.as_ref()?.get(key).cloned();
    let without_copies = |service: &Service| {
        let is_copy = |key: &str, value: &String| {
            let was_there = || old.and_then(|old| in_template(old, key)).as_ref() == Some(value);
            service.annotations().get(key).is_some_and(|own| own == value || was_there())
        };
        let mut metadata = service.spec.template.metadata.clone().unwrap_or_default();
        metadata.annotations.iter_mut().for_each(|all| all.retain(|key, value| !is_copy(key, value)));
        metadata
    };
    refuse_all(&without_copies(service), old.map(without_copies).as_ref(), path);
}

pub fn in_configuration_template(configuration: &Configuration, old: Option<&Configuration>, path: &Path) {
    let template = |configuration: &Configuration| configuration.spec.template.metadata.clone().unwrap_or_default();
    if !belongs_to_service(&configuration.metadata) {
        refuse_all(&template(configuration), old.map(template).as_ref(), path);
    }
}

fn belongs_to_service(metadata: &ObjectMeta) -> bool {
    metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(keys::SERVICE))
}

/// For a Route, a Configuration or a Revision. A Service's child inherits the annotations, and has them in a backup.
pub fn on_child(metadata: &ObjectMeta, old: Option<&ObjectMeta>, path: &Path) {
    match belongs_to_service(metadata) && old.is_none() {
        true => on_service(metadata, old, path),
        false => refuse_all(metadata, old, path),
    }
}

pub fn refuse_all(metadata: &ObjectMeta, old: Option<&ObjectMeta>, path: &Path) {
    for (field, entries) in ["labels", "annotations"].into_iter().zip(changed(metadata, old).unwrap_or_default()) {
        entries.keys().for_each(|key| path.field(field).at(key).refuse(ONLY_ON_SERVICE));
    }
}

/// Whether this is one of [`KEYS`], or seems to be meant as one.
pub fn is_about_access(key: &str) -> bool {
    let key = key.to_lowercase();
    key.split_once('/').is_some_and(|(prefix, name)| {
        prefix.ends_with("ebb.dev") && ["caller", "jwt", "issuer", "audience"].iter().any(|word| name.contains(word))
    }) && !keys::is_scaling(&key)
}

/// The labels and the annotations that are about access, unless an update leaves them alone.
fn changed(metadata: &ObjectMeta, old: Option<&ObjectMeta>) -> Option<[Entries; 2]> {
    let relevant = |metadata: &ObjectMeta| {
        [&metadata.labels, &metadata.annotations]
            .map(|entries| entries.clone().into_iter().flatten().filter(|(key, _)| is_about_access(key)).collect())
    };
    Some(relevant(metadata)).filter(|new| old.is_none_or(|old| relevant(old) != *new))
}
