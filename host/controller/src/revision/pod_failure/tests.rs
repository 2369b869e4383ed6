use ebb_api::serving::CONTAINER_HEALTHY;
use serde_json::{Value, from_value, json};

use super::*;

fn revision() -> Revision {
    from_value(json!({"metadata": {}, "spec": {"containers": [{}]}})).unwrap()
}

fn worst(revision: &Revision, scaling: Value, container: Value) -> Condition {
    let autoscaler = from_value(json!({"metadata": {}, "spec": {}, "status": scaling})).unwrap();
    let pod = from_value(json!({"metadata": {}, "status": {"containerStatuses": [container]}})).unwrap();
    let Health { container, resources } = health(revision, &autoscaler, None, &[Arc::new(pod)]);
    if resources.status < container.status { resources } else { container }
}

#[test]
fn pod_failures_say_what_to_fix() {
    let waiting = |reason: &str| json!({"waiting": {"reason": reason, "message": "secret \"db\" not found"}});
    let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    for (container, reason, words) in [
        (json!({"state": waiting("ContainerCreating")}), "Deploying", "0.0.0.0:8080"),
        (json!({"state": waiting("CreateContainerConfigError")}), "CreateContainerConfigError", "\"db\" not found"),
        (json!({"state": waiting("ImagePullBackOff")}), "ImagePullBackOff", "imagePullSecrets"),
        (json!({"state": waiting("CrashLoopBackOff"), "lastState": killed}), "ExitCode137", "limits.memory"),
        (json!({"state": {"terminated": {"exitCode": 0}}}), "ExitCode0", "keep running"),
    ] {
        let condition = worst(&revision(), json!({}), container);
        assert!(condition.reason == reason && condition.message.contains(words), "{condition:?}");
    }
}

#[test]
fn failure_lasts_until_a_pod_is_ready() {
    let mut revision = revision();
    let timed_out = json!({"conditions": [{"type": ACTIVE, "status": "False", "reason": "TimedOut"}]});
    assert_eq!(worst(&revision, timed_out.clone(), json!({})).reason, "ProgressDeadlineExceeded");

    revision.status =
        from_value(json!({"conditions": [{"type": CONTAINER_HEALTHY, "status": "False", "reason": "ExitCode1"}]}))
            .unwrap();
    assert_eq!(worst(&revision, timed_out, json!({"state": {"running": {}}})).reason, "ExitCode1");
    let ready = json!({"actualScale": 1, "conditions": [{"type": "ScaleTargetInitialized", "status": "True"}]});
    assert!(worst(&revision, ready, json!({})).is_true());
}
