//! Whether a Wasm revision runs in its namespace's shared runner, or in pods of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::rules::Rule;

/// A condition of a Wasm Revision, for information. If it is false, it says why the Revision has pods of its own.
pub const SHARED_RUNNER: &str = "SharedRunner";

/// An info condition, present while the runner has older values than the Revision's ConfigMaps and Secrets should give.
pub const SOURCES_CURRENT: &str = "SourcesCurrent";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Isolation {
    Shared,
    Pod,
}

/// The values of the annotation [`crate::keys::ISOLATION`].
pub const ISOLATIONS: Rule<Isolation> = Rule("shared or pod", |text| match text {
    "shared" => Some(Isolation::Shared),
    "pod" => Some(Isolation::Pod),
    _ => None,
});
