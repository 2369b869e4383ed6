use crate::testing::*;

const ALL: &str = "apply CoreService app, apply Ingress app, status";
const WITH_CERTIFICATE: &str = "apply Certificate route-route-app, apply CoreService app, apply Ingress app, status";
const ISSUED: &str = "{conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}";

/// Without cert-manager's kinds.
fn enabled(name: &'static str) -> Row {
    row(name)
        .given([route("latest 100%"), configuration().latest_ready(1), revision(1).ready()])
        .config("config-network", "{external-domain-tls: Enabled}")
        .config("config-certmanager", "{issuerRef: '{kind: ClusterIssuer, name: ours}'}")
}

fn installed(name: &'static str) -> Row {
    enabled(name).change(|fixture| fixture.api.install("cert-manager.io/v1", "Certificate"))
}

#[tokio::test(start_paused = true)]
async fn route_has_a_certificate_for_each_public_host() {
    let not_issued =
        |name, route| installed(name).given([route]).writes(ALL).condition("CertificateProvisioned True TLSNotEnabled");
    let solver = |name, host: &str| {
        let checksum = adler2::adler32_slice(host.as_bytes()).to_string();
        let solver = object("v1", "Service", name).label("acme.cert-manager.io/http01-solver", "true");
        solver.label("acme.cert-manager.io/http-domain", &checksum)
    };
    let rows = [
        not_issued("off", route("latest 100%")).config("config-network", "{}"),
        not_issued("private", route("latest 100%").label("networking.knative.dev/visibility", "cluster-local")),
        not_issued("opted out", route("latest 100%").annotation("networking.knative.dev/disable-external-domain-tls", "true")),
        enabled("no issuer")
            .config("config-certmanager", "{}")
            .writes(ALL)
            .condition("Ready False CertificateProvisionFailed has no issuerRef"),
        enabled("another class")
            .given([route("latest 100%").annotation("networking.knative.dev/certificate-class", "other")])
            .writes(ALL)
            .condition(r#"Ready False CertificateProvisionFailed not "other""#),
        enabled("no cert-manager").writes(ALL).condition("Ready False KindNotInstalled"),
        installed("refused")
            .refuse("apply Certificate", 403, "no such issuer")
            .writes(WITH_CERTIFICATE)
            .condition("Ready False Refused no such issuer"),
        installed("requested, issued and turned off")
            .writes(WITH_CERTIFICATE)
            .has(
                "Certificate route-route-app spec",
                "{secretName: route-route-app, dnsNames: [app.team.example.com], issuerRef: {kind: ClusterIssuer, name: ours}}",
            )
            .condition("CertificateProvisioned True HTTPDowngrade")
            .status("{url: 'http://app.team.example.com'}")
            .then()
            .edit("Certificate route-route-app status", ISSUED)
            .writes("apply Ingress app, status")
            .condition("CertificateProvisioned True")
            .status("{url: 'https://app.team.example.com'}")
            .has("Ingress app spec.tls", "[{hosts: [app.team.example.com], secretName: route-route-app, secretNamespace: team}]")
            .then()
            .config("config-network", "{}")
            .writes("delete Certificate route-route-app, apply Ingress app, status")
            .status("{url: 'http://app.team.example.com'}"),
        installed("issued for an earlier host")
            .reconciled()
            .edit("Certificate route-route-app status", ISSUED)
            .config("config-domain", "{example.org: ''}")
            .reconciled()
            .reconciled()
            .condition("CertificateProvisioned True HTTPDowngrade")
            .status("{url: 'http://app.team.example.org'}"),
        installed("redirecting waits for it")
            .config("config-network", "{external-domain-tls: Enabled, http-protocol: Redirected}")
            .writes(WITH_CERTIFICATE)
            .condition("CertificateProvisioned Unknown CertificateNotReady")
            .has("Ingress app spec.httpOption", "Redirected"),
        installed("challenge")
            .given([solver("other", "other.example.com"), solver("solver", "app.team.example.com")])
            .writes(WITH_CERTIFICATE)
            .has("Ingress app spec.rules.0.http.paths.0.path", "null")
            .has(
                "Ingress app spec.rules.1.http.paths.0",
                "{path: /.well-known/acme-challenge/, splits: [{serviceName: solver, servicePort: 8089}]}",
            ),
        installed("tag")
            .given([route("latest 100% #next")])
            .reconciled()
            .holds("the tag has a second Certificate", |fixture| fixture.api.all("Certificate").len() == 2),
    ];
    check("Route app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn domain_mapping_has_a_certificate_unless_it_names_a_secret() {
    let mapped = |name, mapping| {
        installed(name).given([mapping, claim("shop.org", "team"), route("latest").serving("app-00001 100%")])
    };
    let rows = [
        mapped("issued", domain_mapping("shop.org"))
            .writes("apply Certificate shop.org, apply Ingress shop.org, status")
            .then()
            .edit("Certificate shop.org status", ISSUED)
            .writes("apply Ingress shop.org, status")
            .status("{url: 'https://shop.org'}"),
        mapped("provided", domain_mapping("shop.org").set("spec.tls.secretName", "own"))
            .writes("apply Ingress shop.org, status")
            .condition("CertificateProvisioned True CertificateExternallyProvided")
            .status("{url: 'https://shop.org'}")
            .has("Ingress shop.org spec.tls", "[{hosts: [shop.org], secretName: own, secretNamespace: team}]"),
    ];
    check("DomainMapping shop.org", rows).await;
}

#[tokio::test(start_paused = true)]
async fn cluster_local_hosts_have_one_certificate_and_the_address_follows_once_it_is_served() {
    const REQUESTED: &str = "apply Certificate route-route-app-local, apply CoreService app, apply Ingress app, status";
    let local = |name| installed(name).config("config-network", "{cluster-local-domain-tls: Enabled}");
    let issued = |name| {
        local(name)
            .reconciled()
            .edit("Certificate route-route-app-local status", ISSUED)
            .writes("apply CoreService app, apply Ingress app, status")
    };
    let address = |scheme| format!("{{address: {{url: '{scheme}://app.team.svc.cluster.local'}}}}");
    let (hosts, ready) = (
        "[app.team, app.team.svc, app.team.svc.cluster.local]",
        "{observedGeneration: 2, conditions: [{type: Ready, status: 'True'}]}",
    );
    let rows = [
        local("requested from the default issuer")
            .writes(REQUESTED)
            .has(
                "Certificate route-route-app-local spec",
                &format!("{{dnsNames: {hosts}, issuerRef: {{name: knative-selfsigned-issuer}}}}"),
            )
            .condition("CertificateProvisioned Unknown CertificateNotReady")
            .status(&address("http")),
        local("the annotation for public hosts does not exempt it")
            .given([route("latest 100%").annotation("networking.knative.dev/disable-external-domain-tls", "true")])
            .config("config-certmanager", "{clusterLocalIssuerRef: '{name: inner}'}")
            .writes(REQUESTED)
            .has("Certificate route-route-app-local spec.issuerRef", "{name: inner}"),
        local("unreadable issuer")
            .config("config-certmanager", "{clusterLocalIssuerRef: inner}")
            .writes(ALL)
            .condition("Ready False CertificateProvisionFailed clusterLocalIssuerRef"),
        enabled("no cert-manager")
            .config("config-network", "{cluster-local-domain-tls: Enabled}")
            .writes(ALL)
            .condition("Ready False KindNotInstalled cluster-local-domain-tls"),
        issued("issued, served and turned off")
            .has("Ingress app spec.tls", &format!("[{{hosts: {hosts}, secretName: route-route-app-local}}]"))
            .has("CoreService app spec.ports", "[{port: 80}, {name: https, port: 443}]")
            .status(&address("http"))
            .then()
            .edit("Ingress app status", ready)
            .writes("status")
            .status(&address("https"))
            .status("{url: 'http://app.team.example.com'}")
            .then()
            .edit("Ingress app status", "{observedGeneration: 1}")
            .status(&address("https"))
            .then()
            .config("config-network", "{}")
            .writes("delete Certificate route-route-app-local, apply CoreService app, apply Ingress app, status")
            .status(&address("http")),
        issued("no issuer for public hosts")
            .then()
            .config("config-network", "{cluster-local-domain-tls: Enabled, external-domain-tls: Enabled}")
            .config("config-certmanager", "{}")
            .writes("status")
            .condition("Ready False CertificateProvisionFailed has no issuerRef")
            .has("Ingress app spec.tls", "[{secretName: route-route-app-local}]"),
    ];
    check("Route app", rows).await;
}
