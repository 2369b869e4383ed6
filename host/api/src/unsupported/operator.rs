//! Fields of a KnativeServing, apart from its `config`.

use serde_json::Value;

use super::refusal::Refusal;

/// The variables of Knative's activator and webhook end with these.
const TLS_VARIABLES: [&str; 4] = ["TLS_MIN_VERSION", "TLS_MAX_VERSION", "TLS_CIPHER_SUITES", "TLS_CURVE_PREFERENCES"];

pub fn in_operator_fields(spec: &Value) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    if spec["security"]["securityGuard"]["enabled"] == true {
        let why = "it is an extension of the queue-proxy, which ebb does not have; remove it";
        refusals.push(Refusal::new("spec.security.securityGuard".into(), true, why));
    }
    for field in ["workloads", "deployments"] {
        for workload in items(&spec[field]) {
            for variable in items(&workload["env"]).flat_map(|container| items(&container["envVars"])) {
                let [workload, name] = [workload, variable].map(|named| named["name"].as_str().unwrap_or_default());
                let path = format!("spec.{field}[{workload}].env[{name}]");
                refusals.extend(why_not(name).map(|why| Refusal::new(path, variable.clone(), why)));
            }
        }
    }
    refusals
}

fn why_not(variable: &str) -> Option<&'static str> {
    if variable.starts_with("KOURIER_EXTAUTHZ_") {
        Some("ebb reads no such variable; use the extauthz keys of spec.config.kourier")
    } else if variable.starts_with("CERTS_SECRET_") {
        Some("ebb reads no such variable; use certs-secret-name and certs-secret-namespace in spec.config.kourier")
    } else {
        let is_for_tls = TLS_VARIABLES.iter().any(|suffix| variable.ends_with(suffix));
        is_for_tls.then_some("ebb's versions and ciphers of TLS are fixed; remove it")
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
