//! The names of a namespace's shared runner.

use crate::{Entries, keys};

/// The name of the Deployment, and of its NetworkPolicy.
pub const NAME: &str = "ebb-runner";

pub const CONTAINER: &str = "runner";
pub const COMMAND: [&str; 2] = ["/ebb", "runner"];

/// Selects runner pods. A revision's pod never counts, whatever labels its template has.
pub const SELECTOR: &str = "ebb.dev/runner=true,!serving.knative.dev/revisionUID";

/// All the labels that ebb gives to a runner's Deployment and pods.
pub fn labels() -> Entries {
    Entries::from([(keys::RUNNER.into(), "true".into())])
}

/// Whether [`SELECTOR`] selects an object with these labels.
pub fn is_labelled(labels: &Entries) -> bool {
    labels.get(keys::RUNNER).is_some_and(|value| value == "true") && !labels.contains_key(keys::REVISION_UID)
}

/// How each of a revision's lines begins in a runner's log. `service` is empty if the Revision belongs to no Service.
pub fn log_prefix(service: &str, revision: &str) -> String {
    format!("[{service}/{revision}] ")
}

/// The Service, the Revision and the text of a line. `None` for a line of the runner's own.
pub fn parse_log_line(line: &str) -> Option<(&str, &str, &str)> {
    let (names, text) = line.strip_prefix('[')?.split_once("] ")?;
    let (service, revision) = names.split_once('/')?;
    Some((service, revision, text))
}
