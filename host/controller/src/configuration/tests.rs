use ebb_api::keys;

use crate::testing::*;

const HOUR: i64 = 3600;

#[tokio::test(start_paused = true)]
async fn creates_a_revision_for_each_generation() {
    let annotated = configuration()
        .label("outer", "x")
        .label(keys::SERVICE, "app")
        .annotation(keys::LAST_MODIFIER, "second")
        .with("spec.template.metadata", "{labels: {inner: x}, annotations: {inner: x, ebb.dev/build: forged}}");
    let named = || configuration().revision_name("app-blue").generation(3);
    let blue = || revision(1).named("app-blue");
    let rows = [
        row("being deleted").given([configuration().deleting()]),
        row("new")
            .at(5)
            .given([configuration()])
            .writes("create Revision app-00001, status")
            .condition("Ready Unknown")
            .status("{latestCreatedRevisionName: app-00001, latestReadyRevisionName: null}")
            .has("Revision app-00001 metadata.labels", "{serving.knative.dev/routingState: pending}")
            .has("Revision app-00001 metadata.labels", "{serving.knative.dev/configurationGeneration: '1'}")
            .has("Revision app-00001 metadata.annotations", "{ebb.dev/answered: 'false'}")
            .has(
                "Revision app-00001 metadata.annotations",
                "{serving.knative.dev/routingStateModified: '2027-01-15T08:00:05Z'}",
            ),
        row("metadata")
            .given([annotated])
            .writes("create Revision app-00001, status")
            .has("Revision app-00001 metadata.labels", "{inner: x, outer: null, serving.knative.dev/service: app}")
            .has(
                "Revision app-00001 metadata.annotations",
                "{inner: x, ebb.dev/build: null, serving.knative.dev/creator: second}",
            ),
        row("followed by a Route")
            .given([configuration(), route("latest 100%")])
            .writes("create Revision app-00001, status")
            .has("Revision app-00001 metadata.labels", "{serving.knative.dev/routingState: active}")
            .has("Revision app-00001 metadata.annotations", "{serving.knative.dev/routes: app}"),
        row("its Service is about to make the Route")
            .given([service(), configuration().owner("Service", "app")])
            .writes("create Revision app-00001, status")
            .has("Revision app-00001 metadata.labels", "{serving.knative.dev/routingState: active}"),
        row("second generation")
            .given([configuration().generation(2).image("v2"), revision(1).ready()])
            .writes("create Revision app-00002, status")
            .status("{latestCreatedRevisionName: app-00002, latestReadyRevisionName: app-00001}"),
        row("named").given([named()]).writes("create Revision app-blue, status"),
        row("back to a named Revision")
            .given([named(), blue().ready()])
            .writes("patch Revision app-blue, status")
            .has("Revision app-blue metadata.labels", "{serving.knative.dev/configurationGeneration: '3'}")
            .condition("Ready True"),
        row("name of a Revision with another spec")
            .given([named(), blue().image("v0")])
            .writes("status")
            .condition("Ready False RevisionNameTaken")
            .requeue(10),
        row("quota")
            .given([configuration()])
            .refuse("create Revision", 403, "exceeded quota")
            .writes("create Revision app-00001, status")
            .condition("Ready False Refused exceeded quota")
            .requeue(10),
        row("backlog")
            .given([configuration()])
            .with_backlog()
            .writes("create Revision app-00001")
            .allow_further_writes(),
        row("backlog, and a Service waits for the name")
            .given([named()])
            .with_backlog()
            .writes("create Revision app-blue, status"),
    ];
    check("Configuration app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn reports_on_its_newest_revision() {
    let second = |name, newest: Object| {
        row(name).given([configuration().generation(2).latest_ready(1), revision(1).ready(), newest]).writes("status")
    };
    let rows = [
        second("ready", revision(2).ready()).condition("Ready True").status("{latestReadyRevisionName: app-00002}"),
        second("starting", revision(2).condition("Ready Unknown Deploying"))
            .condition("Ready Unknown Deploying")
            .status("{latestReadyRevisionName: app-00001}"),
        second("failed", revision(2).condition("Ready False ExitCode7 no database"))
            .condition("Ready False RevisionFailed no database")
            .status("{latestCreatedRevisionName: app-00002, latestReadyRevisionName: app-00001}"),
        second("being deleted", revision(2).ready().deleting())
            .condition("Ready False RevisionDeleted")
            .status("{latestReadyRevisionName: app-00001}"),
        second("an imported Revision has a higher generation", revision(2).ready())
            .given([revision(7).ready()])
            .status("{latestReadyRevisionName: app-00002}"),
    ];
    check("Configuration app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn deletes_old_revisions() {
    let old = |number| revision(number).ready().created(-99 * HOUR).routing("reserve", -99 * HOUR + i64::from(number));
    let newest = |name, gc| {
        row(name).config("config-gc", gc).given([configuration().generation(9), revision(9).ready()]).reconciled()
    };
    let keep_none = "{min-non-active-revisions: 0}";
    let rows = [
        newest("the default keeps twenty", "{}").given([old(1), old(2)]),
        newest("stale", keep_none).given([old(1)]).writes("delete Revision app-00001"),
        newest("not yet stale", keep_none).given([old(1).routing("reserve", -14 * HOUR)]).requeue(3600),
        newest("above the maximum", "{min-non-active-revisions: 0, max-non-active-revisions: 1}")
            .given([old(1).routing("reserve", -60), old(2).routing("reserve", -90)])
            .writes("delete Revision app-00002")
            .requeue(15 * 3600 - 60),
        newest("only just unrouted", "{min-non-active-revisions: 0, max-non-active-revisions: 0}")
            .given([old(1).routing("reserve", -2)])
            .requeue(3)
            .then()
            .at(3)
            .writes("delete Revision app-00001"),
        newest("active, or marked", keep_none)
            .given([old(1).routing("active", -99 * HOUR), old(2).annotation(keys::NO_GC, "true")]),
        newest("a Route has just named it", keep_none).given([old(1), route("app-00001 100%")]),
        newest("requests in flight", keep_none).given([old(1)]).load(1, 1).requeue(5),
        row("the latest ready one, while the newest fails")
            .config("config-gc", keep_none)
            .given([configuration().generation(3), old(1), old(2), revision(3).condition("Ready False Crash")])
            .writes("delete Revision app-00001, status"),
        newest("refused", keep_none)
            .given([old(1)])
            .refuse("delete Revision", 403, "protected")
            .writes("delete Revision app-00001, status")
            .condition("OldRevisionsDeleted False ReconcileFailed protected")
            .condition("Ready True")
            .requeue(10)
            .then()
            .stop_refusing()
            .writes("delete Revision app-00001, status")
            .condition("OldRevisionsDeleted absent"),
    ];
    check("Configuration app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn continues_from_a_backup() {
    let restored = |number, tag| revision(number).image(tag).restored().label(keys::CONFIGURATION_UID, "old");
    let rows = [
        row("finds the Revision of its template")
            .given([configuration().restored(), restored(1, "v0"), restored(2, "v1"), route("latest 100%")])
            .writes("patch Revision app-00001, patch Revision app-00002, status")
            .status("{annotations: {ebb.dev/generation-offset: '1'}}")
            .has("Revision app-00001 metadata.ownerReferences", "[{uid: configuration-app}]")
            .has("Revision app-00001 metadata.labels", "{serving.knative.dev/configurationUID: configuration-app}")
            .then()
            .writes("status")
            .status("{latestCreatedRevisionName: app-00002}")
            .then()
            .given([configuration().restored().image("v3")])
            .writes("create Revision app-00003, status"),
        row("waits for the quiet period")
            .given([configuration().restored().created(0), route("latest 100%")])
            .at(4)
            .writes("status")
            .condition("Ready Unknown AwaitingRestore")
            .requeue(6)
            .then()
            .at(10)
            .writes("create Revision app-00001, status")
            .has("Revision app-00001 metadata.annotations", "{ebb.dev/answered: null}"),
        row("waits longer for a Route")
            .given([configuration().restored()])
            .writes("status")
            .condition("Ready Unknown AwaitingRestore")
            .requeue(600),
        row("never reuses a name that a Route has")
            .given([configuration().restored(), route("app-00002 100%")])
            .writes("status")
            .condition(r#"Ready Unknown AwaitingRestore Revision "app-00002", which does not exist"#)
            .requeue(600)
            .then()
            .at(600)
            .writes("status")
            .then()
            .writes("create Revision app-00003, status"),
        row("a new Revision starts the wait for the Routes again")
            .config("config-gc", "{min-non-active-revisions: 0, max-non-active-revisions: 0}")
            .given([configuration().restored(), restored(1, "v0").routing("reserve", -HOUR)])
            .reconciled()
            .at(600)
            .writes("status")
            .then()
            .writes("create Revision app-00002, status")
            .requeue(600),
        row("deletes nothing before the Routes have come")
            .config("config-gc", "{min-non-active-revisions: 0, max-non-active-revisions: 0}")
            .given([configuration().restored(), restored(1, "v0").routing("reserve", -HOUR), restored(2, "v1")])
            .reconciled()
            .writes("status")
            .requeue(600)
            .then()
            .given([route("latest 100%")])
            .writes("delete Revision app-00001"),
    ];
    check("Configuration app", rows).await;
}
