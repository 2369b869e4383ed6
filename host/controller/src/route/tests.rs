mod hosts;
mod moves;
mod strategies;

use ebb_link::proxy::{FromProxy, Serving};

use crate::testing::*;

const ALL: &str = "apply CoreService app, apply Ingress app, status";

/// `app-00001` is the latest ready Revision.
fn with_revision(name: &'static str, route: Object) -> Row {
    row(name).given([route, configuration().latest_ready(1), revision(1).ready()])
}

/// The Route is ready.
fn served(name: &'static str, route: Object) -> Row {
    with_revision(name, route).reconciled().serve_ingresses().reconciled()
}

#[tokio::test(start_paused = true)]
async fn resolves_its_targets() {
    let (latest, failed) = (|| route("latest 100%"), "Ready False ExitCode7 no database");
    let unresolved =
        |name, route, condition| row(name).given([route]).writes("status").traffic("").condition(condition);
    let rows = [
        row("being deleted").given([latest().deleting()]),
        with_revision("follows a Configuration", latest())
            .writes(ALL)
            .traffic("app-00001 latest 100%")
            .status("{url: 'http://app.team.example.com', address: {url: 'http://app.team.svc.cluster.local'}}")
            .condition("AllTrafficAssigned True")
            .has(
                "CoreService app spec",
                "{type: ExternalName, externalName: ebb-internal.knative-serving.svc.cluster.local}",
            )
            .has(
                "Ingress app metadata.annotations",
                "{ebb.dev/traffic: [{splits: [{revision: app-00001, percent: 100}]}]}",
            ),
        with_revision("split", route("app-00001 80%, app-00002 20%"))
            .given([revision(2).ready()])
            .writes(ALL)
            .traffic("app-00001 80%, app-00002 20%")
            .has("Ingress app metadata.annotations", "{ebb.dev/traffic: [{splits: [{percent: 80}, {percent: 20}]}]}"),
        unresolved("no Configuration", latest(), "Ready False ConfigurationMissing"),
        unresolved("Configuration with no ready Revision", latest(), "Ready Unknown RevisionMissing")
            .given([configuration()]),
        unresolved("failed Configuration", latest(), "Ready False RevisionMissing no database")
            .given([configuration().condition(failed)]),
        unresolved("no Revision", route("app-00001 100%"), "Ready False RevisionMissing does not exist"),
        unresolved("starting Revision", route("app-00001 100%"), "Ready Unknown RevisionMissing not yet ready")
            .given([revision(1)]),
        unresolved(
            "the worst target wins",
            route("app-00001 50%, app-00002 50%"),
            "Ready False RevisionMissing no database",
        )
        .given([revision(1), revision(2).condition(failed)]),
        served("the old traffic stays while the new cannot be served", latest())
            .given([route("app-00009 100%")])
            .writes("status")
            .condition("Ready False RevisionMissing")
            .traffic("app-00001 latest 100%"),
    ];
    check("Route app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn is_ready_once_the_ingress_and_every_proxy_serve_it() {
    let latest = || route("latest 100%");
    let written = |name| with_revision(name, latest()).reconciled();
    let rows = [
        with_revision("new", latest())
            .writes(ALL)
            .condition("Ready Unknown IngressNotConfigured Waiting for the ingress"),
        written("served").serve_ingresses().writes("status").condition("Ready True"),
        written("one proxy of two")
            .given([proxy_pod("second")])
            .serve_ingresses()
            .writes("status")
            .condition("Ready Unknown IngressNotConfigured every proxy"),
        served("a proxy starts later", latest()).given([proxy_pod("second")]).condition("Ready True"),
        written("the proxy refuses it")
            .change(|fixture| {
                let fingerprint = Some(fixture.context.cluster.ingresses.all()[0].fingerprint());
                let (namespace, name, refusal) = (NAMESPACE.into(), "app".into(), Some("the host is taken".into()));
                fixture.proxy.receive(FromProxy::Serving(Serving { namespace, name, fingerprint, refusal }));
            })
            .writes("status")
            .condition("Ready False NotServed the host is taken"),
        served("class that nothing serves", latest())
            .given([latest().annotation("networking.knative.dev/ingress.class", "other.example.com")])
            .writes(ALL)
            .condition(r#"Ready Unknown IngressNotConfigured class "other.example.com""#),
        served("a local gateway takes over", latest())
            .edit("Ingress app status.privateLoadBalancer.ingress", "[{domainInternal: gateway.system.svc}]")
            .writes("apply CoreService app")
            .has("CoreService app spec.externalName", "gateway.system.svc"),
        with_revision("refused KIngress", latest())
            .refuse("apply Ingress", 403, "exceeded quota")
            .writes(ALL)
            .condition("Ready False Refused exceeded quota")
            .requeue(10),
        with_revision("backlog, with no traffic stored", latest())
            .with_backlog()
            .writes("apply CoreService app, apply Ingress app")
            .allow_further_writes(),
        written("backlog, with traffic stored")
            .given([configuration().latest_ready(2), revision(2).ready()])
            .with_backlog()
            .writes("apply Ingress app, status"),
    ];
    check("Route app", rows).await;
}
