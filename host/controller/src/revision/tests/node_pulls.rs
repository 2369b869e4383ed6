//! Images whose registry denies the controller.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use super::{DEPLOY, INITIALIZED};
use crate::testing::*;

const TAG: &str = "registry.test/app:private";
const POD: &str = "Deployment app-00001-deployment spec.template.spec";
const PIN: &str = "apply Deployment app-00001-deployment, status, create Image app-00001-cache-app";
const REPORTED: &str = "registry.test/app@sha256:2222222222222222222222222222222222222222222222222222222222222222";
const MOVED: &str = "registry.test/app@sha256:3333333333333333333333333333333333333333333333333333333333333333";

fn private() -> Object {
    revision(1).image("private")
}

/// The lookup has failed, and the Deployment exists.
fn deployed(name: &'static str, revision: Object) -> Row {
    row(name).given([revision]).reconciled().reconciled().scale(1, 1, 0, &[]).reconciled()
}

fn report(name: &str, runtime: &str, image_id: &str) -> Value {
    json!({"name": name, "ready": true, "containerID": format!("{runtime}://1"), "imageID": image_id})
}

fn pod(name: &str, runtime: &str, image_id: &str) -> Object {
    ready_pod(1, name).container(report("app", runtime, image_id))
}

fn runs(image: &str, policy: &str) -> String {
    format!("{{containers: [{{image: '{image}', imagePullPolicy: {policy}}}, {{name: ebb-pod}}]}}")
}

#[tokio::test(start_paused = true)]
async fn is_pinned_to_what_its_first_pod_reports() {
    let several = private()
        .with("spec.containers", &format!("[{{name: app, image: '{TAG}'}}, {{name: side, image: registry.test/side}}]"))
        .with("spec.initContainers", &format!("[{{name: init, image: '{TAG}'}}]"));
    let several_pod = ready_pod(1, "a")
        .set("status.containerStatuses", [report("app", "containerd", REPORTED), report("side", "containerd", MOVED)])
        .set("status.initContainerStatuses", [report("init", "containerd", REPORTED)]);
    let cached =
        private().set("spec.containers", [json!({"name": "app", "image": TAG, "imagePullPolicy": "IfNotPresent"})]);
    let restarted = private()
        .with("status", r#"{containerStatuses: [{name: app}], annotations: {ebb.dev/unpinned: '{"app": "denied"}'}}"#)
        .condition("ImagesPinned Unknown AwaitingPod");
    let rows = [
        row("one container")
            .given([cached])
            .reconciled()
            .writes("create PodAutoscaler app-00001, status")
            .condition("ImagesPinned Unknown AwaitingPod access is denied")
            .then()
            .scale(1, 1, 0, &[])
            .writes(DEPLOY)
            .has(POD, &runs(TAG, "Always"))
            .then()
            .given([pod("a", "containerd", REPORTED)])
            .scale(1, 1, 1, INITIALIZED)
            .writes(PIN)
            .condition("Ready True")
            .condition("ImagesPinned True ReportedByPod")
            .status(&format!(
                "{{containerStatuses: [{{imageDigest: {REPORTED}}}], annotations: {{ebb.dev/unpinned: null}}}}"
            ))
            .has("Image app-00001-cache-app spec.image", REPORTED)
            .has(POD, &runs(REPORTED, "IfNotPresent"))
            .then()
            .given([pod("a", "containerd", MOVED)]),
        deployed("several containers, in one change", several)
            .has(
                POD,
                &format!(
                    "{{containers: [{{imagePullPolicy: Always}}, {{image: {DIGEST}, imagePullPolicy: null}}, {{}}]}}"
                ),
            )
            .has(POD, "{initContainers: [{imagePullPolicy: Always}]}")
            .then()
            .given([several_pod])
            .scale(1, 1, 1, INITIALIZED)
            .writes(
                "apply Deployment app-00001-deployment, status, create Image app-00001-cache-app, \
                 create Image app-00001-cache-init",
            )
            .has(POD, &format!("{{containers: [{{image: {REPORTED}}}, {{image: {DIGEST}}}, {{}}]}}"))
            .has(POD, &format!("{{initContainers: [{{image: {REPORTED}, imagePullPolicy: null}}]}}")),
        deployed("the tag moves between pods", private())
            .given([pod("a", "containerd", MOVED).created(2), pod("b", "containerd", REPORTED).created(1)])
            .scale(1, 2, 2, INITIALIZED)
            .writes(PIN)
            .has(POD, &runs(REPORTED, "null")),
        deployed("no room for the replacement", private())
            .given([pod("a", "containerd", REPORTED)])
            .scale(1, 1, 1, INITIALIZED)
            .reconciled()
            .edit("Deployment app-00001-deployment status.conditions", "[{type: ReplicaFailure, status: 'True'}]")
            .given([pending_pod(1, "b").condition("PodScheduled False Unschedulable")])
            .condition("Ready True")
            .then()
            .remove("Pod a")
            .scale(1, 0, 0, INITIALIZED)
            .writes("status")
            .condition("Ready True"),
        deployed("not before the initial scale is reached", private())
            .given([pod("a", "containerd", REPORTED)])
            .scale(1, 2, 1, &[])
            .writes("status")
            .has(POD, &runs(TAG, "Always")),
        row("a new controller keeps pulling while it looks the tag up again")
            .given([restarted])
            .reconciled()
            .scale(1, 1, 0, &[])
            .writes("status, apply Deployment app-00001-deployment")
            .has(POD, &runs(TAG, "Always"))
            .then()
            .given([pod("a", "containerd", REPORTED)])
            .scale(1, 1, 1, INITIALIZED)
            .writes(PIN),
        deployed(
            "a short name is Docker Hub's",
            private().with("spec.containers", "[{name: app, image: 'team/app:private'}]"),
        )
        .has(POD, &runs("docker.io/team/app:private", "Always")),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn says_that_it_is_not_pinned_while_no_report_can_be_trusted() {
    let untrusted = |name, runtime, image_id: &str| {
        let first = deployed(name, private()).given([pod("a", runtime, image_id)]).scale(1, 1, 1, INITIALIZED);
        first.writes("status").condition("Ready True").has(POD, &runs(TAG, "Always"))
    };
    let rows = [
        untrusted("CRI-O", "cri-o", REPORTED)
            .condition("ImagesPinned False NotPinned one architecture")
            .then()
            .remove("Pod a")
            .scale(1, 0, 0, INITIALIZED)
            .writes("status")
            .condition("ImagesPinned False NotPinned access is denied")
            .then()
            .change(|fixture| fixture.registry.has_every_tag.store(true, Relaxed))
            .then()
            .at(3)
            .reconciled()
            .condition("ImagesPinned absent")
            .has(POD, &runs(DIGEST, "null")),
        untrusted("another repository", "containerd", &REPORTED.replace("/app", "/other"))
            .condition("ImagesPinned False NotPinned another repository")
            .then()
            .given([pod("b", "containerd", REPORTED)])
            .writes(PIN)
            .condition("ImagesPinned True ReportedByPod"),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn is_not_ready_before_a_node_has_pulled_the_image() {
    let waiting = json!({"image": TAG, "state": {"waiting": {"reason": "ErrImagePull", "message": "no credentials"}}});
    let scale = "PodAutoscaler app-00001 metadata.annotations";
    let rows = [
        deployed("the node fails too, until ebb is given access", private())
            .given([pending_pod(1, "a").container(waiting)])
            .writes("status")
            .condition("Ready False ErrImagePull access is denied. The node says: no credentials")
            .then()
            .change(|fixture| fixture.registry.has_every_tag.store(true, Relaxed))
            .then()
            .at(3)
            .reconciled()
            .writes("status")
            .condition("ImagesPinned absent")
            .has(POD, &runs(DIGEST, "null")),
        deployed("initial-scale 0", private().annotation("autoscaling.knative.dev/initialScale", "0"))
            .has(scale, "{autoscaling.knative.dev/initial-scale: '1', autoscaling.knative.dev/initialScale: null}"),
        deployed("initial-scale 3", private().annotation("autoscaling.knative.dev/initial-scale", "3"))
            .has(scale, "{autoscaling.knative.dev/initial-scale: '3'}"),
        row("a container that may not be pulled")
            .given([
                private().set("spec.containers", [json!({"name": "app", "image": TAG, "imagePullPolicy": "Never"})])
            ])
            .reconciled()
            .writes("status")
            .condition("Ready False ContainerMissing access is denied"),
        row("another container's image does not exist")
            .given([private().with("spec.initContainers", "[{name: init, image: 'registry.test/init:absent'}]")])
            .reconciled()
            .writes("status")
            .condition("Ready False ContainerMissing registry.test/init:absent"),
    ];
    check("Revision app-00001", rows).await;
}
