//! Makes a Revision from a Configuration's template, and compares the two.

use ebb_api::{
    Entries,
    build::{BUILD, REBUILD, RequestedBuild},
    keys,
    serving::{Configuration, Revision, RevisionTemplate, RoutingState},
};
use ebb_kube::{owners::child_of, restore::RESTORED};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::revision::first_response::ANSWERED;

/// `routes` is the value for [`keys::ROUTES`].
pub fn desired_revision(configuration: &Configuration, routes: Option<String>, now: Timestamp) -> Revision {
    let (template, generation) = (&configuration.spec.template, configuration.revision_generation());
    let state = if routes.is_some() { RoutingState::Active } else { RoutingState::Pending };
    let metadata = template.metadata.clone().unwrap_or_default();

    let mut labels = metadata.labels.unwrap_or_default();
    let inherited = [keys::SERVICE, keys::SERVICE_UID].map(|key| (key, configuration.labels().get(key).cloned()));
    let own = [
        (keys::CONFIGURATION, configuration.metadata.name.clone()),
        (keys::CONFIGURATION_UID, configuration.uid()),
        (keys::CONFIGURATION_GENERATION, Some(generation.to_string())),
        (keys::ROUTING_STATE, Some(state.label().into())),
    ];
    labels.extend(inherited.into_iter().chain(own).filter_map(|(key, value)| Some((key.into(), value?))));
    let mut annotations = metadata.annotations.unwrap_or_default();
    annotations.retain(|key, _| key != BUILD && key != RESTORED);
    annotations.insert(ANSWERED.into(), "false".into());
    annotations.extend(
        RequestedBuild::for_configuration(configuration).map(|requested| (BUILD.into(), json!(requested).to_string())),
    );
    annotations.extend(routes.map(|routes| (keys::ROUTES.into(), routes)));
    annotations.insert(keys::ROUTING_STATE_MODIFIED.into(), format!("{now:.0}"));
    annotations
        .extend(configuration.annotations().get(keys::LAST_MODIFIER).map(|user| (keys::CREATOR.into(), user.clone())));
    Revision {
        metadata: child_of(configuration, &configuration.revision_name(), labels, annotations),
        spec: template.spec.clone(),
        status: None,
    }
}

/// Whether a Revision runs what the template and the build say. The Revision may have more labels and annotations.
pub fn is_made_from(revision: &Revision, configuration: &Configuration) -> bool {
    let template = &configuration.spec.template;
    let asked = template.metadata.clone().unwrap_or_default();
    let has = |found: &Entries, asked: Option<Entries>| {
        asked.iter().flatten().all(|(key, value)| found.get(key) == Some(value))
    };
    has(revision.labels(), asked.labels)
        && has(revision.annotations(), asked.annotations)
        && has_same_spec_and_build(revision, configuration)
}

pub fn has_same_spec_and_build(revision: &Revision, configuration: &Configuration) -> bool {
    let bare = |spec| RevisionTemplate { metadata: None, spec };
    // A build's name depends on the Configuration's uid, so its inputs are compared.
    let built =
        RequestedBuild::of(revision).map(|it| (it.build, it.image, revision.annotations().get(REBUILD).cloned()));
    let wanted = configuration.build_inputs().map(|it| (it.build.clone(), it.image.to_owned(), it.rebuild));
    bare(revision.spec.clone()).means_the_same_as(&bare(configuration.spec.template.spec.clone())) && built == wanted
}
