//! Which writes a new Service waits for.

use ebb_api::keys;
use ebb_kube::restore::RESTORED;

use super::*;

const UNTIL_DEPLOYMENT: &str = "apply Configuration app, create Revision app-00001, apply Route app, \
    create PodAutoscaler app-00001, status Revision app-00001, apply Deployment app-00001-deployment, \
    create Image app-00001-cache-app";

fn with_pod() -> Object {
    service().template_annotation(MIN_SCALE, "1")
}

fn starting_pod() -> Object {
    let pod = pending_pod(1, "a").label(keys::CONFIGURATION, "app");
    pod.with("status.containerStatuses", "[{name: app, state: {waiting: {reason: ContainerCreating}}}]")
}

#[tokio::test(start_paused = true)]
async fn writes_no_progress_during_the_first_second() {
    let rows = [
        row("quick pod")
            .given([with_pod()])
            .writes(UNTIL_DEPLOYMENT)
            .then()
            .given([starting_pod()])
            .writes("apply CoreService app")
            .then()
            .given([ready_pod(1, "a")])
            .scale(1, 1, 1, INITIALIZED)
            .writes("status Revision app-00001, status Configuration app, apply Ingress app, status Route app, status")
            .condition("Ready True")
            .then()
            .at(2)
            .writes(""),
        row("slow pod")
            .given([with_pod()])
            .condition("Ready absent")
            .then()
            .at(2)
            .condition("Ready Unknown Deploying")
            .status("{url: 'http://app.team.example.com', latestCreatedRevisionName: app-00001}")
            .has("Revision app-00001 status.desiredReplicas", "1"),
        row("a failure does not wait").given([service().image("absent")]).condition("Ready False RevisionFailed"),
        deployed("nor does a changed Service", service())
            .given([with_pod()])
            .condition("Ready Unknown Deploying")
            .status("{observedGeneration: 2, latestCreatedRevisionName: app-00002}"),
    ];
    check_loop("Service app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn route_writes_its_core_service_while_the_first_pod_starts() {
    let waiting = |name, route| row(name).given([route, configuration(), revision(1)]);
    let rows = [
        waiting("no pod", route("latest 100%")).writes("status"),
        waiting("pod with no node", route("latest 100%")).given([pending_pod(1, "a")]).writes("status"),
        waiting("followed", route("latest 100%")).given([starting_pod()]).writes("apply CoreService app, status"),
        waiting("named", route("app-00001 100% #a")).given([starting_pod()]).writes("apply CoreService app, status"),
        waiting("from a backup", route("latest 100%").annotation(RESTORED, "true"))
            .given([starting_pod()])
            .writes("status"),
        waiting("refused", route("latest 100%"))
            .given([starting_pod()])
            .refuse("apply CoreService", 403, "exceeded quota")
            .writes("apply CoreService app, status")
            .condition("Ready Unknown RevisionMissing"),
    ];
    check("Route app", rows).await;
}
