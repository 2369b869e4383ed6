mod first_pod;
mod health;
mod helper;
mod isolation;
mod node_pulls;
mod shared;
mod sources;

use ebb_api::keys;
use jiff::Timestamp;

use super::first_response::ANSWERED;
use crate::testing::*;

const FIRST: &str = "create PodAutoscaler app-00001, status, create Image app-00001-cache-app";
use crate::testing::Fixture;

const DEPLOY: &str = "apply Deployment app-00001-deployment, status";
const INITIALIZED: &[&str] = &["ScaleTargetInitialized True"];

/// The Revision has its PodAutoscaler, which wants a pod.
fn wants_pod(name: &'static str, revision: Object) -> Row {
    row(name).given([revision.pinned()]).reconciled().scale(1, 1, 0, &[])
}

/// The Revision has a Deployment, and no pod yet.
fn deployed(name: &'static str, revision: Object) -> Row {
    wants_pod(name, revision).reconciled()
}

#[tokio::test(start_paused = true)]
async fn pins_its_images() {
    // The stand-in for the registry passes over this image, and the pull secrets are read before any lookup.
    let without_secrets = |name, code| {
        row(name)
            .given([revision(1).with("spec.containers", "[{name: app, image: dev.local/app:v1}]")])
            .config("config-deployment", "{registries-skipping-tag-resolving: other.local}")
            .refuse("get ServiceAccount", code, "not now")
            .reconciled()
            .writes("status")
            .condition("ImagesPinned absent")
    };
    let rows = [
        without_secrets("busy API server", 429).condition("Ready Unknown ResolvingDigests not now"),
        without_secrets("broken API server", 500).condition("Ready Unknown ResolvingDigests not now"),
        without_secrets("forbidden pull secrets", 403).condition("Ready False ContainerMissing not now"),
        row("being deleted").given([revision(1).deleting()]),
        row("tag")
            .given([revision(1).set("spec.serviceAccountName", "robot")])
            .writes("status")
            .condition("Ready Unknown ResolvingDigests")
            .then()
            .writes(FIRST)
            .has("Revision app-00001 status.containerStatuses.0.imageDigest", DIGEST)
            .has("Image app-00001-cache-app spec", &format!("{{image: {DIGEST}, serviceAccountName: robot}}"))
            .has("Image app-00001-cache-app metadata.ownerReferences", "[{uid: revision-app-00001}]"),
        row("missing tag")
            .given([revision(1).image("absent")])
            .reconciled()
            .writes("status")
            .condition("Ready False ContainerMissing registry.test/app:absent"),
        row("registry that is not asked")
            .given([revision(1).with("spec.containers", "[{name: app, image: dev.local/app:v1}]")])
            .reconciled()
            .writes(FIRST)
            .status("{containerStatuses: [{name: app, imageDigest: null}]}")
            .has("Image app-00001-cache-app spec.image", "dev.local/app:v1"),
        row("init container")
            .given([revision(1).with("spec.initContainers", "[{name: init, image: registry.test/init}]")])
            .reconciled()
            .reconciled()
            .scale(1, 1, 0, &[])
            .writes(DEPLOY)
            .lists("Image", "app-00001-cache-app app-00001-cache-init")
            .has("Deployment app-00001-deployment spec.template.spec.initContainers.0.image", DIGEST),
        row("refused Image")
            .given([revision(1).pinned()])
            .refuse("create Image", 403, "exceeded quota")
            .writes("create PodAutoscaler app-00001, status, create Image app-00001-cache-app, status")
            .condition("ImagesNamed False ReconcileFailed exceeded quota")
            .condition("Ready Unknown Deploying")
            .requeue(10),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn has_a_pod_autoscaler() {
    let scaled = || revision(1).pinned().annotation("autoscaling.knative.dev/min-scale", "1").annotation("note", "x");
    let annotations = "PodAutoscaler app-00001 metadata.annotations";
    let rows = [
        row("new")
            .given([scaled().set("spec.containerConcurrency", 7)])
            .config("config-observability", "{logging.revision-url-template: 'http://logs/${REVISION_UID}'}")
            .writes(FIRST)
            .status("{logUrl: 'http://logs/revision-app-00001'}")
            .has(annotations, "{autoscaling.knative.dev/min-scale: '1', note: null}")
            .has(
                "PodAutoscaler app-00001 spec",
                "{containerConcurrency: 7, scaleTargetRef: {name: app-00001-deployment}}",
            ),
        row("an edit stays until the Revision's annotations change")
            .given([scaled()])
            .reconciled()
            .edit(annotations, "{autoscaling.knative.dev/max-scale: '5'}")
            .then()
            .edit("Revision app-00001 metadata.annotations", "{autoscaling.knative.dev/min-scale: '2'}")
            .writes("patch PodAutoscaler app-00001")
            .has(annotations, "{autoscaling.knative.dev/min-scale: '2', autoscaling.knative.dev/max-scale: null}"),
        row("initialized with no pod, so no Deployment")
            .given([scaled()])
            .reconciled()
            .scale(1, 0, 0, &["ScaleTargetInitialized True", "Active False NoTraffic"])
            .writes("status")
            .condition("Ready True")
            .condition("Active False NoTraffic"),
        row("somebody else's")
            .given([scaled(), autoscaler(1).owner("Revision", "other")])
            .writes("status, create Image app-00001-cache-app")
            .condition("Ready False NotOwned")
            .requeue(10),
        row("backlog, with no Deployment")
            .given([scaled()])
            .with_backlog()
            .writes("create PodAutoscaler app-00001, create Image app-00001-cache-app")
            .allow_further_writes(),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn has_a_deployment_from_when_a_pod_is_wanted() {
    let pod = "Deployment app-00001-deployment spec.template.spec";
    let kept_helper = || revision(1).with("status.annotations", "{ebb.dev/helper: 'ebb:old'}");
    let cannot_pull = "[{name: ebb-pod, image: 'ebb:old', state: {waiting: {reason: ImagePullBackOff}}}]";
    let scheduling = "{nodeSelector: {os: linux}, tolerations: [{key: spot}], affinity: {nodeAffinity: {}},
        hostAliases: [{ip: 192.0.2.1}], dnsConfig: {searches: [example.org]}, shareProcessNamespace: true}";
    let mounts = revision(1)
        .with("spec.volumes", "[{name: files, configMap: {name: files}}, {name: scratch, emptyDir: {}}]")
        .with("spec.containers", "[{name: app, volumeMounts: [{name: files, mountPath: /a, readOnly: false}, {name: scratch, mountPath: /b}]}]");
    let classes = "{runtime-class-name: 'gvisor: {selector: {team: blue}}'}";
    let rows = [
        wants_pod("first pod", revision(1))
            .writes(DEPLOY)
            .condition("Ready Unknown Deploying")
            .status("{desiredReplicas: 1, actualReplicas: 0, annotations: {ebb.dev/helper: ebb}}")
            .has("Deployment app-00001-deployment spec.replicas", "null")
            .has(pod, &format!("{{containers: [{{name: app, image: {DIGEST}}}, {{name: ebb-pod, image: ebb}}]}}")),
        wants_pod("scheduling fields", revision(1).with("spec", scheduling)).writes(DEPLOY).has(pod, scheduling),
        wants_pod("mounts", mounts)
            .writes(DEPLOY)
            .has(pod, "{containers: [{volumeMounts: [{readOnly: true}, {readOnly: null}]}, {}]}"),
        wants_pod("runtime class", revision(1).label("team", "blue"))
            .config("config-deployment", classes)
            .writes(DEPLOY)
            .has(pod, "{runtimeClassName: gvisor}"),
        wants_pod("Wasm component", wasm(1).annotation(keys::ISOLATION, "pod"))
            .writes(DEPLOY)
            .has(pod, "{runtimeClassName: null, containers: [{image: ebb, command: [/ebb, component]}, {}]}")
            .lists("Image", ""),
        deployed("runtime class for others", revision(1)).config("config-deployment", classes),
        deployed("scaled by the scaling loop", revision(1)).edit("Deployment app-00001-deployment spec.replicas", "3"),
        deployed("edited", revision(1))
            .edit("Deployment app-00001-deployment spec.progressDeadlineSeconds", "1")
            .writes("apply Deployment app-00001-deployment"),
        deployed("scaled to zero", revision(1)).scale(1, 0, 0, INITIALIZED).writes("status").condition("Ready True"),
        wants_pod("helper of an earlier release", kept_helper())
            .writes(DEPLOY)
            .has(pod, "{containers: [{}, {image: 'ebb:old'}]}")
            .then()
            .given([pending_pod(1, "a").with("status.containerStatuses", cannot_pull)])
            .writes(DEPLOY)
            .has(pod, "{containers: [{}, {image: ebb}]}"),
        wants_pod("from a backup", revision(1))
            .given([deployment(1).restored().label(keys::REVISION_UID, "old")])
            .writes("patch Deployment app-00001-deployment, status")
            .has("Deployment app-00001-deployment metadata.ownerReferences", "[{uid: old}]")
            .condition("Ready Unknown NotOwned Waiting for the earlier Deployment")
            .requeue(1),
        wants_pod("refused", revision(1))
            .refuse("apply Deployment", 403, "violates PodSecurity")
            .writes(DEPLOY)
            .condition("Ready False Refused violates PodSecurity")
            .requeue(10)
            .then()
            .stop_refusing()
            .writes(DEPLOY)
            .condition("Ready Unknown Deploying"),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn helpers_key_is_in_a_secret_that_exists_before_the_pods() {
    fn secret_is_used(fixture: &Fixture) -> bool {
        let deployment = fixture.api.get("Deployment", "app-00001-deployment");
        let name =
            &deployment["spec"]["template"]["spec"]["containers"][1]["env"][4]["valueFrom"]["secretKeyRef"]["name"];
        let secret = fixture.api.get("Secret", name.as_str().unwrap());
        secret["data"]["tls.key"].is_string() && secret["metadata"]["ownerReferences"][0]["name"] == "app-00001"
    }
    let delete_secret = |fixture: &Fixture| {
        fixture.api.remove("Secret", fixture.api.all("Secret")[0]["metadata"]["name"].as_str().unwrap())
    };
    let change_root = |fixture: &Fixture| {
        let authority = ebb_link::Authority::generate(std::time::UNIX_EPOCH).unwrap();
        fixture.context.links.certificates.use_temporary(authority.into()).unwrap();
    };
    let rows = [
        wants_pod("first pod", revision(1)).writes(DEPLOY).holds("the pods use it", secret_is_used),
        deployed("deleted", revision(1)).change(delete_secret).holds("it is back", secret_is_used),
        deployed("new root", revision(1))
            .change(change_root)
            .writes("apply Deployment app-00001-deployment")
            .holds("the pods use the new one", secret_is_used),
        wants_pod("refused", revision(1))
            .refuse("create Secret", 403, "exceeded quota")
            .writes("status")
            .condition("Ready False Refused exceeded quota")
            .lists("Deployment", "")
            .requeue(10),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn is_labelled_with_its_routing_state() {
    let becomes = |name, revision: Object, state: &str, reachability| {
        row(name)
            .given([revision.pinned()])
            .config("config-autoscaler", "{allow-zero-initial-scale: true, initial-scale: 0}")
            .writes(
                "patch Revision app-00001, create PodAutoscaler app-00001, status, create Image app-00001-cache-app",
            )
            .has("Revision app-00001 metadata.labels", &format!("{{serving.knative.dev/routingState: {state}}}"))
            .has("PodAutoscaler app-00001 spec.reachability", reachability)
    };
    let active = || revision(1).routing("active", -9).annotation(keys::ROUTES, "app");
    let annotations = "Revision app-00001 metadata.annotations";
    let rows = [
        becomes("named by two Routes", revision(1), "active", "Reachable")
            .at(7)
            .given([route("app-00001 100%"), route("app-00001 #old").named("another")])
            .has(annotations, "{serving.knative.dev/routes: 'another,app'}")
            .has(annotations, "{serving.knative.dev/routingStateModified: '2027-01-15T08:00:07Z'}"),
        becomes("newest of a followed Configuration", revision(1), "active", "Reachable")
            .given([configuration(), route("latest 100%")]),
        becomes("still served", revision(1), "active", "Reachable")
            .given([configuration().generation(2), route("latest 100%").serving("app-00001 latest 100%")]),
        becomes("superseded", revision(1), "reserve", "Unreachable")
            .given([configuration().generation(2), route("latest 100%")]),
        becomes("has lost its Route", active().ready(), "reserve", "Unreachable")
            .has(annotations, "{serving.knative.dev/routes: null}"),
        becomes("has lost its Route while it starts", active(), "pending", "null").given([configuration()]),
        row("newest, with no Route").given([configuration(), revision(1).pinned()]).writes(FIRST),
    ];
    check("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn records_its_first_response() {
    // The link server stamps a response with the real time.
    let answered = |name, created: Timestamp| {
        let revision = revision(1).annotation(ANSWERED, "false").set("metadata.creationTimestamp", created);
        deployed(name, revision).change(|fixture| fixture.report_load(1, 0, 1))
    };
    let rows = [
        answered("without a change to the Deployment", Timestamp::UNIX_EPOCH)
            .writes("patch Revision app-00001, status")
            .has("Revision app-00001 metadata.annotations", "{ebb.dev/answered: 'true'}")
            .status("{annotations: {ebb.dev/trial: null}}"),
        answered("response of an earlier Revision of this name", "9000-01-01T00:00:00Z".parse().unwrap()),
        answered("refused", Timestamp::UNIX_EPOCH)
            .refuse("patch Revision", 403, "frozen")
            .writes("patch Revision app-00001, status")
            .condition("AnswerRecorded False ReconcileFailed frozen")
            .status("{annotations: {ebb.dev/trial: null}}")
            .requeue(10),
    ];
    check("Revision app-00001", rows).await;
}
