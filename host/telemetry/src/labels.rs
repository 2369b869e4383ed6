//! The labels that every series of a revision has.

use ebb_api::{keys, serving::Revision};
use kube::ResourceExt;

use crate::metrics::Labels;

/// `service` is empty for a Configuration that no Service owns.
#[derive(Clone, Default)]
pub struct RevisionLabels {
    pub namespace: String,
    pub service: String,
    pub configuration: String,
    pub revision: String,
}

impl From<&Revision> for RevisionLabels {
    fn from(revision: &Revision) -> Self {
        let label = |key| revision.labels().get(key).cloned().unwrap_or_default();
        Self {
            namespace: revision.namespace().unwrap_or_default(),
            service: label(keys::SERVICE),
            configuration: label(keys::CONFIGURATION),
            revision: revision.name_any(),
        }
    }
}

impl From<&RevisionLabels> for Labels {
    fn from(RevisionLabels { namespace, service, configuration, revision }: &RevisionLabels) -> Self {
        [("namespace", namespace), ("service", service), ("configuration", configuration), ("revision", revision)]
            .into()
    }
}
