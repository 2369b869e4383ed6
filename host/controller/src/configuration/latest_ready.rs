//! Which of a Configuration's Revisions is its latest ready one, and so gets the traffic that follows it.

use std::sync::Arc;

use ebb_api::{
    serving::{Configuration, Revision},
    status::HasConditions,
};
use ebb_kube::restore::was_in_reserve;
use kube::ResourceExt;

use super::owned_revisions::is_from_backup;
use crate::revision::{first_response, trial};

/// The latest ready Revision stays so if it fails later, unless it has failed its trial and another can serve.
pub fn choose(configuration: &Configuration, newest: Option<&Revision>, revisions: &[Arc<Revision>]) -> Option<String> {
    let current = configuration.status().and_then(|status| status.latest.ready.as_ref());
    let is_current = |one: &Revision| one.metadata.name.as_ref() == current;
    let is_newest = |one: &Revision| newest.is_some_and(|newest| newest.metadata.uid == one.metadata.uid);
    // An imported Revision brings the generation of another Configuration.
    let is_earlier = |one: &Revision| one.configuration_generation() < Some(configuration.revision_generation());
    let mut candidates = Vec::from_iter(revisions.iter().map(|one| &**one).filter(|one| {
        one.metadata.deletion_timestamp.is_none() && (is_current(one) || is_newest(one) || is_earlier(one))
    }));
    candidates.sort_by_key(|one| (is_newest(one), one.configuration_generation(), is_current(one)));

    let failed = candidates.iter().find(|one| is_current(one) && trial::has_failed(one));
    for one in candidates.iter().rev().filter(|one| !trial::has_failed(one)) {
        let has_answered = first_response::is_recorded(one);
        // After a restore the Revisions become ready in any order, and traffic must not go to one that was in reserve.
        let is_superseded = was_in_reserve(*one) && !is_newest(one) && !has_answered;
        if is_current(one) || (one.is_ready() && !is_superseded) || (has_answered && failed.is_some()) {
            return Some(one.name_any());
        }
        if has_answered && is_from_backup(one) && current.is_none() {
            // A restored Revision starts only once a Route uses it, so waiting for it to be ready would never end.
            return (!is_newest(one) && newest.is_some_and(HasConditions::has_failed)).then(|| one.name_any());
        }
    }
    failed.map(|one| one.name_any())
}

#[cfg(test)]
mod tests {
    use ebb_api::keys;
    use ebb_kube::restore::RESTORED;
    use serde_json::{from_value, json};

    use super::*;

    fn revision(number: usize, traits: &str) -> Arc<Revision> {
        let has = |word| traits.split(' ').any(|one| one == word);
        let (name, ready) = (number.to_string(), if has("ready") { "True" } else { "False" });
        let owner = json!({"apiVersion": "", "kind": "", "name": "", "uid": ""});
        let mut revision = json!({
            "metadata": {
                "name": name, "uid": name, "ownerReferences": [owner], "labels": {keys::CONFIGURATION_GENERATION: name},
                "annotations": {first_response::ANSWERED: has("answered").to_string()},
            },
            "spec": {"containers": []},
            "status": {"conditions": [{"type": "Ready", "status": ready}]},
        });
        for state in ["active", "reserve"].into_iter().filter(|state| has(state)) {
            revision["metadata"]["annotations"][RESTORED] = state.into();
        }
        if has("failed") {
            let state = json!({"began": "2026-01-01T00:00:00Z", "requiredSeconds": 10});
            revision["status"]["annotations"] = json!({"ebb.dev/trial": state.to_string()});
        }
        Arc::new(from_value(revision).unwrap())
    }

    #[test]
    fn traffic_leaves_only_a_revision_that_has_failed_its_trial() {
        for (states, current, expected) in [
            (&["ready", "ready"][..], Some("1"), Some("2")),
            (&["ready", "failing"], Some("1"), Some("1")),
            (&["ready", "failing"], Some("2"), Some("2")),
            (&["ready", "failed"], Some("2"), Some("1")),
            (&["ready", "failed", "failed"], Some("3"), Some("1")),
            (&["ready", "answered", "failed"], Some("3"), Some("2")),
            (&["failing", "failed"], Some("2"), Some("2")),
            (&["failed"], Some("1"), Some("1")),
            // Restored, with the routing states of the backup.
            (&["active answered ready", "active answered"], None, None),
            (&["active answered ready", "active"], None, Some("1")),
            (&["active answered", "active"], None, Some("1")),
            (&["reserve ready", "active"], None, None),
            (&["reserve ready", "active ready"], None, Some("2")),
        ] {
            let revisions: Vec<_> = states.iter().zip(1..).map(|(traits, number)| revision(number, traits)).collect();
            let (metadata, status) =
                (json!({"generation": revisions.len()}), json!({"latestReadyRevisionName": current}));
            let configuration = from_value(json!({"metadata": metadata, "spec": {}, "status": status})).unwrap();
            let found = choose(&configuration, revisions.last().map(|newest| &**newest), &revisions);
            assert_eq!(found.as_deref(), expected, "{states:?} from {current:?}");
        }
    }
}
