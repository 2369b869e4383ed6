//! A Revision in the shared runner: its health, its moves, and for how long it is assigned.

use ebb_link::runner::LoadState::{self, Loading, Ready};
use ebb_link_server::ProxySession;

use super::*;

const SUBJECT: &str = "Revision app-00001";
const ANNOTATIONS: &str = "Revision app-00001 metadata.annotations";
const SHARED: &str = "{isolation: shared}";
const POD: &str = "{isolation: pod}";
const FIRST_POD: &str = "status, apply Deployment app-00001-deployment";

fn invalid() -> LoadState {
    LoadState::Invalid { message: "it imports wasi:gpu".into() }
}

fn retrying() -> LoadState {
    LoadState::Retrying { message: "the registry is down".into() }
}

fn assigned(name: &'static str) -> Row {
    row(name).given([wasm(1)]).reconciled()
}

fn loaded(name: &'static str) -> Row {
    assigned(name).runner_says(1, Ready).reconciled()
}

fn runner_has_problem(row: Row, reason: &'static str, message: &'static str) -> Row {
    let problem = ebb_api::status::Condition::failed(reason, message);
    row.change(|fixture| drop(fixture.context.runner_problems.lock().insert(NAMESPACE.into(), problem)))
}

#[tokio::test(start_paused = true)]
async fn is_ready_once_the_runner_has_loaded_it() {
    let rows = [
        row("new")
            .given([wasm(1)])
            .writes("create PodAutoscaler app-00001, status")
            .status(SHARED)
            .assigned(1, &format!("{{settings: {{image: {DIGEST}}}}}"))
            .condition("SharedRunner True  ebb.dev/isolation: pod")
            .condition("Ready Unknown AwaitingRunner")
            .requeue(600)
            .then()
            .scale(1, 0, 0, INITIALIZED)
            .runner_says(1, Loading)
            .writes("status")
            .condition("Ready Unknown Loading")
            .requeue(600)
            .then()
            .runner_says(1, Ready)
            .writes("status")
            .condition("Ready True")
            .condition("Loaded absent"),
        loaded("instances need no Deployment")
            .scale(1, 3, 3, INITIALIZED)
            .writes("status")
            .status("{desiredReplicas: 3}"),
        row("the isolation and the count are never deferred")
            .given([wasm(1)])
            .with_backlog()
            .writes("create PodAutoscaler app-00001, status")
            .requeue(600)
            .then()
            .with_backlog()
            .scale(1, 2, 0, &[])
            .writes("status")
            .requeue(600),
        assigned("invalid")
            .runner_says(1, invalid())
            .writes("status")
            .condition("Ready False InvalidComponent it imports wasi:gpu")
            .then()
            .unlink_runner(),
        assigned("retried")
            .runner_says(1, retrying())
            .at(100)
            .writes("status")
            .condition("Ready Unknown LoadFailed the registry is down")
            .requeue(500)
            .then()
            .at(600)
            .writes("status")
            .condition("Ready False ProgressDeadlineExceeded the registry is down")
            .then()
            .runner_says(1, Ready)
            .writes("status")
            .condition("Ready True"),
        runner_has_problem(assigned("no runner"), "Unschedulable", "no node fits")
            .writes("status")
            .condition("Ready Unknown Unschedulable no node fits")
            .requeue(600),
        loaded("the runner is replaced").unlink_runner().then().at(900).runner_says(1, Loading),
        runner_has_problem(loaded("the runner stays away").unlink_runner(), "Unschedulable", "no node fits")
            .writes("status")
            .condition("Ready True")
            .condition("Loaded Unknown Unschedulable")
            .requeue(600)
            .then()
            .at(600)
            .writes("status")
            .condition("Ready False ProgressDeadlineExceeded no node fits"),
        row("a new leader has not heard from the runner")
            .given([wasm(1).with("status", SHARED).ready()])
            .reconciled()
            .condition("Ready True")
            .assigned(1, "{}"),
        loaded("deleted").remove(SUBJECT).assigned(1, "null"),
    ];
    check(SUBJECT, rows).await;
}

#[tokio::test(start_paused = true)]
async fn moves_between_its_pods_and_the_runner() {
    // As a release without runners leaves it.
    let upgraded = |name| {
        deployed(name, wasm(1).annotation(keys::ISOLATION, "pod").annotation(ANSWERED, "false"))
            .scale(1, 1, 1, INITIALIZED)
            .given([ready_pod(1, "a")])
            .reconciled()
            .edit(SUBJECT, "{metadata: {annotations: {ebb.dev/isolation: null}}, status: {isolation: null}}")
    };
    let stops_refusing = |fixture: &Fixture| fixture.context.runner_problems.lock().clear();
    let rows = [
        upgraded("to the runner")
            .writes(DEPLOY)
            .status(POD)
            .assigned(1, "{}")
            .condition("SharedRunner Unknown Moving")
            .then()
            .runner_says(1, Loading)
            .then()
            .runner_says(1, Ready)
            .writes("status")
            .status("{isolation: shared, annotations: null}")
            .condition("Ready True")
            .lists("Deployment", "app-00001-deployment")
            .holds("its helpers have a Secret", |fixture| fixture.api.all("Secret").len() == 1)
            .then()
            .writes("delete Deployment app-00001-deployment")
            .lists("Deployment", "")
            .lists("Secret", ""),
        upgraded("a stopping proxy may know no runners")
            .given([proxy_pod("old").deleting()])
            .reconciled()
            .runner_says(1, Ready)
            .condition("SharedRunner Unknown AwaitingProxies")
            .status(POD)
            .requeue(10)
            .then()
            .remove("Pod old")
            .writes("status")
            .status(SHARED)
            .allow_further_writes(),
        row("a new Revision beside a proxy that knows no runners")
            .given([proxy_pod("old"), wasm(1)])
            .change(|fixture| std::mem::forget(ProxySession::open_as(&fixture.context.links, "old", false)))
            .writes("create PodAutoscaler app-00001, status")
            .condition("SharedRunner Unknown AwaitingProxies")
            .status(POD)
            .requeue(10),
        upgraded("the runner cannot load it")
            .reconciled()
            .runner_says(1, invalid())
            .writes("status")
            .status(POD)
            .condition("Ready True")
            .condition("SharedRunner False InvalidComponent it imports wasi:gpu"),
        loaded("to its pods")
            .scale(1, 2, 2, INITIALIZED)
            .edit(ANNOTATIONS, "{ebb.dev/isolation: pod}")
            .writes("status")
            .status(POD)
            .condition("Ready True")
            .assigned(1, "{}")
            .then()
            .writes(FIRST_POD)
            .condition("Ready True")
            .assigned(1, "null"),
        assigned("a failure in the runner is not the pods'")
            .runner_says(1, invalid())
            .reconciled()
            .edit(ANNOTATIONS, "{ebb.dev/isolation: pod}")
            .reconciled()
            .scale(1, 1, 0, &[])
            .writes(FIRST_POD)
            .condition("Ready Unknown Deploying"),
        runner_has_problem(row("only the template has a pull secret"), "ImagePullBackOff", "unauthorized")
            .given([wasm(1)])
            .edit("Revision app-00001 spec", "{imagePullSecrets: [{name: login}]}")
            .reconciled()
            .status(POD)
            .condition("SharedRunner False RunnerRefused unauthorized"),
        runner_has_problem(assigned("a quota refuses the runner"), "FailedCreate", "exceeded quota")
            .reconciled()
            .writes("status")
            .status(POD)
            .condition("SharedRunner False RunnerRefused exceeded quota")
            .assigned(1, "{}")
            .then()
            .change(stops_refusing)
            .writes("status")
            .status(POD)
            .then()
            .runner_says(1, Ready)
            .writes("status")
            .status(SHARED),
    ];
    check(SUBJECT, rows).await;
}

#[tokio::test(start_paused = true)]
async fn runner_has_only_the_revisions_that_may_get_traffic() {
    let component =
        |tag| service().image(tag).with("spec.template.spec", "{runtimeClassName: wasm, enableServiceLinks: false}");
    let second = |name| {
        let first = row(name).given([component("v1")]).then().runner_says(1, Ready).then();
        first.given([component("v2")]).then().runner_says(2, Ready).traffic("app-00002 latest 100%").then()
    };
    let rows = [
        second("a rollback waits for the runner")
            .at(9)
            .assigned(1, "{}")
            .then()
            .at(11)
            .runner_says(2, Ready)
            .assigned(1, "null")
            .condition_of(SUBJECT, "Ready True")
            .then()
            .given([component("v2").traffic("app-00001 100%")])
            .assigned(1, "{}")
            .condition_of("Route app", "Ready Unknown Loading app-00001")
            .traffic("app-00002 latest 100%")
            .then()
            .runner_says(1, Ready)
            .traffic("app-00001 100%")
            .then()
            .at(60)
            .assigned(2, "{}"),
        second("a late request").at(11).then().scale(1, 1, 0, INITIALIZED).assigned(1, "{}"),
        second("the Service's override")
            .edit("Service app metadata.annotations", "{autoscaling.ebb.dev/class: hpa}")
            .condition_of("Revision app-00002", "SharedRunner False HorizontalPodAutoscaler"),
    ];
    check_loop("Service app", rows).await;
}
