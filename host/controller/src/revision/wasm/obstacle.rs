//! What keeps a Wasm Revision out of the shared runner, as its owner is told.

use ebb_api::{keys, status::Condition};
use ebb_kube::dynamic::Unavailable;

pub struct Obstacle {
    reason: &'static str,
    /// Follows "because".
    cause: String,
    /// Follows "To share the runner,".
    advice: String,
}

impl Obstacle {
    pub fn new(reason: &'static str, cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { reason, cause: cause.into(), advice: advice.into() }
    }

    /// `refusal` is what Kubernetes says.
    pub fn refused_runner(refusal: String) -> Self {
        let cause = format!("the runner's pod is refused ({})", refusal.trim_end_matches('.'));
        Self::new(
            "RunnerRefused",
            cause,
            "make room for that pod, or have the operator change the runner's keys in config-deployment",
        )
    }

    /// `failure` is what the node says.
    pub fn unpullable_runner(failure: String) -> Self {
        let cause = format!("the runner does not start ({})", failure.trim_end_matches('.'));
        Self::new("RunnerRefused", cause, "add the pull secret of ebb's image to the service account default")
    }

    /// The condition `SharedRunner`.
    pub fn condition(&self) -> Condition {
        let Self { reason, cause, advice } = self;
        Condition::failed(
            *reason,
            format!("The Revision has pods of its own, because {cause}. To share the runner, {advice}."),
        )
    }
}

impl From<Unavailable> for Obstacle {
    fn from(unavailable: Unavailable) -> Self {
        let (Unavailable::Forbidden(scope) | Unavailable::NotInstalled(scope)) = unavailable;
        let advice = format!("let the service account ebb-controller list and watch the kind {}", scope.kind);
        Self::new("Forbidden", format!("ebb cannot watch the kind {}", scope.kind), advice)
    }
}

/// The message of the condition `SharedRunner` while it is true.
pub fn how_to_leave() -> String {
    format!(
        "The Revision runs in its namespace's runner. For pods of its own, set {}: pod in the template.",
        keys::ISOLATION
    )
}
