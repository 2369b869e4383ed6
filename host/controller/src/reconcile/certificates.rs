//! Has cert-manager issue a certificate for each public host, and routes its HTTP challenges.

use ebb_api::{
    config::{CERT_MANAGER_CLASS, Reader, rules},
    faults::Faults,
    ingress::{CHALLENGES, HttpPath, Tls},
    keys, names,
    status::{Condition, ConditionStatus, Status},
};
use ebb_kube::{
    Key, Kind,
    dynamic::{Selector, Subscription, WatchScope},
    managed::{
        Desired, ManagedObjects, {self},
    },
};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::exposure;
use crate::context::Context;

const NOT_ENABLED: &str = "TLSNotEnabled";
const SOLVER_PORT: u16 = 8089;

pub struct Provision {
    /// For the hosts whose certificates have been issued.
    pub tls: Vec<Tls>,
    /// By host.
    pub challenges: Vec<(String, HttpPath)>,
    pub condition: Condition,
}

impl Provision {
    pub fn none() -> Self {
        let condition = Condition::new(ConditionStatus::True, NOT_ENABLED, "No certificate is issued for this.");
        Self { tls: Vec::new(), challenges: Vec::new(), condition }
    }

    pub fn covers(&self, host: &str) -> bool {
        self.tls.iter().any(|tls| tls.covers(host))
    }
}

/// `wanted` has each host with the name of its Certificate and Secret. `last` is what the owner last said of them.
pub async fn provide(
    context: &Context,
    subscription: &Subscription,
    owner: &impl Kind,
    mut wanted: Vec<(String, String)>,
    last: &Condition,
) -> anyhow::Result<Provision> {
    let (config, own, mut provision) = (context.cluster.config(), Key::of(owner), Provision::none());
    let is_off = Reader::new(owner.annotations(), &Faults::default().root()).get(keys::DISABLE_TLS.0, rules::BOOLEAN)
        == Some(true);
    wanted.retain(|_| config.network.issues_certificates && !is_off);
    if wanted.is_empty() && (last.reason == NOT_ENABLED || *last == Condition::default()) {
        return Ok(provision);
    }
    let class = keys::CERTIFICATE_CLASS.get(owner.annotations()).unwrap_or(&config.network.certificate_class);
    let unable = match &config.issuer {
        _ if class != CERT_MANAGER_CLASS => {
            Some(format!("The certificate class must be {CERT_MANAGER_CLASS}, not {class:?}."))
        }
        None => Some("external-domain-tls is on, but config-certmanager has no issuerRef.".into()),
        Some(_) => None,
    };
    if let Some(message) = unable.filter(|_| !wanted.is_empty()) {
        return Ok(Provision { condition: Condition::failed("CertificateProvisionFailed", message), ..provision });
    }

    let kind = ("cert-manager.io/v1".to_owned(), "Certificate".to_owned());
    let certificates = wanted.iter().map(|(host, name)| {
        let metadata =
            json!({"namespace": own.namespace, "name": name, "ownerReferences": [owner.controller_owner_ref(&())]});
        let spec = json!({"secretName": name, "dnsNames": [host], "issuerRef": config.issuer});
        Desired::whole(json!({"apiVersion": kind.0, "kind": kind.1, "metadata": metadata, "spec": spec}))
    });
    let certificates: Vec<_> = certificates.collect();
    let managed =
        ManagedObjects { client: &context.cluster.client, subscription, owner: &owner.uid().unwrap_or_default() };
    let refusal = managed.apply(&certificates).await?;
    managed.prune(&[kind.clone()].into(), &certificates).await?;
    if wanted.is_empty() || refusal.is_some() {
        return Ok(Provision { condition: refusal.unwrap_or(provision.condition), ..provision });
    }

    provision.condition = Condition::ok();
    for (host, name) in wanted {
        let found =
            subscription.list(managed::scope(&kind), Selector::Object(own.sibling(&name))).await.unwrap_or_default();
        let certificate: Value = found.first().and_then(|found| found.parse()).unwrap_or_default();
        let ready =
            serde_json::from_value::<Status>(certificate["status"].clone()).unwrap_or_default().condition("Ready");
        let conditions = certificate["status"]["conditions"].as_array().into_iter().flatten();
        let is_current = conditions
            .into_iter()
            .all(|one| one["type"] != "Ready" || one["observedGeneration"] == certificate["metadata"]["generation"]);
        if ready.is_true() && is_current {
            provision.tls.push(Tls {
                hosts: vec![host.clone()],
                secret_name: name,
                secret_namespace: own.namespace.clone(),
            });
        } else {
            let message = format!("The Certificate {name} for {host} is not ready. {}", ready.message);
            provision.condition = match exposure::redirects(owner.annotations(), &config.network) {
                true => Condition::waiting("CertificateNotReady", message),
                // Plain HTTP serves meanwhile.
                false => Condition::new(ConditionStatus::True, "HTTPDowngrade", message),
            };
        }
        provision.challenges.extend(challenge(subscription, &own.namespace, &host).await.map(|path| (host, path)));
    }
    Ok(provision)
}

/// cert-manager answers a challenge from a Service that it labels with a checksum of the host.
async fn challenge(subscription: &Subscription, namespace: &str, host: &str) -> Option<HttpPath> {
    let scope = WatchScope { labels: "acme.cert-manager.io/http01-solver=true", ..WatchScope::of("v1", "Service") };
    let solvers = subscription.list(scope, Selector::Namespace(namespace.into())).await.ok()?;
    let checksum = adler2::adler32_slice(host.as_bytes()).to_string();
    let mut solvers = solvers.iter().filter_map(|found| found.parse::<Service>());
    let solver =
        solvers.find(|solver| solver.labels().get("acme.cert-manager.io/http-domain") == Some(&checksum))?.name_any();
    names::is_label(&solver)
        .then(|| HttpPath { path: CHALLENGES.into(), ..exposure::path_to(namespace, &solver, SOLVER_PORT) })
}
