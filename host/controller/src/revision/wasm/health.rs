//! Judges a Revision by how far the runner is with it.

use std::time::Duration;

use ebb_api::{
    serving::{Revision, RevisionStatus},
    status::{Condition, HasConditions, READY},
};
use ebb_kube::Key;
use ebb_link::runner::LoadState;
use jiff::Timestamp;

use crate::{context::Context, revision::health::Health, runner};

/// An info condition, present while the Revision waits for the runner. The progress deadline counts from its start.
pub const LOADED: &str = "Loaded";

const INVALID_COMPONENT: &str = "InvalidComponent";
const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";

pub enum Progress {
    /// Not assigned, since no Route uses it.
    Unused,
    /// Not assigned, since its variables or files cannot be made.
    Unresolved {
        cause: Condition,
        is_runner_linked: bool,
    },
    /// Nothing is known to be wrong.
    Waiting(Condition),
    /// Something has failed, and is being tried again.
    Retrying(Condition),
    Invalid(Condition),
    Ready,
}

impl Progress {
    /// For a Revision that is assigned.
    pub fn of(context: &Context, revision: &Revision) -> Self {
        match context.links.runners.state(revision) {
            Some(LoadState::Ready) => Self::Ready,
            Some(LoadState::Invalid { message }) => {
                Self::Invalid(Condition::failed(INVALID_COMPONENT, format!("The component cannot run: {message}")))
            }
            Some(LoadState::Retrying { message }) => {
                let message = format!("The runner cannot load the component, and keeps trying: {message}");
                // Another runner takes its requests meanwhile.
                let is_served = revision.is_ready() && context.links.runners.is_served(revision);
                (if is_served { Self::Waiting } else { Self::Retrying })(Condition::waiting("LoadFailed", message))
            }
            Some(LoadState::Loading) => {
                Self::Waiting(Condition::waiting("Loading", "The runner is pulling and compiling the component."))
            }
            None => match runner::problem(context, &Key::of(revision).namespace) {
                Some(problem) if problem.is_false() => {
                    Self::Retrying(Condition::waiting(problem.reason, problem.message))
                }
                Some(problem) => Self::Waiting(problem),
                None => Self::Waiting(Condition::waiting("AwaitingRunner", "Waiting for the namespace's runner.")),
            },
        }
    }

    /// The condition `SharedRunner` of a Revision that has pods, unless it can leave them now.
    pub fn reason_to_stay(&self) -> Option<Condition> {
        const UNTIL_LOADED: &str = "The Revision keeps its own pods until the shared runner has loaded it.";
        Some(match self {
            Self::Ready => return None,
            Self::Unused => {
                Condition::waiting("Unrouted", "The Revision moves to the shared runner when a Route uses it.")
            }
            // The same text while the runner starts and loads, so that an upgrade writes each status only once more.
            Self::Waiting(_) => Condition::waiting("Moving", UNTIL_LOADED),
            Self::Unresolved { cause, .. } | Self::Retrying(cause) | Self::Invalid(cause) => {
                Condition::new(cause.status, &cause.reason, format!("{UNTIL_LOADED} {}", cause.message))
            }
        })
    }
}

/// Also returns when to check again.
pub fn assess(
    revision: &Revision,
    progress: &Progress,
    deadline: Duration,
    status: &mut RevisionStatus,
    now: Timestamp,
) -> (Health, Option<Duration>) {
    let stored = revision.condition(READY);
    let cause = match settled_health(revision, &stored, progress) {
        Ok(health) => {
            status.common.set_info_condition(LOADED, None, now);
            return (health, None);
        }
        Err(cause) => Condition::waiting(&cause.reason, &cause.message),
    };
    status.common.set_info_condition(LOADED, Some(cause.clone()), now);
    let since = status.common.find(LOADED).and_then(|named| named.last_transition_time.as_ref()).map_or(now, |it| it.0);
    let left = deadline.saturating_sub(now.duration_since(since).try_into().unwrap_or_default());
    if left.is_zero() {
        let message = format!("The component was not loaded within the progress deadline. {}", cause.message);
        return (Health::of_resources(Condition::failed(DEADLINE_EXCEEDED, message)), None);
    }
    (Health::both(if stored.is_true() { Condition::ok() } else { cause }), Some(left))
}

/// `stored` is the condition Ready. The error is what the Revision waits for, until its progress deadline.
fn settled_health<'a>(
    revision: &Revision,
    stored: &Condition,
    progress: &'a Progress,
) -> Result<Health, &'a Condition> {
    let unrouted = || Condition::waiting("Unrouted", "No Route uses the revision. It is loaded when a Route names it.");
    Ok(match progress {
        Progress::Ready => Health::both(Condition::ok()),
        Progress::Invalid(cause) => Health::of_container(cause.clone()),
        // A new runner, or a new leader, knows nothing yet.
        Progress::Unused | Progress::Waiting(_) if stored.is_true() => Health::both(Condition::ok()),
        Progress::Waiting(_) | Progress::Retrying(_) if stored.reason == INVALID_COMPONENT => {
            Health::of_container(stored.clone())
        }
        Progress::Unused => Health::stored_failure(revision).unwrap_or_else(|| Health::both(unrouted())),
        // A runner that has not been heard from may have the last values.
        Progress::Unresolved { cause, is_runner_linked }
            if cause.is_false() && (*is_runner_linked || !stored.is_true()) =>
        {
            Health::of_container(cause.clone())
        }
        Progress::Unresolved { cause, .. } | Progress::Waiting(cause) | Progress::Retrying(cause) => return Err(cause),
    })
}
