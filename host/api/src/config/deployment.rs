use std::time::Duration;

use super::{Reader, reader::Rule, rules};
use crate::{Entries, keys};

/// `config-deployment`: how revisions become pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    progress_deadline: Duration,
    pub digest_timeout: Duration,
    pub unresolved_registries: Vec<String>,
    /// Whether a revision's pods prefer different nodes.
    pub spread: bool,
}

const DEADLINE: Rule<Duration> = Rule("a duration above zero in whole seconds, such as 600s", |text| {
    rules::SECONDS.1(text).filter(|deadline| !deadline.is_zero())
});
const AFFINITY: Rule<bool> = Rule("prefer-spread-revision-over-nodes or none", |text| match text {
    "prefer-spread-revision-over-nodes" => Some(true),
    "none" => Some(false),
    _ => None,
});

impl Deployment {
    pub(super) fn read(reader: &Reader) -> Self {
        let registries = reader
            .get(&["registries-skipping-tag-resolving", "registriesSkippingTagResolving"], rules::TEXT)
            .unwrap_or_else(|| "kind.local,ko.local,dev.local".into());
        Self {
            progress_deadline: reader
                .get(&["progress-deadline", "progressDeadline"], DEADLINE)
                .unwrap_or(Duration::from_secs(600)),
            digest_timeout: reader
                .get(&["digest-resolution-timeout", "digestResolutionTimeout"], rules::DURATION)
                .unwrap_or(Duration::from_secs(10)),
            unresolved_registries: registries.split(',').map(|name| name.trim().into()).collect(),
            spread: reader.get(&["default-affinity-type"], AFFINITY).unwrap_or(true),
        }
    }

    /// How long the pods of a revision with these annotations have to become ready.
    pub fn progress_deadline(&self, annotations: &Entries) -> Duration {
        keys::PROGRESS_DEADLINE.get(annotations).and_then(DEADLINE.1).unwrap_or(self.progress_deadline)
    }
}
