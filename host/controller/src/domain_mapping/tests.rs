use ebb_api::keys;

use crate::testing::*;

const PUBLISH: &str = "apply Ingress shop.org, status";
const AUTOCREATE: &str = "{autocreate-cluster-domain-claims: true}";

fn unclaimed(name: &'static str) -> Row {
    row(name).given([domain_mapping("shop.org"), route("latest").serving("app-00001 100%")])
}

fn claimed(name: &'static str) -> Row {
    unclaimed(name).given([claim("shop.org", "team")])
}

#[tokio::test(start_paused = true)]
async fn needs_the_claim_on_its_domain() {
    let in_use = object("networking.internal.knative.dev/v1alpha1", "Ingress", "theirs")
        .set("metadata.namespace", "other")
        .with("spec.rules", "[{hosts: [shop.org], visibility: ExternalIP, http: {paths: []}}]");
    let automatic = |name| unclaimed(name).config("config-network", AUTOCREATE);
    let rows = [
        unclaimed("no claim")
            .writes("status")
            .condition("Ready False DomainClaimFailed")
            .status("{url: 'http://shop.org', address: null}")
            .requeue(10),
        claimed("claimed, served and lost")
            .writes(PUBLISH)
            .has("Ingress shop.org metadata.annotations", "{ebb.dev/traffic: [{hosts: [shop.org], alias: app.team}]}")
            .then()
            .serve_ingresses()
            .writes("status")
            .condition("Ready True")
            .status("{url: 'http://shop.org', address: {url: 'http://shop.org'}}")
            .then()
            .given([claim("shop.org", "other")])
            .writes("delete Ingress shop.org, status")
            .condition("Ready False DomainAlreadyClaimed")
            .requeue(10),
        automatic("automatic claim goes with the mapping")
            .writes("create ClusterDomainClaim shop.org, apply Ingress shop.org, status")
            .has("ClusterDomainClaim shop.org spec.namespace", "team")
            .then()
            .remove("DomainMapping shop.org")
            .writes("delete ClusterDomainClaim shop.org"),
        automatic("host that another namespace uses")
            .given([in_use])
            .writes("status")
            .condition("Ready False DomainAlreadyClaimed")
            .requeue(10),
        row("an operator's claim stays").given([claim("shop.org", "team")]),
        row("another namespace's claim stays")
            .given([claim("shop.org", "other").label("ebb.dev/claimed-automatically", "true")]),
        row("Knative's finalizer")
            .given([domain_mapping("shop.org")
                .deleting()
                .with("metadata.finalizers", "[domainmappings.serving.knative.dev, other]")])
            .writes("patch DomainMapping shop.org")
            .has("DomainMapping shop.org metadata.finalizers", "[other]"),
    ];
    check("DomainMapping shop.org", rows).await;
}

#[tokio::test(start_paused = true)]
async fn resolves_its_target() {
    let to = |name, target| claimed(name).edit("DomainMapping shop.org spec.ref", target);
    let rows = [
        to("no such Service", "{name: other}")
            .writes("status")
            .condition(r#"Ready False ResolveFailed no Service "other""#),
        claimed("a Service before its Route")
            .given([service()])
            .remove("Route app")
            .writes("status")
            .condition("Ready Unknown ResolveFailed no ready Revision"),
        claimed("no traffic yet")
            .edit("Route app status", "null")
            .writes("status")
            .condition("Ready Unknown ResolveFailed no ready Revision"),
        to("another kind", "{apiVersion: apps/v1, kind: Deployment}")
            .writes("status")
            .condition("Ready False ResolveFailed cannot be mapped"),
        to("core Service of a Route", "{apiVersion: v1}")
            .writes(PUBLISH)
            .has("Ingress shop.org metadata.annotations", "{ebb.dev/traffic: [{alias: app.team}]}"),
        to("core Service of a tag", "{apiVersion: v1, name: beta-app}")
            .given([object("v1", "Service", "beta-app").label(keys::ROUTE, "app")])
            .writes(PUBLISH)
            .has("Ingress shop.org metadata.annotations", "{ebb.dev/traffic: [{alias: beta-app.team}]}"),
        to("any other core Service", "{apiVersion: v1, name: legacy}")
            .writes(PUBLISH)
            .has("Ingress shop.org metadata.annotations", "{ebb.dev/traffic: []}")
            .has("Ingress shop.org spec.rules.0.http.paths", "[{splits: [{serviceName: legacy, servicePort: 80}]}]"),
        claimed("the Route is deleted").reconciled().remove("Route app").writes("delete Ingress shop.org, status"),
        claimed("refused KIngress")
            .refuse("apply Ingress", 403, "exceeded quota")
            .writes(PUBLISH)
            .condition("Ready False Refused exceeded quota")
            .requeue(10),
    ];
    check("DomainMapping shop.org", rows).await;
}

#[tokio::test(start_paused = true)]
async fn path_that_leads_nowhere_leaves_the_others_served() {
    let mapping =
        domain_mapping("shop.org").annotation(keys::PATHS, "[{prefix: /api, service: api, stripPrefix: true}]");
    let rows = [claimed("the Service comes later")
        .given([mapping])
        .writes(PUBLISH)
        .condition("Ready False ResolveFailed The path /api is not served")
        .has("Ingress shop.org metadata.annotations", "{ebb.dev/traffic: [{alias: app.team, paths: [{service: api}]}]}")
        .then()
        .given([route("latest").named("api").serving("api-00001 100%")])
        .serve_ingresses()
        .writes("status")
        .condition("Ready True")];
    check("DomainMapping shop.org", rows).await;
}
