//! A new revision is on trial until it answers a request, or its progress deadline passes.
//!
//! An app may open its port and then crash, so a pod that is ready proves little. A revision that keeps crashing on
//! trial has failed, and stays failed until it answers or a pod stays up for clearly longer than the crashed ones did.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    pod::{ContainerStatus, HELPER_CONTAINER, Pod},
    serving::{Revision, RevisionStatus},
    status::{Condition, HasConditions},
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ContainerStateTerminated;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    first_response::{self, ANSWERED},
    health::Health,
    pod_failure::{container_exited, running_since},
};

/// In the status.
pub const TRIAL: &str = "ebb.dev/trial";

/// One crash may be bad luck.
const CRASHES_TO_FAIL: u32 = 2;

/// A pod must stay up one and a half times as long as the crashed one did, plus this.
const MARGIN_SECONDS: i64 = 10;

/// A pod may stay up long enough and then crash again, as when each request kills it. The next pod must then stay up
/// this many times as long.
const REPEAT_FAILURE_FACTOR: i64 = 30;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trial {
    /// When a pod was first wanted.
    began: Timestamp,
    /// Since when the revision may have been sent requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exposed: Option<Timestamp>,
    /// Once the trial has failed: how long a pod must stay up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    required_seconds: Option<i64>,
    /// If this is not its first trial: how long a pod had to stay up to end the last failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    passed_seconds: Option<i64>,
}

impl Trial {
    fn new(began: Timestamp) -> Self {
        Self { began, exposed: None, required_seconds: None, passed_seconds: None }
    }

    fn of(status: &RevisionStatus) -> Option<Self> {
        serde_json::from_str(status.common.annotations.get(TRIAL)?).ok()
    }
}

pub fn has_failed(revision: &Revision) -> bool {
    !first_response::is_recorded(revision)
        && revision.status().and_then(Trial::of).is_some_and(|it| it.required_seconds.is_some())
}

pub struct TrialInputs<'a> {
    pub pods: &'a [Arc<Pod>],
    pub serving: &'a [Arc<Pod>],
    /// Whether a proxy has reported a response that is not recorded yet.
    pub has_answered: bool,
    /// A response before this time may never have been recorded.
    pub controller_started: Timestamp,
    pub deadline: Duration,
    pub now: Timestamp,
}

/// Replaces `health` while the Revision has failed its trial. Returns when to check again.
pub fn check(
    revision: &Revision,
    inputs: &TrialInputs,
    status: &mut RevisionStatus,
    health: &mut Health,
) -> Option<Duration> {
    let now = inputs.now;
    if inputs.has_answered || revision.annotations().get(ANSWERED).is_none_or(|value| value != "false") {
        status.common.annotations.remove(TRIAL);
        return None;
    }
    let mut trial = Trial::of(status).or_else(|| (status.desired_replicas > Some(0)).then(|| Trial::new(now)))?;
    let crash = inputs.pods.iter().flat_map(|pod| &pod.status.container_statuses).find_map(repeated_crash);
    let is_in_time = trial.passed_seconds.is_some() || now.duration_since(trial.began).unsigned_abs() < inputs.deadline;
    let would_know_of_response = trial.exposed.is_none_or(|exposed| exposed >= inputs.controller_started);
    let uptime_needed = crash.map(|(_, exit)| {
        let has_failed_again = exit.finished_at.as_ref().is_some_and(|end| end.0 >= trial.began);
        let backoff =
            trial.passed_seconds.filter(|_| has_failed_again).unwrap_or(0).saturating_mul(REPEAT_FAILURE_FACTOR);
        backoff.max(MARGIN_SECONDS + seconds_run(exit) * 3 / 2)
    });
    let required = trial.required_seconds.or(uptime_needed.filter(|_| is_in_time && would_know_of_response));

    let mut recheck = None;
    if let Some(required) = required.map(|required| required.max(uptime_needed.unwrap_or(0))) {
        let oldest_start = inputs.serving.iter().filter_map(|pod| running_since(pod)).min();
        let left = oldest_start.map(|since| SignedDuration::from_secs(required) - now.duration_since(since));
        if left.is_none_or(|left| left.is_positive()) {
            (trial.required_seconds, recheck) = (Some(required), left.map(SignedDuration::unsigned_abs));
            if !health.has_failed() {
                *health = failure(revision, crash);
            }
        } else if trial.required_seconds.is_some() {
            trial = Trial { passed_seconds: Some(required), ..Trial::new(now) };
        }
    }
    if health.is_good() {
        trial.exposed.get_or_insert(now);
    }
    status.common.annotations.insert(TRIAL.into(), json!(trial).to_string());
    recheck
}

/// The name of a container that keeps ending, and its last end.
fn repeated_crash(container: &ContainerStatus) -> Option<(&str, &ContainerStateTerminated)> {
    let exit = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref())?;
    let crashes = container.restart_count + u32::from(container.state.running.is_none());
    (crashes >= CRASHES_TO_FAIL && container.name != HELPER_CONTAINER).then_some((&container.name, exit))
}

fn seconds_run(exit: &ContainerStateTerminated) -> i64 {
    // A container that could not be started has the epoch as its start.
    let started = exit.started_at.as_ref().filter(|started| started.0 > Timestamp::UNIX_EPOCH);
    started.zip(exit.finished_at.as_ref()).map_or(0, |(start, end)| end.0.duration_since(start.0).as_secs().max(0))
}

fn failure(revision: &Revision, crash: Option<(&str, &ContainerStateTerminated)>) -> Health {
    let seen = crash.map(|(container, exit)| Health::of_container(container_exited(container, exit, revision)));
    seen.or_else(|| Health::stored_failure(revision)).unwrap_or_else(|| {
        Health::of_container(Condition::failed(
            "CrashLoopBackOff",
            "The app kept crashing, and has answered no request.",
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_000_000 + second).unwrap()
    }

    struct Release {
        revision: Revision,
        controller_started: i64,
    }

    impl Release {
        /// Its first pod is ready at second 0.
        fn new(annotations: Value) -> Self {
            let revision = json!({
                "metadata": {"annotations": annotations}, "spec": {"containers": []}, "status": {"desiredReplicas": 1},
            });
            let mut this = Self { revision: from_value(revision).unwrap(), controller_started: -1 };
            assert!(this.is_ready(0, 0, 0));
            this
        }

        /// With a pod that serves, and that has crashed after 2 seconds each time.
        fn is_ready(&mut self, second: i64, restarts: u32, started: i64) -> bool {
            let exit = json!({"exitCode": 3, "message": "SyntaxError", "startedAt": at(started - 3), "finishedAt": at(started - 1)});
            let container = json!({
                "name": "app", "restartCount": restarts, "state": {"running": {"startedAt": at(started)}},
                "lastState": {"terminated": (restarts > 0).then_some(exit)},
            });
            let pod = from_value(json!({"metadata": {}, "status": {"containerStatuses": [container]}})).unwrap();
            let pods = [Arc::new(pod)];
            let inputs = TrialInputs {
                pods: &pods,
                serving: &pods,
                has_answered: false,
                controller_started: at(self.controller_started),
                deadline: Duration::from_secs(600),
                now: at(second),
            };
            let (mut status, mut health) = (self.revision.cloned_status(), Health::both(Condition::ok()));
            check(&self.revision, &inputs, &mut status, &mut health);
            self.revision.status = Some(status);
            assert_eq!(has_failed(&self.revision), health.has_failed());
            assert!(health.is_good() || health.container.message.contains("SyntaxError"));
            health.is_good()
        }
    }

    #[test]
    fn second_crash_fails_a_new_revision_until_a_pod_stays_up() {
        let mut release = Release::new(json!({ANSWERED: "false"}));
        let steps = [
            (3, 1, 3),
            (15, 2, 15),
            (700, 7, 700),
            (712, 7, 700),
            (713, 7, 700),
            (720, 8, 720),
            (1109, 8, 720),
            (1110, 8, 720),
        ];
        let seen = steps.map(|(second, restarts, started)| release.is_ready(second, restarts, started));
        assert_eq!(seen, [true, false, false, false, true, false, false, true]);
    }

    #[test]
    fn revision_that_may_have_served_has_no_trial() {
        assert!(Release::new(json!({ANSWERED: "true"})).is_ready(15, 2, 15));
        assert!(Release::new(json!({})).is_ready(15, 2, 15));
        let new = || Release::new(json!({ANSWERED: "false"}));
        assert!(new().is_ready(600, 2, 600), "past its deadline");
        assert!(Release { controller_started: 5, ..new() }.is_ready(15, 2, 15), "ready before the controller started");
    }
}
