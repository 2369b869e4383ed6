//! Fails a revision whose pods run but fail their readiness probe, after allowing them the time to start.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    pod::{HELPER_CONTAINER, Pod},
    serving::{Revision, RevisionStatus},
    status::Condition,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;

use super::{
    health::Health,
    pod_failure::{describe_probe, running_since},
};

/// In the status: how long the revision's first pod took to become ready.
pub const STARTUP_SECONDS: &str = "ebb.dev/startup-seconds";

/// A container that crashes or is stopped is unready a moment before the kubelet says why.
const UNREADY_GRACE: SignedDuration = SignedDuration::from_secs(3);

/// A later pod may take this many times as long to become ready as the first, and at least [`MIN_STARTUP_SECONDS`].
const STARTUP_FACTOR: i64 = 4;
const MIN_STARTUP_SECONDS: i64 = 60;

/// For a revision that has a serving pod.
pub fn record_startup_time(pod: &Pod, status: &mut RevisionStatus, now: Timestamp) {
    let ready = pod.is_ready().then(|| last_readiness_change(pod)).flatten().unwrap_or(now);
    let seconds = pod.creation_timestamp().map_or(0, |created| ready.duration_since(created.0).as_secs().max(0));
    status.common.annotations.entry(STARTUP_SECONDS.into()).or_insert_with(|| seconds.to_string());
}

/// For a revision that has been ready, and none of whose `pods` serves. Returns when to check again.
pub fn check(
    revision: &Revision,
    pods: &[Arc<Pod>],
    announced_unready: impl Fn(&Pod) -> Option<Timestamp>,
    deadline: Duration,
    status: &mut RevisionStatus,
    health: &mut Health,
    now: Timestamp,
) -> Option<Duration> {
    let deadline = SignedDuration::try_from(deadline).unwrap_or(SignedDuration::MAX);
    let usual = status.common.annotations.get(STARTUP_SECONDS).and_then(|seconds| seconds.parse::<i32>().ok());
    let allowed = usual.map(|seconds| (i64::from(seconds) * STARTUP_FACTOR).max(MIN_STARTUP_SECONDS));
    let allowed = allowed.map_or(deadline, |seconds| SignedDuration::from_secs(seconds).min(deadline));
    let waits = pods.iter().filter_map(|pod| {
        let started = running_since(pod)?;
        let lost = [announced_unready(pod), last_readiness_change(pod).filter(|_| !pod.is_ready())];
        Some(match lost.into_iter().flatten().find(|lost| *lost > started) {
            Some(lost) => (UNREADY_GRACE.saturating_sub(now.duration_since(lost)), true, pod),
            None => (allowed.saturating_sub(now.duration_since(started)), false, pod),
        })
    });
    let (left, was_ready, pod) = waits.min_by_key(|(left, ..)| *left)?;
    if left.is_positive() {
        return Some(left.unsigned_abs());
    }
    if !was_ready {
        // If the app has only become slower to start, this pod will show by how much.
        status.common.annotations.remove(STARTUP_SECONDS);
    }
    *health = Health::of_container(failure(revision, pod));
    None
}

/// When the kubelet last saw the pod gain or lose its readiness.
fn last_readiness_change(pod: &Pod) -> Option<Timestamp> {
    Some(pod.condition("Ready")?.last_transition_time.as_ref()?.0)
}

fn failure(revision: &Revision, pod: &Pod) -> Condition {
    if !pod.is_ready() && pod.condition("ContainersReady").is_some_and(|containers| containers.status == "True") {
        let message = format!("Kubernetes says that the pod {:?} is not ready. Check its node.", pod.name_any());
        return Condition::failed("PodNotReady", message);
    }
    let is_unready = |name: &str| pod.status.container_statuses.iter().any(|one| one.name == name && !one.ready);
    let (containers, serving) = (&revision.spec.pod.containers, revision.spec.serving_index());
    let is_suspect = |(index, container): &(usize, &Container)| {
        // The helper runs the serving container's probe.
        (container.readiness_probe.is_some() && is_unready(&container.name))
            || (*index == serving && is_unready(HELPER_CONTAINER))
    };
    let mut suspects = Vec::from_iter(containers.iter().enumerate().filter(is_suspect).map(|(_, container)| container));
    if suspects.is_empty() {
        suspects.extend(containers.get(serving));
    }
    let probes = suspects.iter().map(|container| {
        let probe = describe_probe(&container.readiness_probe.clone().unwrap_or_default(), revision);
        format!("the readiness probe of container {:?} ({probe})", container.name)
    });
    let message = format!(
        "No pod is ready, since {} fails. The logs of the pod {:?} say more.",
        Vec::from_iter(probes).join(" or "),
        pod.name_any()
    );
    Condition::failed("ReadinessProbeFailed", message)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_000_000 + second).unwrap()
    }

    /// The containers have run since second 10, and the kubelet has said "not ready" since second `changed`.
    fn condition(unready: &str, changed: i64, announced: Option<i64>, usual: Option<&str>, second: i64) -> Condition {
        let containers = json!([
            {"name": "app", "ports": [{"containerPort": 80}], "readinessProbe": {"httpGet": {"path": "/ready"}}},
            {"name": "cache", "readinessProbe": {"exec": {"command": ["ping", "-q"]}}},
        ]);
        let revision = from_value(json!({"metadata": {}, "spec": {"containers": containers}})).unwrap();
        let running =
            |name| json!({"name": name, "ready": name != unready, "state": {"running": {"startedAt": at(10)}}});
        let pod = json!({"metadata": {"name": "pod"}, "status": {
            "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": at(changed)}],
            "containerStatuses": Value::from_iter(["app", "cache", HELPER_CONTAINER].map(running)),
        }});
        let (mut status, mut health) = (RevisionStatus::default(), Health::both(Condition::ok()));
        status.common.annotations.extend(usual.map(|seconds| (STARTUP_SECONDS.into(), seconds.into())));
        let (pods, deadline) = ([Arc::new(from_value(pod).unwrap())], Duration::from_secs(600));
        let recheck = check(&revision, &pods, |_| announced.map(at), deadline, &mut status, &mut health, at(second));
        assert_eq!(recheck.is_some(), health.is_good());
        health.container
    }

    #[test]
    fn pod_that_was_ready_fails_soon_and_one_that_starts_has_its_time() {
        for (changed, announced, usual, fails_at) in [
            (20, None, Some("1"), 23),
            (5, Some(20), Some("1"), 23),
            (5, None, Some("1"), 70),
            (5, Some(8), Some("50"), 210),
            (5, None, None, 610),
        ] {
            let fails = |second| condition(HELPER_CONTAINER, changed, announced, usual, second).is_false();
            assert_eq!([fails(fails_at - 1), fails(fails_at)], [false, true], "{changed} {announced:?} {usual:?}");
        }
    }

    #[test]
    fn message_names_the_probe_that_fails() {
        for (unready, words) in [
            (HELPER_CONTAINER, r#"since the readiness probe of container "app" (GET /ready on port 80) fails"#),
            ("cache", r#"since the readiness probe of container "cache" (the command `ping -q`) fails"#),
        ] {
            let message = condition(unready, 20, None, None, 30).message;
            assert!(message.contains(words), "{message}");
        }
    }
}
