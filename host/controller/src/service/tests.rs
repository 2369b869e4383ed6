use ebb_api::{access::is_written_by_ebb, keys, v1alpha1};
use ebb_kube::queue::BLOCKED_RETRY;

use crate::testing::*;

const BOTH: &str = "apply Configuration app, apply Route app, status";

/// The Configuration and the Route exist, and have no status.
fn with_children(name: &'static str, service: Object) -> Row {
    row(name).given([service]).reconciled()
}

/// Gives the Configuration and the Route a Ready condition each, and the latest ready Revision `app-00001`.
fn with_statuses(name: &'static str, configured: &str, routed: &str, traffic: &str) -> Row {
    let configured = configuration().latest_ready(1).condition(configured);
    let routed = route("latest 100%").serving(traffic).set("status.url", "http://app").condition(routed);
    with_children(name, service())
        .edit("Configuration app status", &configured.0["status"].to_string())
        .edit("Route app status", &routed.0["status"].to_string())
}

#[tokio::test(start_paused = true)]
async fn writes_a_configuration_and_a_route() {
    let annotated = service()
        .label("team", "blue")
        .annotation("note", "yes")
        .annotation("autoscaling.knative.dev/min-scale", "1")
        .annotation("serving.knative.dev/rollout-duration", "60s")
        .annotation(keys::LAST_APPLIED, "{}");
    let resources = |resources: &str| {
        service().with("spec.template.spec.containers", &format!("[{{name: app, image: app, resources: {resources}}}]"))
    };
    let built = service().with("spec.build", "{steps: []}").annotation("ebb.dev/build-kinds", "[]");
    let rows = [
        row("no Service"),
        row("being deleted").given([service().deleting()]),
        row("new")
            .given([service()])
            .writes(BOTH)
            .condition("Ready Unknown OutOfDate")
            .has("Configuration app metadata.ownerReferences", "[{uid: service-app, controller: true}]")
            .has("Configuration app metadata.labels", "{serving.knative.dev/serviceUID: service-app}")
            .has("Configuration app spec.template.spec.containers", "[{image: registry.test/app:v1}]")
            .has("Route app spec.traffic", "[{configurationName: app, latestRevision: true, percent: 100}]"),
        row("labels and annotations")
            .given([annotated])
            .writes(BOTH)
            .has("Configuration app metadata", "{labels: {team: blue}, annotations: {note: 'yes'}}")
            .has("Configuration app metadata.annotations", "{serving.knative.dev/rollout-duration: null}")
            .has("Route app metadata.annotations", "{note: 'yes', serving.knative.dev/rollout-duration: 60s}")
            .has("Route app metadata.annotations", "{autoscaling.knative.dev/min-scale: null}")
            .has("Route app metadata.annotations", "{kubectl.kubernetes.io/last-applied-configuration: null}"),
        with_children("new template", service())
            .given([service().image("v2")])
            .writes("apply Configuration app, status"),
        with_children("new traffic", service())
            .given([service().traffic("app-00001 100%")])
            .writes("apply Route app, status")
            .has("Route app spec.traffic", "[{revisionName: app-00001, configurationName: null}]"),
        with_children("template as a Go client writes it back", resources("{requests: {cpu: '0.01'}}"))
            .given([resources("{requests: {cpu: 10m}, limits: {}}")])
            .writes("status"),
        with_children("somebody has edited the Route", service())
            .edit("Route app spec.traffic", "[{revisionName: other, percent: 100}]")
            .writes("apply Route app"),
        row("the Route waits for a named Revision")
            .given([service().revision_name("app-blue")])
            .writes("apply Configuration app, status")
            .requeue(10)
            .then()
            .edit("Configuration app status", "{observedGeneration: 1}")
            .writes("apply Route app, status"),
        row("rebuild goes into the template")
            .given([built.annotation("ebb.dev/rebuild", "now")])
            .writes(BOTH)
            .has("Configuration app spec.template.metadata.annotations", "{ebb.dev/rebuild: now}")
            .has("Configuration app metadata.annotations", "{ebb.dev/rebuild: null, ebb.dev/build-kinds: []}")
            .has("Route app metadata.annotations", "{ebb.dev/rebuild: null, ebb.dev/build-kinds: null}"),
    ];
    check("Service app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn reports_a_child_that_it_cannot_write() {
    let leftover = route("latest 100%")
        .with("metadata.ownerReferences", "[{apiVersion: serving.knative.dev/v1, kind: Service, name: app, uid: old}]");
    let rows = [
        row("somebody else's Configuration")
            .given([service(), configuration()])
            .writes("apply Route app, status")
            .condition("Ready False NotOwned has no owner")
            .requeue(10),
        row("Route of an earlier Service of this name")
            .given([service(), leftover])
            .writes("apply Configuration app, status")
            .condition("RoutesReady Unknown NotOwned Waiting for the earlier Route")
            .requeue(1),
        row("quota")
            .given([service()])
            .refuse("apply Route", 403, "exceeded quota")
            .writes(BOTH)
            .condition("Ready False Refused exceeded quota")
            .requeue(10),
        row("server error")
            .given([service()])
            .refuse("apply Configuration", 500, "etcd is down")
            .writes("apply Configuration app")
            .fails("etcd is down"),
    ];
    check("Service app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn sums_up_its_children() {
    let (ready, served, missing) = ("Ready True", "app-00001 latest 100%", "Ready False RevisionMissing");
    let manual = service().with("spec.template.spec.containers", "[]").annotation(v1alpha1::MANUAL, "{}");
    let rows = [
        with_statuses("both ready", ready, ready, served)
            .writes("status")
            .condition("Ready True")
            .status("{url: 'http://app', latestReadyRevisionName: app-00001, observedGeneration: 1}")
            .traffic("app-00001 latest 100%"),
        with_statuses("traffic on an earlier Revision", ready, ready, "app-00000 latest 100%")
            .writes("status")
            .condition("Ready Unknown TrafficNotMigrated"),
        with_statuses("failed Revision", "Ready False RevisionFailed it crashed", missing, served)
            .writes("status")
            .condition("Ready False RevisionFailed it crashed"),
        with_statuses("the Route has yet to see the recovery", ready, missing, served)
            .writes("status")
            .condition("Ready Unknown OutOfDate The Route"),
        with_statuses("the template changes", ready, ready, served)
            .given([service().image("v2")])
            .writes("apply Configuration app, status")
            .condition("Ready Unknown OutOfDate The Configuration"),
        row("manual, with no children")
            .given([manual.clone()])
            .writes("status")
            .condition("Ready False Manual Create it"),
        row("manual, with a Route to another Configuration")
            .given([manual, configuration().latest_ready(1).ready(), route("latest").serving("other latest").ready()])
            .writes("status")
            .condition("Ready True"),
    ];
    check("Service app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn backlog_defers_only_progress_and_only_for_a_while() {
    let rows = [
        row("progress")
            .given([service()])
            .with_backlog()
            .writes("apply Configuration app, apply Route app")
            .then()
            .at(14)
            .with_backlog()
            .then()
            .at(16)
            .with_backlog()
            .writes("status"),
        with_statuses("ready", "Ready True", "Ready True", "app-00001 latest").with_backlog().writes("status"),
        with_statuses("failed", "Ready False Crash", "Ready True", "app-00001 latest").with_backlog().writes("status"),
        with_statuses("no longer ready", "Ready True", "Ready True", "app-00001 latest")
            .reconciled()
            .given([service().image("v2")])
            .with_backlog()
            .writes("apply Configuration app, status"),
    ];
    check("Service app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn keeps_all_but_the_proxies_from_the_pods_of_a_service_that_restricts_callers() {
    const POLICY: &str = "NetworkPolicy app-ebb-proxy-only";
    const APPLY: &str = "apply NetworkPolicy app-ebb-proxy-only";

    let listed = || service().annotation(keys::ALLOW_CALLERS, "shop");
    let with_token = || service().annotation(keys::JWT_ISSUER, "https://id.test").annotation(keys::JWT_AUDIENCE, "app");
    let without_policies = |name| row(name).change(|fixture| fixture.api.uninstall("NetworkPolicy"));
    let rows = [
        row("allow-callers")
            .given([listed()])
            .writes("apply NetworkPolicy app-ebb-proxy-only, apply Configuration app, apply Route app, status")
            .has(POLICY, "{spec: {podSelector: {matchLabels: {serving.knative.dev/service: app}}}}")
            .has(
                POLICY,
                "{spec: {ingress: [{from: [{podSelector: {matchLabels: {app.kubernetes.io/component: proxy}}}]}]}}",
            )
            .has("Route app metadata.annotations", "{ebb.dev/allow-callers: shop}")
            .holds("the proxies leave it out", |fixture| {
                is_written_by_ebb(
                    &serde_json::from_value::<ebb_api::access::IngressPolicy>(
                        fixture.api.all("NetworkPolicy").remove(0),
                    )
                    .unwrap(),
                )
            }),
        with_children("deleted", with_token()).remove(POLICY).writes(APPLY),
        with_children("opened", with_token()).edit(POLICY, "{spec: {ingress: [{}]}}").writes(APPLY),
        with_children("no longer asked for", listed())
            .given([service()])
            .writes("delete NetworkPolicy app-ebb-proxy-only, apply Route app"),
        row("refused")
            .given([listed()])
            .refuse("apply NetworkPolicy", 403, "over quota")
            .writes("apply NetworkPolicy app-ebb-proxy-only, apply Configuration app, apply Route app, status")
            .condition("Ready False Refused over quota")
            .requeue(BLOCKED_RETRY.as_secs()),
        without_policies("a token needs no cluster")
            .given([with_token()])
            .writes(BOTH)
            .condition("Ready Unknown OutOfDate"),
        without_policies("allow-callers needs one")
            .given([listed()])
            .writes(BOTH)
            .condition("Ready False CallersUnknown needs a cluster")
            .requeue(BLOCKED_RETRY.as_secs()),
    ];
    check("Service app", rows).await;
}
