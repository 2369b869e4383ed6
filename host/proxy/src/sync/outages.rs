//! Distinguishes a revision whose pods are broken from one whose pods are starting.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    pod::{ContainerStatus, Pod},
    serving::{CONTAINER_HEALTHY, Revision},
    status::HasConditions,
};

/// How long requests wait for a pod that fails its probe.
const PROBE_GRACE: Duration = Duration::from_secs(5);

/// How long requests wait for a pod that has crashed. The kubelet's second restart comes after 10 seconds.
const CRASH_GRACE: Duration = Duration::from_secs(15);

/// How long requests should still wait for a revision that has no serving pod. `None` leaves that to their timeout.
///
/// A pod that is starting is not broken, unless the controller has found that the revision's containers are.
pub fn grace(revision: &Revision, pods: &[Arc<Pod>], has_served: impl Fn(&Pod) -> bool) -> Option<Duration> {
    let health = revision.common().and_then(|status| status.find(CONTAINER_HEALTHY));
    let is_unhealthy = health.is_some_and(|named| named.condition.is_false());
    if revision.is_shared() {
        return is_unhealthy.then_some(PROBE_GRACE);
    }
    let has_crashed =
        |container: &ContainerStatus| container.state.running.is_none() || container.last_state.terminated.is_some();
    let broken = pods.iter().filter(|pod| !pod.is_terminating() && (is_unhealthy || has_served(pod)));
    broken
        .map(|pod| if pod.status.container_statuses.iter().any(has_crashed) { CRASH_GRACE } else { PROBE_GRACE })
        .max()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn requests_wait_out_a_start_but_not_a_broken_pod() {
        let running = json!({"state": {"running": {}}});
        let restarted = json!({"state": {"running": {}}, "lastState": {"terminated": {"exitCode": 1}}});
        let leaving = json!({"deletionTimestamp": "2026-01-01T00:00:00Z"});
        let grace = |healthy: &str, metadata: &Value, container: &Value, has_served: bool| {
            let status = json!({"conditions": [{"type": CONTAINER_HEALTHY, "status": healthy}]});
            let revision = from_value(json!({"metadata": {}, "spec": {"containers": []}, "status": status})).unwrap();
            let pod = from_value(json!({"metadata": metadata, "status": {"containerStatuses": [container]}})).unwrap();
            grace(&revision, &[Arc::new(pod)], |_| has_served)
        };
        assert_eq!(grace("True", &json!({}), &running, false), None);
        assert_eq!(grace("True", &leaving, &running, true), None);
        assert_eq!(grace("True", &json!({}), &running, true), Some(PROBE_GRACE));
        assert_eq!(grace("False", &json!({}), &running, false), Some(PROBE_GRACE));
        assert_eq!(grace("True", &json!({}), &restarted, true), Some(CRASH_GRACE));
    }
}
