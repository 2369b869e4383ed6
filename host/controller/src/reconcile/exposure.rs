//! What Routes and DomainMappings share: the KIngress that exposes their hosts, and how it stands.

use ebb_api::{
    Entries,
    config::{Network, REDIRECTS, Reader},
    faults::Faults,
    ingress::{
        BACKEND, BACKEND_PORTS, Backend, HeaderMatch, HttpPath, Ingress, IngressSpec, NOT_CONFIGURED, Paths,
        REDIRECTED, REPORTED_FOR, Rule, TRAFFIC, Traffic, Visibility,
    },
    keys,
    status::{Condition, HasConditions},
};
use ebb_kube::{Kind, owners::child_of};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::certificates::Provision;
use crate::context::Context;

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

/// The same whatever the revisions speak, so that a rollout changes nothing. Every gRPC call has this header.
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

pub fn redirects(annotations: &Entries, network: &Network) -> bool {
    Reader::new(annotations, &Faults::default().root())
        .get(keys::HTTP_PROTOCOL.0, REDIRECTS)
        .unwrap_or(network.redirects)
}

pub fn ingress(
    context: &Context,
    owner: &impl Kind,
    labels: Entries,
    mut rules: Vec<Rule>,
    traffic: &[Traffic],
    provision: &Provision,
) -> serde_json::Result<Ingress> {
    let (network, mut annotations) = (&context.cluster.config().network, owner.annotations().clone());
    let class = keys::INGRESS_CLASS.get(owner.annotations()).unwrap_or(&network.ingress_class);
    annotations.insert(
        keys::INGRESS_CLASS.preferred().into(),
        context.cluster.environment.capabilities.forced_ingress_class.unwrap_or(class).into(),
    );
    annotations.insert(TRAFFIC.into(), serde_json::to_string(traffic)?);
    for (host, challenge) in &provision.challenges {
        let own = rules.iter_mut().filter(|rule| rule.visibility == Visibility::Public && rule.hosts.contains(host));
        own.for_each(|rule| rule.http.paths.insert(0, challenge.clone()));
    }
    let http_option = if redirects(owner.annotations(), network) { REDIRECTED } else { "Enabled" }.into();
    let spec = IngressSpec { tls: provision.tls.clone(), rules, http_option };
    Ok(Ingress { metadata: child_of(owner, &owner.name_any(), labels, annotations), spec, status: None })
}

/// `notes` are the annotations of the owner's status.
pub fn readiness(context: &Context, ingress: &Ingress, notes: &mut Entries) -> Condition {
    /// The fingerprint that every proxy has served. A proxy that starts later is not ready until it does.
    const SERVED: &str = "ebb.dev/served";

    let (class, fingerprint) = (ingress.class(), ingress.fingerprint());
    let served = context.links.served(ingress, notes.get(SERVED) == Some(&fingerprint));
    if served.is_true() {
        notes.insert(SERVED.into(), fingerprint);
    }
    let is_own = context.plugins.classes.is_claimed(class);
    let gateway = ingress.ready().filter(|_| ingress.noted(REPORTED_FOR) == is_own.then_some(class));
    let gateway = gateway.unwrap_or_else(|| match is_own {
        true => Condition::waiting(NOT_CONFIGURED, "Waiting for the ingress."),
        false => {
            Condition::waiting(NOT_CONFIGURED, format!("Waiting for a controller of the ingress class {class:?}."))
        }
    });
    if served.status < gateway.status { served } else { gateway }
}

/// The URL of a public host.
pub fn url(context: &Context, host: &str, is_secure: bool) -> String {
    let (site, scheme) = (&context.cluster.environment, &context.cluster.config().network.scheme);
    match (is_secure, site.https_port, site.http_port) {
        (true, Some(port), _) if port != 443 => format!("https://{host}:{port}"),
        (true, ..) => format!("https://{host}"),
        (false, _, port) if scheme == "http" && port != 80 => format!("http://{host}:{port}"),
        _ => format!("{scheme}://{host}"),
    }
}
