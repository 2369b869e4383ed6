use ebb_testing::at;
use serde_json::json;

use super::*;

const TIMED_OUT: &[&str] = &["Active False TimedOut"];

fn unschedulable_pod() -> Object {
    pending_pod(1, "a").condition("PodScheduled False Unschedulable 1 Insufficient cpu. preemption: not helpful")
}

/// The Revision is ready, and its pod took no time to start.
fn serving(name: &'static str, revision: Object) -> Row {
    deployed(name, revision).given([ready_pod(1, "a")]).scale(1, 1, 1, INITIALIZED).reconciled()
}

#[tokio::test(start_paused = true)]
async fn says_why_no_pod_is_ready() {
    let with = |name, object| deployed(name, revision(1)).given([object]).writes("status");
    let recovers = |row: Row| {
        row.then().given([ready_pod(1, "a")]).scale(1, 1, 1, INITIALIZED).writes("status").condition("Ready True")
    };
    let no_pods = "[{type: ReplicaFailure, status: 'True', reason: FailedCreate, message: exceeded quota}]";
    let rows = [
        recovers(with("crash", crashed_pod(1, "a", 0)).condition("Ready False ExitCode7 SyntaxError")),
        with("a crash stays shown once the pod is gone", crashed_pod(1, "a", 0))
            .then()
            .remove("Pod a")
            .scale(1, 0, 0, TIMED_OUT)
            .writes("status")
            .condition("Ready False ExitCode7"),
        deployed("pod of an earlier Revision of this name", revision(1))
            .given([crashed_pod(1, "a", 0).label(keys::REVISION_UID, "old")]),
        recovers(
            with("no node", unschedulable_pod())
                .condition("Ready False Unschedulable Insufficient cpu. Lower resources"),
        ),
        with("no node, with a cluster autoscaler", unschedulable_pod())
            .config("config-deployment", "{pod-is-always-schedulable: true}")
            .condition("Ready Unknown Unschedulable"),
        recovers(
            deployed("quota of pods", revision(1))
                .edit("Deployment app-00001-deployment status.conditions", no_pods)
                .writes("status")
                .condition("Ready False FailedCreate exceeded quota"),
        ),
        recovers(
            deployed("deadline", revision(1))
                .scale(1, 1, 0, TIMED_OUT)
                .writes("status")
                .condition("Ready False ProgressDeadlineExceeded a TCP connection to port 8080"),
        ),
        deployed("missing volume", revision(1))
            .given([pending_pod(1, "a"), warning("pod-a", "FailedMount", "configmap absent not found")])
            .requeue(10)
            .then()
            .at(10)
            .writes("status")
            .condition("Ready Unknown Deploying configmap absent not found")
            .requeue(10),
        deployed("the scaling loop keeps failing", revision(1))
            .scale(1, 1, 0, &["Ready False ReconcileFailed cannot scale"])
            .writes("status")
            .condition("Ready False ReconcileFailed cannot scale"),
        serving("the scaling loop keeps failing, and a pod serves", revision(1))
            .scale(1, 2, 1, &["ScaleTargetInitialized True", "Ready False ReconcileFailed cannot scale"])
            .writes("status")
            .condition("Ready True")
            .condition("Scaled False ReconcileFailed"),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn fails_when_its_only_pod_fails_the_readiness_probe() {
    let probed = revision(1).with("spec.containers", "[{name: app, readinessProbe: {httpGet: {path: /ready}}}]");
    let unready = |since| {
        ready_pod(1, "a")
            .set("status.conditions", [json!({"type": "Ready", "status": "False", "lastTransitionTime": at(since)})])
    };
    let rows = [
        serving("pod that was ready", probed.clone())
            .at(20)
            .given([unready(20)])
            .scale(1, 1, 0, INITIALIZED)
            .writes("status")
            .condition("Ready True")
            .requeue(3)
            .then()
            .at(23)
            .writes("status")
            .condition(r#"Ready False ReadinessProbeFailed container "app" (GET /ready on port 8080)"#)
            .then()
            .remove("Pod a")
            .given([ready_pod(1, "b")])
            .scale(1, 1, 1, INITIALIZED)
            .writes("status")
            .condition("Ready True"),
        serving("pod that is starting", probed)
            .given([unready(0)])
            .scale(1, 1, 0, INITIALIZED)
            .writes("status")
            .condition("Ready True")
            .requeue(60),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn trial_fails_on_the_second_crash() {
    let new = |name| serving(name, revision(1).annotation(ANSWERED, "false"));
    let restarted = |restarts: u32, second| {
        let mut status = crashed_pod(1, "a", restarts).0["status"]["containerStatuses"][0].take();
        status["state"] = json!({"running": {"startedAt": at(second)}});
        ready_pod(1, "a").container(status)
    };
    let rows = [
        new("one crash").given([restarted(1, 0)]).condition("Ready True"),
        new("two crashes, and then it stays up")
            .at(5)
            .given([restarted(2, 5)])
            .writes("status")
            .condition("Ready False ExitCode7 SyntaxError")
            .requeue(13)
            .then()
            .at(18)
            .writes("status")
            .condition("Ready True"),
        new("past the progress deadline").at(600).given([restarted(2, 600)]).condition("Ready True"),
        serving("it has answered", revision(1).annotation(ANSWERED, "true"))
            .given([restarted(2, 0)])
            .condition("Ready True"),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn quota_passes_from_a_failed_revision_to_the_next() {
    let unrouted = |name| deployed(name, revision(1).routing("reserve", 0));
    let successor = |name, earlier: Object| {
        wants_pod(name, revision(1)).given([earlier]).refuse("apply Deployment", 403, "exceeded quota").writes(DEPLOY)
    };
    let rows = [
        unrouted("never ready").scale(1, 0, 0, &[]).writes("delete Deployment app-00001-deployment, status"),
        unrouted("was ready").scale(1, 0, 0, INITIALIZED).writes("status"),
        unrouted("still has a pod").given([ready_pod(1, "a")]).scale(1, 0, 0, &[]).writes("status"),
        unrouted("deletion is refused")
            .scale(1, 0, 0, &[])
            .refuse("delete Deployment", 403, "protected")
            .writes("delete Deployment app-00001-deployment, status")
            .condition("DeploymentDeleted False ReconcileFailed protected")
            .requeue(10),
        successor("the earlier Revision has just lost its Route", revision(0).routing("reserve", 0))
            .condition("Ready Unknown AwaitingQuota exceeded quota")
            .requeue(2)
            .then()
            .at(90)
            .writes(DEPLOY)
            .condition("Ready False Refused exceeded quota")
            .requeue(10),
        successor("the earlier Revision serves", revision(0).routing("active", 0).ready())
            .condition("Ready False Refused")
            .requeue(10),
        successor(
            "the earlier Revision is in standby",
            revision(0)
                .routing("active", 0)
                .ready()
                .set("status.standbyMode", "paused")
                .set("status.desiredReplicas", 0),
        )
        .condition("Ready Unknown AwaitingQuota")
        .requeue(2),
        deployed("pods are refused", revision(1))
            .given([revision(0).routing("reserve", -30)])
            .edit(
                "Deployment app-00001-deployment status.conditions",
                "[{type: ReplicaFailure, status: 'True', message: exceeded quota}]",
            )
            .writes("status")
            .condition("Ready Unknown AwaitingQuota")
            .requeue(60),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn shows_a_standby_and_takes_its_pod_for_healthy() {
    let standby = "{mode: paused, since: '2027-01-01T00:00:00.000000Z', until: '2027-01-01T01:00:00Z'}";
    let mut restarted = crashed_pod(1, "a", 1).0["status"]["containerStatuses"][0].take();
    restarted["state"] = json!({"running": {"startedAt": at(0)}});
    let rows = [serving("its pod has crashed once", revision(1))
        .given([ready_pod(1, "a").container(restarted)])
        .scale(
            1,
            0,
            0,
            &["ScaleTargetInitialized True", "Active False Standby", "ReservationReturned False Guaranteed"],
        )
        .edit("PodAutoscaler app-00001 status.standby", standby)
        .writes("status")
        .has("Revision app-00001 status.standby", standby)
        .condition("ReservationReturned False Guaranteed")
        .condition("Ready True")];
    check("Revision app-00001", rows).await;
}
