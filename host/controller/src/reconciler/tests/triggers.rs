use ebb_api::keys;
use ebb_kube::restore::RESTORED;

use super::*;

#[tokio::test(start_paused = true)]
async fn each_change_queues_what_depends_on_it() {
    let recreated = |name, kind, place| released(name).remove(place).has(place, &format!("{{kind: {kind}}}"));
    let warming = |name| {
        let second = deployed(name, service()).load(1, 1).given([service().image("v2")]);
        second.condition("Ready Unknown ScalingUp").then().scale(2, 1, 0, INITIALIZED).then()
    };
    let rows = [
        recreated("deleted Route", "Route", "Route app"),
        recreated("deleted KIngress", "Ingress", "Ingress app"),
        recreated("deleted core Service", "Service", "CoreService app"),
        recreated("deleted PodAutoscaler", "PodAutoscaler", "PodAutoscaler app-00002"),
        recreated("deleted Deployment", "Deployment", "Deployment app-00002-deployment"),
        recreated("deleted Image", "Image", "Image app-00002-cache-app"),
        deployed("a pod is wanted", service()).scale(1, 1, 0, INITIALIZED).lists("Deployment", "app-00001-deployment"),
        deployed("config map", service())
            .config("config-domain", "{}")
            .condition("Ready True")
            .condition("Public False NoDomain")
            .then()
            .config("config-domain", "{example.org: ''}")
            .condition("Public absent")
            .status("{url: 'http://app.team.example.org'}"),
        deployed("claim on its host", service())
            .given([claim("app.team.example.com", "other")])
            .condition("Ready False InvalidHost"),
        row("a proxy that never links goes away")
            .given([proxy_pod("second"), service()])
            .then()
            .at(2)
            .condition("Ready Unknown IngressNotConfigured every proxy")
            .then()
            .remove("Pod second")
            .condition("Ready True"),
        warming("the pod that a Route waits for").given([ready_pod(2, "a")]).traffic("app-00002 latest 100%"),
        warming("no room for the pod that a Route waits for")
            .edit("Deployment app-00002-deployment status.conditions", "[{type: ReplicaFailure, status: 'True'}]")
            .traffic("app-00002 latest 100%"),
        warming("the load ends")
            .load(1, 0)
            .traffic("app-00001 latest 100%")
            .then()
            .at(2)
            .traffic("app-00002 latest 100%"),
        deployed("old Revisions", service().traffic("app-00001 100%"))
            .given([service().image("v2").traffic("app-00001 100%")])
            .then()
            .given([service().image("v3").traffic("app-00001 100%")])
            .config("config-gc", "{min-non-active-revisions: 0, max-non-active-revisions: 0}")
            .lists("Revision", "app-00001 app-00002 app-00003")
            .then()
            .at(6)
            .lists("Revision", "app-00001 app-00003"),
    ];
    check_loop("Service app", rows).await;

    let late_configuration = row("the Configuration comes after its Route")
        .given([route("latest 100%")])
        .condition("Ready False ConfigurationMissing")
        .then()
        .given([configuration()])
        .condition("Ready True");
    check_loop("Route app", [late_configuration]).await;

    let automatic = claim("shop.org", "team").label("ebb.dev/claimed-automatically", "true");
    let rows = [
        row("the claim and the Route come later")
            .given([domain_mapping("shop.org")])
            .condition("Ready False DomainClaimFailed")
            .then()
            .given([claim("shop.org", "team")])
            .condition("Ready False ResolveFailed")
            .then()
            .given([service()])
            .condition("Ready True")
            .then()
            .remove("ClusterDomainClaim shop.org")
            .lists("Ingress", "app"),
        row("deleted while no controller ran").before_start([automatic]).lists("ClusterDomainClaim", ""),
    ];
    check_loop("DomainMapping shop.org", rows).await;
}

#[tokio::test(start_paused = true)]
async fn restore_ends_as_soon_as_the_rest_has_come() {
    let old = |number, tag| {
        revision(number).image(tag).restored().label(keys::SERVICE_UID, "old").annotation(RESTORED, "active")
    };
    let split = || service().restored().traffic("app-00001 90%, latest 10%");
    let rows = [
        row("the Revisions come first")
            .given([old(1, "v0"), old(2, "v1")])
            .then()
            .given([split()])
            .condition("Ready True")
            .traffic("app-00001 90%, app-00002 latest 10%")
            .has("Revision app-00001 metadata.labels", "{serving.knative.dev/serviceUID: service-app}"),
        row("the Revisions come last")
            .given([split()])
            .condition("Ready Unknown AwaitingRestore")
            .then()
            .given([old(1, "v0"), old(2, "v1")])
            .traffic("app-00001 90%, app-00002 latest 10%")
            .then()
            .given([split().image("v3")])
            .traffic("app-00001 90%, app-00003 latest 10%"),
        row("the traffic no longer names the missing Revision")
            .given([split()])
            .then()
            .at(20)
            .given([service().restored()])
            .traffic("app-00001 latest 100%"),
    ];
    check_loop("Service app", rows).await;

    let rows = [
        row("a Route with another name comes")
            .given([configuration().restored()])
            .then()
            .at(20)
            .given([route("latest 100%").named("front")])
            .condition("Ready True"),
        row("nothing comes")
            .given([configuration().restored()])
            .then()
            .at(599)
            .condition("Ready Unknown AwaitingRestore")
            .then()
            .at(601)
            .condition("Ready True"),
    ];
    check_loop("Configuration app", rows).await;
}
