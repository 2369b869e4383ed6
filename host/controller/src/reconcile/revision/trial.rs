//! A new revision is on trial until it answers a request, or its progress deadline passes.
//!
//! An app may open its port and then crash, so a pod that is ready proves little. A revision that keeps crashing on
//! trial has failed, and stays failed until it answers or a pod stays up for clearly longer than the crashed ones did.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use ebb_api::{
    pod::{ContainerStatus, HELPER_CONTAINER, Pod},
    serving::{Revision, RevisionStatus},
    status::{Condition, HasConditions},
};
use ebb_kube::Key;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ContainerStateTerminated;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::diagnosis::{
    Health, running_since, {self},
};
use crate::context::Context;

/// On a Revision, where a backup keeps it: `false` when it is made, and `true` from its first response on. One that
/// lacks it may have served, and has no trial.
pub const ANSWERED: &str = "ebb.dev/answered";

/// In the status.
const TRIAL: &str = "ebb.dev/trial";

/// One crash may be bad luck.
const CRASHES: u32 = 2;

/// A pod must outlast a crashed one by half of its time, and by this.
const MARGIN_SECONDS: i64 = 10;

/// After it has stayed up and then crashed again, as when each request kills it, it must stay up this many times as long.
const RELAPSE_FACTOR: i64 = 30;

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
    /// If this is not its first trial: how long a pod had to stay up for it.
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

pub fn has_answered(revision: &Revision) -> bool {
    revision.annotations().get(ANSWERED).is_some_and(|value| value == "true")
}

pub fn has_failed(revision: &Revision) -> bool {
    !has_answered(revision) && revision.status().and_then(Trial::of).is_some_and(|it| it.required_seconds.is_some())
}

/// Whether a proxy has told of a response, and the Revision does not say so yet.
pub fn has_unrecorded_answer(context: &Context, revision: &Revision) -> bool {
    // An earlier Revision may have had the same name.
    let is_own = |answer| revision.creation_timestamp().is_some_and(|created| created.0 <= answer);
    !has_answered(revision) && context.links.last_answer(&Key::of(revision)).is_some_and(is_own)
}

pub async fn record_answer(context: &Context, revision: &Revision) -> anyhow::Result<Arc<Revision>> {
    let (cluster, patch) = (&context.cluster, json!({"metadata": {"annotations": {ANSWERED: "true"}}}));
    cluster.revisions.patch(revision, patch).await.context("cannot record its first response")
}

/// What a trial is judged by.
pub struct Evidence<'a> {
    pub pods: &'a [Arc<Pod>],
    pub serving: &'a [Arc<Pod>],
    /// Whether a proxy has told of a response that is not recorded yet.
    pub has_answered: bool,
    /// Since when this controller has heard the proxies. A response before that may never have been recorded.
    pub listening_since: Timestamp,
    pub deadline: Duration,
    pub now: Timestamp,
}

/// Overrules `health` while the trial has failed. Returns when to look again.
pub fn judge(
    revision: &Revision,
    evidence: &Evidence,
    status: &mut RevisionStatus,
    health: &mut Health,
) -> Option<Duration> {
    let now = evidence.now;
    if evidence.has_answered || revision.annotations().get(ANSWERED).is_none_or(|value| value != "false") {
        status.common.annotations.remove(TRIAL);
        return None;
    }
    let mut trial = Trial::of(status).or_else(|| (status.desired_replicas > Some(0)).then(|| Trial::new(now)))?;
    let crash = evidence.pods.iter().flat_map(|pod| &pod.status.container_statuses).find_map(repeated_crash);
    let is_in_time =
        trial.passed_seconds.is_some() || now.duration_since(trial.began).unsigned_abs() < evidence.deadline;
    let is_witnessed = trial.exposed.is_none_or(|exposed| exposed >= evidence.listening_since);
    let outlasting = crash.map(|(_, exit)| {
        let is_relapse = exit.finished_at.as_ref().is_some_and(|end| end.0 >= trial.began);
        let backoff = trial.passed_seconds.filter(|_| is_relapse).unwrap_or(0).saturating_mul(RELAPSE_FACTOR);
        backoff.max(MARGIN_SECONDS + seconds_run(exit) * 3 / 2)
    });
    let required = trial.required_seconds.or(outlasting.filter(|_| is_in_time && is_witnessed));

    let mut again = None;
    if let Some(required) = required.map(|required| required.max(outlasting.unwrap_or(0))) {
        let steadiest = evidence.serving.iter().filter_map(|pod| running_since(pod)).min();
        let left = steadiest.map(|since| SignedDuration::from_secs(required) - now.duration_since(since));
        if left.is_none_or(|left| left.is_positive()) {
            (trial.required_seconds, again) = (Some(required), left.map(SignedDuration::unsigned_abs));
            if !health.has_failed() {
                *health = explain(revision, crash);
            }
        } else if trial.required_seconds.is_some() {
            trial = Trial { passed_seconds: Some(required), ..Trial::new(now) };
        }
    }
    if health.is_good() {
        trial.exposed.get_or_insert(now);
    }
    status.common.annotations.insert(TRIAL.into(), json!(trial).to_string());
    again
}

/// The name of a container that keeps ending, and its last end.
fn repeated_crash(container: &ContainerStatus) -> Option<(&str, &ContainerStateTerminated)> {
    let exit = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref())?;
    let crashes = container.restart_count + u32::from(container.state.running.is_none());
    (crashes >= CRASHES && container.name != HELPER_CONTAINER).then_some((&container.name, exit))
}

fn seconds_run(exit: &ContainerStateTerminated) -> i64 {
    // A container that could not be started has the epoch as its start.
    let started = exit.started_at.as_ref().filter(|started| started.0 > Timestamp::UNIX_EPOCH);
    started.zip(exit.finished_at.as_ref()).map_or(0, |(start, end)| end.0.duration_since(start.0).as_secs().max(0))
}

fn explain(revision: &Revision, crash: Option<(&str, &ContainerStateTerminated)>) -> Health {
    let seen = crash.map(|(container, exit)| Health::broken(diagnosis::ended(container, exit, revision)));
    seen.or_else(|| diagnosis::earlier_failure(revision)).unwrap_or_else(|| {
        Health::broken(Condition::failed("CrashLoopBackOff", "The app kept crashing, and has answered no request."))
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
        listening_since: i64,
    }

    impl Release {
        /// Its first pod is ready at second 0.
        fn new(annotations: Value) -> Self {
            let revision = json!({
                "metadata": {"annotations": annotations}, "spec": {"containers": []}, "status": {"desiredReplicas": 1},
            });
            let mut this = Self { revision: from_value(revision).unwrap(), listening_since: -1 };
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
            let evidence = Evidence {
                pods: &pods,
                serving: &pods,
                has_answered: false,
                listening_since: at(self.listening_since),
                deadline: Duration::from_secs(600),
                now: at(second),
            };
            let (mut status, mut health) = (self.revision.next_status(), Health::both(Condition::ok()));
            judge(&self.revision, &evidence, &mut status, &mut health);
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
        assert!(Release { listening_since: 5, ..new() }.is_ready(15, 2, 15), "ready before the controller started");
    }
}
