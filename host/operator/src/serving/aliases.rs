//! ebb's Deployments, and the names of Knative's that they replace.

pub const CONTROLLER: &str = "ebb-controller";
pub const PROXY: &str = "ebb-proxy";

/// The name of what replaces one of Knative's Deployments, containers or Services.
pub fn alias(name: &str) -> Option<&'static str> {
    match name {
        "activator" => Some(PROXY),
        "activator-service" | "kourier-internal" => Some("ebb-internal"),
        "3scale-kourier-gateway" => Some("kourier-gateway"),
        "controller" | "autoscaler" | "autoscaler-hpa" | "webhook" | "domain-mapping" | "domainmapping-webhook" => {
            Some(CONTROLLER)
        }
        name => name.starts_with("net-").then_some(CONTROLLER),
    }
}
