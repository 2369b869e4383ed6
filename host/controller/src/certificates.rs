//! Has cert-manager issue a certificate for each public host and for the cluster-local hosts of each name, and routes
//! its HTTP challenges.

#[cfg(test)]
mod tests;

use ebb_api::{
    Entries,
    config::{CERT_MANAGER_CLASS, Config, Issuer, LOCAL_ISSUER, Network, REDIRECTS, Reader, rules},
    faults::Faults,
    ingress::{Tls, Visibility},
    keys, names,
    status::{Condition, ConditionStatus, READY, Status},
};
use ebb_kube::{
    Key, Kind,
    dynamic::{KindName, Selector, Subscription, WatchScope},
    managed::{self, Desired, ManagedObjects},
};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::context::Reconciliation;

pub const SOLVER_PORT: u16 = 8089;

const NOT_ENABLED: &str = "TLSNotEnabled";

/// A certificate to ask for, if the settings give hosts of its visibility any.
pub struct Wanted {
    /// Of the Certificate and of its Secret.
    pub name: String,
    pub hosts: Vec<String>,
    pub visibility: Visibility,
}

/// The state of one Route's or DomainMapping's certificates.
pub struct Certificates {
    /// For the hosts whose certificates have been issued.
    pub tls: Vec<Tls>,
    /// Each host that has an HTTP challenge open, with the name of the core Service that answers it.
    pub solvers: Vec<(String, String)>,
    /// `CertificateProvisioned`.
    pub condition: Condition,
}

impl Certificates {
    pub fn not_enabled() -> Self {
        Self::none(Condition::new(ConditionStatus::True, NOT_ENABLED, "No certificate is issued for this."))
    }

    fn none(condition: Condition) -> Self {
        Self { tls: Vec::new(), solvers: Vec::new(), condition }
    }

    fn worsen(&mut self, condition: Condition) {
        if condition.status <= self.condition.status {
            self.condition = condition;
        }
    }

    pub fn covers(&self, host: &str) -> bool {
        self.tls.iter().any(|tls| tls.covers(host))
    }
}

/// `previous` is the owner's stored condition.
pub async fn reconcile(
    pass: &Reconciliation<'_>,
    owner: &impl Kind,
    mut wanted: Vec<Wanted>,
    previous: &Condition,
) -> anyhow::Result<Certificates> {
    let (config, key, subscription) = (pass.cluster.config(), Key::of(owner), &pass.subscription);
    let is_disabled =
        Reader::new(owner.annotations(), &Faults::default().root()).get(keys::DISABLE_TLS.0, rules::BOOLEAN);
    wanted.retain(|one| match one.visibility {
        Visibility::Public => config.network.issues_certificates && is_disabled != Some(true),
        Visibility::ClusterLocal => config.network.has_local_tls,
    });
    // With nothing to create or to delete, no watch of Certificates starts.
    if wanted.is_empty() && (previous.reason == NOT_ENABLED || *previous == Condition::default()) {
        return Ok(Certificates::not_enabled());
    }

    let (api_version, kind) = certificate_kind();
    let (mut certificates, mut desired) = (Certificates::none(Condition::ok()), Vec::new());
    // A fault in the settings for one visibility leaves the certificates of the other in use.
    wanted.retain(|Wanted { name, hosts, visibility }| {
        let issuer = issuer(owner.annotations(), &config, *visibility);
        let issuer =
            issuer.map_err(|cause| certificates.worsen(Condition::failed("CertificateProvisionFailed", cause)));
        let Ok(issuer) = issuer else { return false };
        let metadata =
            json!({"namespace": key.namespace, "name": name, "ownerReferences": [owner.controller_owner_ref(&())]});
        let spec = json!({"secretName": name, "dnsNames": hosts, "issuerRef": issuer});
        desired
            .push(Desired::whole(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})));
        true
    });
    let managed =
        ManagedObjects { client: &pass.cluster.client, subscription, owner: &owner.uid().unwrap_or_default() };
    let refusal = managed.apply(&desired).await?;
    if certificates.condition.is_true() {
        managed.prune(&[certificate_kind()].into(), &desired).await?;
        if wanted.is_empty() {
            return Ok(Certificates::not_enabled());
        }
    }
    if let Some(mut refusal) = refusal {
        if wanted.iter().any(|one| one.visibility == Visibility::ClusterLocal) {
            refusal.message += " cluster-local-domain-tls in config-network needs Certificates of cert-manager.";
        }
        return Ok(Certificates::none(refusal));
    }

    for Wanted { name, hosts, visibility } in wanted {
        let (host, is_public) = (hosts.last().cloned().unwrap_or_default(), visibility == Visibility::Public);
        if let Err(cause) = check_issued(subscription, key.sibling(&name)).await {
            let message = format!("The Certificate {name} for {host} is not ready. {cause}");
            certificates.worsen(match is_public && !redirects_to_https(owner.annotations(), &config.network) {
                // Plain HTTP serves meanwhile.
                true => Condition::new(ConditionStatus::True, "HTTPDowngrade", message),
                false => Condition::waiting("CertificateNotReady", message),
            });
        } else {
            certificates.tls.push(Tls { hosts, secret_name: name, secret_namespace: key.namespace.clone() });
        }
        if is_public {
            let solver = find_solver(subscription, &key.namespace, &host).await;
            certificates.solvers.extend(solver.map(|name| (host, name)));
        }
    }
    Ok(certificates)
}

pub fn redirects_to_https(annotations: &Entries, network: &Network) -> bool {
    Reader::new(annotations, &Faults::default().root())
        .get(keys::HTTP_PROTOCOL.0, REDIRECTS)
        .unwrap_or(network.redirects)
}

fn certificate_kind() -> KindName {
    ("cert-manager.io/v1".into(), "Certificate".into())
}

fn issuer<'a>(annotations: &Entries, config: &'a Config, visibility: Visibility) -> Result<&'a Issuer, String> {
    let class = keys::CERTIFICATE_CLASS.get(annotations).unwrap_or(&config.network.certificate_class);
    if class != CERT_MANAGER_CLASS {
        return Err(format!("The certificate class must be {CERT_MANAGER_CLASS}, not {class:?}."));
    }
    match visibility {
        Visibility::Public => config
            .issuer
            .as_ref()
            .ok_or_else(|| "external-domain-tls is on, but config-certmanager has no issuerRef.".into()),
        Visibility::ClusterLocal => {
            config.local_issuer.as_ref().ok_or_else(|| format!("{LOCAL_ISSUER} in config-certmanager cannot be read."))
        }
    }
}

/// The error is cert-manager's message.
async fn check_issued(subscription: &Subscription, certificate: Key) -> Result<(), String> {
    let found = subscription.list(managed::scope(&certificate_kind()), Selector::Object(certificate)).await;
    let certificate: Value = found.unwrap_or_default().first().and_then(|found| found.parse()).unwrap_or_default();
    let ready = serde_json::from_value::<Status>(certificate["status"].clone()).unwrap_or_default().condition(READY);
    // cert-manager puts the observed generation in each condition.
    let mut conditions = certificate["status"]["conditions"].as_array().into_iter().flatten();
    let is_current = conditions
        .all(|one| one["type"] != READY || one["observedGeneration"] == certificate["metadata"]["generation"]);
    if ready.is_true() && is_current { Ok(()) } else { Err(ready.message) }
}

/// cert-manager answers a challenge from a Service that it labels with a checksum of the host.
async fn find_solver(subscription: &Subscription, namespace: &str, host: &str) -> Option<String> {
    let scope = WatchScope { labels: "acme.cert-manager.io/http01-solver=true", ..WatchScope::of("v1", "Service") };
    let solvers = subscription.list(scope, Selector::Namespace(namespace.into())).await.ok()?;
    let checksum = adler2::adler32_slice(host.as_bytes()).to_string();
    let mut solvers = solvers.iter().filter_map(|found| found.parse::<Service>());
    let solver = solvers.find(|solver| solver.labels().get("acme.cert-manager.io/http-domain") == Some(&checksum))?;
    Some(solver.name_any()).filter(|name| names::is_label(name))
}
