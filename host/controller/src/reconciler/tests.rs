//! The whole loop. Unless a step moves the clock, no timer fires, so these fail if a change queues too little.

mod first_deploy;
mod triggers;

use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use serde_json::json;

use crate::{readiness_events, testing::*};

const MIN_SCALE: &str = "autoscaling.knative.dev/min-scale";
const INITIALIZED: &[&str] = &["ScaleTargetInitialized True"];

/// The Service is ready, with no pod.
fn deployed(name: &'static str, service: Object) -> Row {
    row(name).given([service]).condition("Ready True").then()
}

/// `app-00002` has the traffic, and a pod.
fn released(name: &'static str) -> Row {
    let second = deployed(name, service()).given([service().image("v2").template_annotation(MIN_SCALE, "1")]).then();
    second.given([ready_pod(2, "a")]).scale(2, 1, 1, INITIALIZED).traffic("app-00002 latest 100%").then()
}

fn routing_state(state: &str) -> String {
    format!("{{serving.knative.dev/routingState: {state}}}")
}

#[tokio::test(start_paused = true)]
async fn service_becomes_ready_and_rolls_forward() {
    let annotated = service().label("team", "blue").annotation("outer", "x").template_annotation("inner", "x");
    let (outer, none) = (
        "{labels: {team: blue}, annotations: {outer: x, inner: null}}",
        "{labels: {team: null}, annotations: {outer: null}}",
    );
    let rows = [
        row("new")
            .given([service()])
            .condition("Ready True")
            .status("{url: 'http://app.team.example.com', latestReadyRevisionName: app-00001}")
            .has("Revision app-00001 metadata.labels", &routing_state("active"))
            .lists("Deployment", ""),
        row("stored before the loop starts").before_start([service()]).condition("Ready True"),
        deployed("only a change of template makes a Revision", service())
            .given([service().traffic("latest 100% #now")])
            .lists("Revision", "app-00001")
            .then()
            .given([service().template_annotation("note", "x")])
            .lists("Revision", "app-00001 app-00002")
            .traffic("app-00002 latest 100%")
            .has("Revision app-00001 metadata.labels", &routing_state("reserve")),
        deployed("named Revisions and a tag", service().revision_name("app-blue"))
            .given([service().revision_name("app-green").traffic("app-blue 100%, latest #next")])
            .traffic("app-blue 100%, app-green latest 0% #next")
            .then()
            .given([service().revision_name("app-red").traffic("app-blue 100%, latest #next")])
            .traffic("app-blue 100%, app-red latest 0% #next")
            .then()
            .given([service().revision_name("app-red")])
            .condition("Ready True")
            .traffic("app-red latest 100%")
            .lists("CoreService", "app"),
        row("labels and annotations")
            .given([annotated.template_annotation(MIN_SCALE, "1")])
            .then()
            .scale(1, 1, 1, INITIALIZED)
            .has("Configuration app metadata", outer)
            .has("Route app metadata", outer)
            .has("Ingress app metadata", outer)
            .has("CoreService app metadata", outer)
            .has(
                "Deployment app-00001-deployment spec.template.metadata",
                "{labels: {team: null}, annotations: {outer: null, inner: x}}",
            )
            .then()
            .given([service()])
            .has("Configuration app metadata", none)
            .has("Route app metadata", none)
            .has("Ingress app metadata", none)
            .has("CoreService app metadata", outer),
        deployed("pinned traffic puts the newest Revision in reserve", service())
            .given([service().image("absent")])
            .has("Revision app-00001 metadata.labels", &routing_state("active"))
            .has("Revision app-00002 metadata.labels", &routing_state("active"))
            .then()
            .given([service().image("v3").traffic("app-00001 100%")])
            .has("Revision app-00002 metadata.labels", &routing_state("reserve")),
        row("with its Route refused, the Service's traffic decides")
            .refuse("apply Route", 403, "exceeded quota")
            .given([service()])
            .has("Revision app-00001 metadata.labels", &routing_state("active"))
            .then()
            .given([service().traffic("another 100%")])
            .has("Revision app-00001 metadata.labels", &routing_state("reserve")),
    ];
    check_loop("Service app", rows).await;

    let name = "a".repeat(63);
    let longest = service().named(&name).traffic("latest 100% #now");
    let longest = longest.set("spec.template.spec.containers", [json!({"name": "c".repeat(63), "image": "app"})]);
    let row = deployed("longest names", longest).holds("every name is short enough", |fixture| {
        let children = ["Revision", "CoreService", "Image"].map(|kind| fixture.api.all(kind)).concat();
        children.len() == 4 && children.iter().all(|child| child["metadata"]["name"].as_str().unwrap().len() <= 63)
    });
    check_loop(&format!("Service {name}"), [row]).await;
}

#[tokio::test(start_paused = true)]
async fn failures_show_on_the_service_and_heal() {
    let failed_rollout =
        |name, service| deployed(name, self::service()).given([service]).then().traffic("app-00001 latest 100%");
    let rows = [
        failed_rollout("missing image, pushed later", service().image("absent"))
            .condition("Ready False RevisionFailed registry.test/app:absent")
            .status("{latestCreatedRevisionName: app-00002, latestReadyRevisionName: app-00001}")
            .change(|fixture| fixture.registry.has_every_tag.store(true, Relaxed))
            .then()
            .at(3)
            .condition("Ready True")
            .traffic("app-00002 latest 100%"),
        failed_rollout("crash, mended by the next Revision", service().template_annotation(MIN_SCALE, "1"))
            .given([crashed_pod(2, "a", 0)])
            .condition("Ready False RevisionFailed SyntaxError")
            .then()
            .given([service().image("v3")])
            .condition("Ready True")
            .traffic("app-00003 latest 100%"),
        released("a release that crashes before it answers loses its traffic")
            .given([crashed_pod(2, "a", 1)])
            .condition("Ready False RevisionFailed SyntaxError")
            .traffic("app-00001 latest 100%")
            .then()
            .given([ready_pod(2, "a")])
            .traffic("app-00001 latest 100%")
            .then()
            .at(14)
            .condition("Ready True")
            .traffic("app-00002 latest 100%"),
        released("a release that has answered keeps its traffic")
            // The link server stamps a response with the real time.
            .edit("Revision app-00002 metadata.creationTimestamp", &format!("'{}'", Timestamp::UNIX_EPOCH))
            .then()
            .change(|fixture| fixture.report_load(2, 0, 1))
            .writes("patch Revision app-00002, status Revision app-00002")
            .then()
            .given([crashed_pod(2, "a", 3)])
            .scale(2, 1, 0, INITIALIZED)
            .condition("Ready False RevisionFailed SyntaxError")
            .traffic("app-00002 latest 100%"),
        row("an error that lasts")
            .refuse("apply Configuration", 500, "etcd is down")
            .given([service()])
            .condition("Ready absent")
            .then()
            .at(7)
            .condition("Ready False ReconcileFailed etcd is down")
            .stop_refusing()
            .then()
            .at(60)
            .condition("Ready True"),
    ];
    check_loop("Service app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn readiness_and_failure_each_make_one_event() {
    let has_events = |row: Row, expected: &'static [&str]| {
        row.holds("these are the Events", move |fixture| {
            let mut events = Vec::from_iter(fixture.api.all("Event").iter().map(|event| {
                let [kind, name] = ["kind", "name"].map(|field| &event["involvedObject"][field]);
                format!("{} {kind} {name} {}", event["type"], event["reason"]).replace('"', "")
            }));
            events.sort();
            events == expected
        })
    };
    const EVENTS: &[&str] = &[
        "Normal Revision app-00001 Ready",
        "Normal Route app Ready",
        "Normal Service app Ready",
        "Warning Revision app-00002 ContainerMissing",
        "Warning Service app RevisionFailed",
    ];
    let started = row("ready, and then a missing image").change(|fixture| {
        let (events, client) = (readiness_events::record(&fixture.context.cluster), fixture.api.client());
        fixture.tasks.borrow_mut().spawn("the Events", async move { events.send(&client, || false).await });
    });
    let ready = has_events(started.then().given([service()]).then().at(1), &EVENTS[..3]);
    let failed = has_events(ready.then().given([service().image("absent")]).then().at(2), EVENTS);
    // The lookup fails several more times.
    check_loop("Service app", [failed.then().at(60).writes("")]).await;
}
