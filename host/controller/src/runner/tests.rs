//! The runner's reconciler, as a table.

use ebb_api::{SYSTEM_NAMESPACE, keys, wasm::runner};
use ebb_kube::Key;
use ebb_link::runner::{FromController, ToController, Usage};
use k8s_openapi::ByteString;
use serde_json::json;

use super::{is_refused, problem, secrets};
use crate::testing::{Fixture, NAMESPACE, Object, Row, autoscaler, check, object, revision, row};

const RUNNER: &str = "Runner ebb-runner";
const APPLY: &str = "apply Deployment ebb-runner";
const POD: &str = "Deployment ebb-runner spec.template.spec";

fn shared(number: u32) -> Object {
    revision(number).set("status.isolation", "shared")
}

/// With one shared Revision, and all of the runner's objects.
fn made(name: &'static str) -> Row {
    row(name).given([shared(1)]).reconciled()
}

fn pod(name: &str) -> Object {
    object("v1", "Pod", name).set("metadata.labels", runner::labels())
}

fn refusing(row: Row, message: &str) -> Row {
    let failure = json!({"type": "ReplicaFailure", "status": "True", "message": message});
    row.edit("Deployment ebb-runner status", &json!({"observedGeneration": 99, "conditions": [failure]}).to_string())
}

fn secret_name(fixture: &Fixture) -> String {
    secrets::name(&fixture.context.links.certificates.authority().unwrap())
}

/// `expected` is `STATUS REASON`, or empty.
fn has_problem(row: Row, expected: &'static str, words: &'static str, is_refusal: bool) -> Row {
    let row = row.holds(expected, move |fixture| match problem(&fixture.context, NAMESPACE) {
        Some(found) => format!("{:?} {}", found.status, found.reason) == expected && found.message.contains(words),
        None => expected.is_empty(),
    });
    row.holds("is_refused agrees", move |fixture| is_refused(&fixture.context, NAMESPACE).is_some() == is_refusal)
}

#[tokio::test(start_paused = true)]
async fn runner_comes_with_the_first_shared_revision_and_goes_with_the_last() {
    let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "revisions.serving.knative.dev");
    check(RUNNER, [
        row("no shared revision").given([revision(1), shared(2).set("metadata.namespace", "elsewhere")]),
        row("the first")
            .change(|fixture| fixture.api.install("apiextensions.k8s.io/v1", "CustomResourceDefinition"))
            .given([shared(1), definition.with("metadata.namespace", "null")])
            .reconciled()
            .has("Deployment ebb-runner", "{spec: {replicas: 1, strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}}}")
            .has("Deployment ebb-runner metadata.ownerReferences", "[{kind: CustomResourceDefinition, name: revisions.serving.knative.dev}]")
            .has(POD, "{automountServiceAccountToken: false, terminationGracePeriodSeconds: 1200, runtimeClassName: null}")
            .has(POD, "{containers: [{image: ebb, command: [/ebb, runner], resources: {limits: {memory: '2147483648'}}}]}")
            .has("NetworkPolicy ebb-runner", "{metadata: {ownerReferences: [{kind: Deployment}]}, spec: {ingress: [{ports: [{port: 8013}]}]}}")
            .holds("the pod's credentials are an immutable Secret that goes with the Deployment", |fixture| {
                let (name, deployment) = (secret_name(fixture), fixture.api.get("Deployment", runner::NAME));
                let secret = fixture.api.get("Secret", &name);
                let variable = &deployment["spec"]["template"]["spec"]["containers"][0]["env"][1];
                secret["immutable"] == true
                    && secret["metadata"]["ownerReferences"][0]["uid"] == deployment["metadata"]["uid"]
                    && variable["valueFrom"]["secretKeyRef"]["name"] == name
            }),
        made("another changes nothing").given([shared(2)]).then().remove("Revision app-00001"),
        made("the last is deleted").remove("Revision app-00001").writes("delete Deployment ebb-runner"),
        made("the last moves to pods").edit("Revision app-00001 status.isolation", "pod").writes("delete Deployment ebb-runner"),
        made("an edit is undone").edit(POD, "{automountServiceAccountToken: true}").writes(APPLY),
        made("a deleted policy comes back").remove("NetworkPolicy ebb-runner").writes("apply NetworkPolicy ebb-runner"),
        made("an earlier Deployment's Secret is replaced")
            .change(|fixture| drop(fixture.api.patch("Secret", &secret_name(fixture), json!({"metadata": {"ownerReferences": null}}))))
            .reconciled()
            .reconciled()
            .holds("the Secret has an owner", |it| it.api.get("Secret", &secret_name(it))["metadata"]["ownerReferences"].is_array()),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn pod_follows_the_settings_and_the_namespace() {
    let quota = || object("v1", "ResourceQuota", "quota").with("spec.hard", "{limits.cpu: '4'}");
    let login = json!({"auths": {"docker.io": {"username": "user", "password": "word"}}}).to_string();
    let shared_login = object("v1", "Secret", "registry")
        .set("metadata.namespace", SYSTEM_NAMESPACE)
        .label("ebb.dev/helper-pull-secret", "true")
        .set("type", "kubernetes.io/dockerconfigjson")
        .set("data", json!({".dockerconfigjson": ByteString(login.into())}));
    check(
        RUNNER,
        [
            made("settings")
                .config(
                    "config-deployment",
                    "{runner-min-replicas: 2, runner-cpu-limit: '3', runtime-class-name: '{gvisor: {}}'}",
                )
                .writes(APPLY)
                .has("Deployment ebb-runner spec.replicas", "2")
                .has(POD, "{runtimeClassName: null, containers: [{resources: {limits: {cpu: 3000m}}}]}"),
            made("a later quota restarts no pod").given([quota()]),
            refusing(made("a quota refuses the pod"), "must specify limits.cpu")
                .given([quota()])
                .writes(APPLY)
                .requeue(10)
                .has(POD, "{containers: [{resources: {limits: {cpu: 1000m}}}]}"),
            made("a private image")
                .given([
                    shared_login,
                    object("v1", "ServiceAccount", "default").with("imagePullSecrets", "[{name: own}]"),
                ])
                .writes("apply Secret ebb-runner-pull, apply Deployment ebb-runner")
                .has(POD, "{imagePullSecrets: [{name: ebb-runner-pull}, {name: own}]}")
                .then()
                .remove("Secret registry")
                .writes("delete Secret ebb-runner-pull, apply Deployment ebb-runner")
                .has(POD, "{imagePullSecrets: null}"),
        ],
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn busy_runner_gets_a_second() {
    let report = |fixture: &Fixture| {
        let (cluster, runners) = (&fixture.context.cluster, &fixture.context.links.runners);
        runners.reset();
        let session = runners.open_session(&cluster.runner_pods.get(&Key::new(NAMESPACE, "one")).unwrap());
        (0..15).for_each(|_| session.receive(ToController::Usage(Usage { busy: 0.9, memory: 0.1 })));
        fixture.tasks.borrow_mut().spawn("the runner's link", async move {
            let _session = session;
            std::future::pending().await
        });
    };
    let row = row("busy").given([shared(1), autoscaler(1).set("status.desiredScale", 2), pod("one").ready()]);
    let row = row.reconciled().change(report).writes(APPLY).requeue(10);
    check(RUNNER, [row.has("Deployment ebb-runner spec.replicas", "2")]).await;
}

#[tokio::test(start_paused = true)]
async fn runner_gives_up_its_revisions_when_its_namespace_is_being_deleted() {
    let namespace = object("v1", "Namespace", NAMESPACE).with("metadata.namespace", "null").deleting();
    let row = made("terminating").change(|fixture| fixture.context.links.runners.reset());
    let row = row.given([namespace, pod("one").deleting()]).remove("NetworkPolicy ebb-runner");
    let is_removed = |fixture: &Fixture| {
        let pod = fixture.context.cluster.runner_pods.get(&Key::new(NAMESPACE, "one")).unwrap();
        let last = fixture.context.links.runners.open_session(&pod).take_messages().last().unwrap();
        *last == FromController::Remove { revision_uid: "revision-app-00001".into() }
    };
    check(RUNNER, [row.holds("the revision is removed", is_removed)]).await;
}

#[tokio::test(start_paused = true)]
async fn problem_says_why_no_runner_is_up() {
    let waiting =
        |reason: &str| pod("one").container(json!({"image": "ebb", "state": {"waiting": {"reason": reason}}}));
    let killed = json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
    let unschedulable = || pod("one").condition("PodScheduled False Unschedulable Insufficient memory.");
    let over_quota = |name| refusing(made(name), "exceeded quota").requeue(10);
    let theirs = |api_version, kind| object(api_version, kind, runner::NAME).label(keys::SERVICE, "theirs");
    check(
        RUNNER,
        [
            has_problem(made("starting").given([waiting("ContainerCreating")]), "", "", false),
            has_problem(
                made("no image").given([waiting("ImagePullBackOff")]),
                "False ImagePullBackOff",
                "cannot pull",
                false,
            ),
            has_problem(
                made("killed").given([pod("one").container(killed)]),
                "False CrashLoopBackOff",
                "runner-memory-limit",
                false,
            ),
            has_problem(made("no node").given([unschedulable()]), "False Unschedulable", "Insufficient memory", false),
            has_problem(made("another is ready").given([unschedulable(), pod("two").ready()]), "", "", false),
            has_problem(over_quota("a quota"), "False FailedCreate", "exceeded quota", true),
            has_problem(
                over_quota("a stopping pod has the quota").given([pod("one").deleting()]),
                "Unknown FailedCreate",
                "",
                false,
            ),
            has_problem(
                refusing(made("a new namespace"), "error looking up service account").requeue(10),
                "Unknown FailedCreate",
                "",
                false,
            ),
            has_problem(
                row("somebody else's Deployment").given([shared(1), theirs("apps/v1", "Deployment")]).requeue(10),
                "False NotOwned",
                "Rename it",
                true,
            )
            .then()
            .remove("Revision app-00001"),
            has_problem(
                row("somebody else's policy")
                    .given([shared(1), theirs("networking.k8s.io/v1", "NetworkPolicy")])
                    .reconciled()
                    .requeue(10),
                "Unknown NoNetworkPolicy",
                "has no owner",
                false,
            )
            .has("NetworkPolicy ebb-runner spec", "null")
            .has("Deployment ebb-runner spec.replicas", "1"),
            has_problem(
                row("no Secret").refuse("create Secret", 403, "no room").given([shared(1)]),
                "False Refused",
                "no room",
                true,
            )
            .writes("apply Deployment ebb-runner, apply NetworkPolicy ebb-runner")
            .requeue(10)
            .has("Deployment ebb-runner spec.replicas", "0"),
        ],
    )
    .await;
}
