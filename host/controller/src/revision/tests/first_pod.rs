//! When the Deployment is created without waiting for the scaling loop, and what comes before it.

use super::*;

const INITIAL_SCALE: &str = "autoscaling.knative.dev/initial-scale";
const AT_ONCE: &str =
    "create PodAutoscaler app-00001, status, apply Deployment app-00001-deployment, create Image app-00001-cache-app";

fn routed() -> Object {
    revision(1).routing("active", 0).annotation(keys::ROUTES, "app").label(keys::SERVICE, "app")
}

/// The digest has been found, and is not stored yet.
fn resolved(name: &'static str, revision: Object) -> Row {
    row(name)
        .given([revision, route("app-00001 100%")])
        .config("config-autoscaler", "{allow-zero-initial-scale: true}")
        .reconciled()
}

#[tokio::test(start_paused = true)]
async fn waits_for_the_scaling_loop_only_if_the_count_may_be_zero() {
    let at_zero = || routed().annotation(INITIAL_SCALE, "0");
    let rows = [
        resolved("default", routed()).writes(AT_ONCE).condition("Ready Unknown Deploying"),
        resolved("initial-scale 0", at_zero()).writes(FIRST).lists("Secret", ""),
        resolved("min-scale", at_zero().annotation("autoscaling.knative.dev/min-scale", "1")).writes(AT_ONCE),
        resolved("the Service overrides initial-scale", routed())
            .given([service().annotation("autoscaling.ebb.dev/initial-scale", "0")])
            .writes(FIRST),
        row("no Route").given([configuration(), revision(1).annotation(INITIAL_SCALE, "1")]).reconciled().writes(FIRST),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn needs_the_stored_digest_the_pod_autoscaler_and_the_secret() {
    let rows = [
        resolved("backlog", routed())
            .with_backlog()
            .writes(AT_ONCE)
            .has("Revision app-00001 status.containerStatuses.0.imageDigest", DIGEST),
        resolved("the status cannot be written", routed())
            .refuse("status Revision", 500, "etcd is down")
            .writes("create PodAutoscaler app-00001, status")
            .fails("etcd is down")
            .then()
            .scale(1, 1, 0, &[])
            .writes("status")
            .fails("etcd is down")
            .then()
            .stop_refusing()
            .writes("status, apply Deployment app-00001-deployment, create Image app-00001-cache-app"),
        resolved("refused PodAutoscaler", routed())
            .refuse("create PodAutoscaler", 403, "exceeded quota")
            .writes("create PodAutoscaler app-00001, status, status, create Image app-00001-cache-app")
            .condition("Ready False Refused exceeded quota")
            .requeue(10),
        resolved("refused Secret", routed())
            .refuse("create Secret", 403, "exceeded quota")
            .writes("create PodAutoscaler app-00001, status, status, create Image app-00001-cache-app")
            .condition("Ready False Refused exceeded quota")
            .requeue(10)
            .then()
            .condition("Ready False Refused exceeded quota")
            .requeue(10),
    ];
    check("Revision app-00001", rows).await;
}
