//! Why a build cannot go on.

use ebb_api::{build::REBUILD, status::Condition};

/// The build is tried again after either kind.
pub enum BuildError {
    /// For the user to see, as the condition `BuildSucceeded`.
    Blocked(Condition),
    Other(anyhow::Error),
}

impl BuildError {
    pub fn blocked(reason: &str, message: impl Into<String>) -> Self {
        Self::Blocked(Condition::failed(reason, message))
    }

    pub fn adapter_failed(cause: String) -> Self {
        Self::blocked("PluginFailed", format!("The build cannot go on: {cause}"))
    }
}

impl<E: Into<anyhow::Error>> From<E> for BuildError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

/// For a failure that only a new build can mend.
pub fn build_failed(reason: &str, message: &str) -> Condition {
    Condition::failed(
        reason,
        format!("The build failed; change it, or the annotation {REBUILD}, to run it again. {message:.3000}"),
    )
}
