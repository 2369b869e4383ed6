//! What Routes and DomainMappings share: building the KIngress for their hosts, and reading its readiness.

use ebb_api::{
    Entries,
    ingress::{
        BACKEND, BACKEND_PORTS, Backend, CHALLENGES, HeaderMatch, HttpPath, Ingress, IngressSpec, NOT_CONFIGURED,
        Paths, REDIRECTED, REPORTED_FOR, Rule, TRAFFIC, Traffic, Visibility,
    },
    keys,
    status::{Condition, HasConditions},
};
use ebb_kube::{Cluster, Kind, owners::child_of};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use crate::{
    certificates::{self, Certificates},
    context::Context,
};

pub fn path_to(namespace: &str, service: &str, port: u16) -> HttpPath {
    let backend = Backend {
        service_namespace: namespace.into(),
        service_name: service.into(),
        service_port: IntOrString::Int(port.into()),
        percent: 100,
        append_headers: Entries::new(),
    };
    HttpPath { splits: vec![backend], ..HttpPath::default() }
}

/// These do not depend on the revisions' protocols, so that a rollout does not change them. The header `te: trailers`,
/// which every gRPC call has, selects the h2c port.
pub fn paths_to_proxy(namespace: &str, visibility: Visibility) -> Vec<HttpPath> {
    let paths = BACKEND_PORTS.iter().filter(|port| port.visibility == visibility).map(|port| {
        let grpc = port.h2c.then(|| ("te".into(), HeaderMatch { exact: "trailers".into() }));
        HttpPath { headers: grpc.into_iter().collect(), ..path_to(namespace, BACKEND, port.number) }
    });
    paths.collect()
}

pub fn rule(hosts: Vec<String>, visibility: Visibility, paths: Vec<HttpPath>) -> Rule {
    Rule { hosts, visibility, http: Paths { paths } }
}

pub fn build(
    cluster: &Cluster,
    owner: &impl Kind,
    labels: Entries,
    mut rules: Vec<Rule>,
    traffic: &[Traffic],
    certificates: &Certificates,
) -> serde_json::Result<Ingress> {
    let (network, mut annotations) = (&cluster.config().network, owner.annotations().clone());
    let class = keys::INGRESS_CLASS.get(owner.annotations()).unwrap_or(&network.ingress_class);
    annotations.insert(
        keys::INGRESS_CLASS.preferred().into(),
        cluster.environment.capabilities.forced_ingress_class.unwrap_or(class).into(),
    );
    annotations.insert(TRAFFIC.into(), serde_json::to_string(traffic)?);
    for (host, solver) in &certificates.solvers {
        let to_solver = path_to(&owner.namespace().unwrap_or_default(), solver, certificates::SOLVER_PORT);
        let challenge = HttpPath { path: CHALLENGES.into(), ..to_solver };
        let of_host =
            rules.iter_mut().filter(|rule| rule.visibility == Visibility::Public && rule.hosts.contains(host));
        of_host.for_each(|rule| rule.http.paths.insert(0, challenge.clone()));
    }
    let http_option =
        if certificates::redirects_to_https(owner.annotations(), network) { REDIRECTED } else { "Enabled" }.into();
    let spec = IngressSpec { tls: certificates.tls.clone(), rules, http_option };
    Ok(Ingress { metadata: child_of(owner, &owner.name_any(), labels, annotations), spec, status: None })
}

/// The worse of what the proxies and the gateway report. `annotations` are those of the owner's status.
pub fn readiness(context: &Context, ingress: &Ingress, annotations: &mut Entries) -> Condition {
    /// The fingerprint that every proxy has served. A proxy that starts later serves it before it becomes ready.
    const SERVED: &str = "ebb.dev/served";

    let (class, fingerprint) = (ingress.class(), ingress.fingerprint());
    let served = context.links.serving_condition(ingress, annotations.get(SERVED) == Some(&fingerprint));
    if served.is_true() {
        annotations.insert(SERVED.into(), fingerprint);
    }
    let is_served_by_ebb = context.plugins.classes.is_served_by_ebb(class);
    let gateway =
        ingress.ready().filter(|_| ingress.status_annotation(REPORTED_FOR) == is_served_by_ebb.then_some(class));
    let gateway = gateway.unwrap_or_else(|| match is_served_by_ebb {
        true => Condition::waiting(NOT_CONFIGURED, "Waiting for the ingress."),
        false => {
            Condition::waiting(NOT_CONFIGURED, format!("Waiting for a controller of the ingress class {class:?}."))
        }
    });
    if served.status < gateway.status { served } else { gateway }
}

/// The URL of a public host.
pub fn url(cluster: &Cluster, host: &str, is_secure: bool) -> String {
    let (environment, scheme) = (&cluster.environment, &cluster.config().network.scheme);
    match (is_secure, environment.https_port, environment.http_port) {
        (true, Some(port), _) if port != 443 => format!("https://{host}:{port}"),
        (true, ..) => format!("https://{host}"),
        (false, _, port) if scheme == "http" && port != 80 => format!("http://{host}:{port}"),
        _ => format!("{scheme}://{host}"),
    }
}
