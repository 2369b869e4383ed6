//! Reconciles a DomainMapping into a claim on its domain, and a KIngress.

mod claim;
#[cfg(test)]
mod tests;

use std::time::Duration;

use ebb_api::{
    domains::{DOMAIN_CLAIMED, DomainMapping, DomainMappingStatus, REFERENCE_RESOLVED, Target, TargetKind},
    faults::Faults,
    ingress::{HttpPath, NOT_CONFIGURED, Tls, Traffic, Visibility},
    keys,
    routing::path_rules,
    serving::{Address, CERTIFICATE_PROVISIONED, INGRESS_READY},
    status::{Condition, ConditionStatus, HasConditions},
};
use ebb_kube::{
    Key, knative,
    owners::is_child,
    queue::{BLOCKED_RETRY, ReconcileResult},
};
use kube::ResourceExt;

use crate::{
    certificates::{self, Wanted},
    children::{inherit_labels, retry_after},
    context::Reconciliation,
    kingress,
};

const RESOLVE_FAILED: &str = "ResolveFailed";

/// Where the domain's requests go.
struct DomainRouting {
    paths: Vec<HttpPath>,
    /// For a Route or one of its tags: the cluster-local host that the domain is another name for.
    alias: Option<String>,
}

pub async fn reconcile(pass: &Reconciliation<'_>, key: &Key) -> ReconcileResult {
    let cluster = &pass.cluster;
    if let Some(mapping) = cluster.mappings.get(key) {
        knative::remove_finalizers(&cluster.mappings, &mapping).await?;
    }
    let Some(mapping) = cluster.mappings.get_live(key) else {
        return claim::release(cluster, key).await.map(|()| None);
    };
    let mut status = mapping.cloned_status();
    let (claimed, target) = (claim::acquire(cluster, key).await?, resolve(pass, key, &mapping.spec.target).await);
    let resolved = match &target {
        Ok(target) => check_paths(pass, &mapping, target).await.err().unwrap_or_else(Condition::ok),
        Err(condition) => condition.clone(),
    };
    let (ingress, certificate, requeue) = match target {
        Ok(target) if claimed.is_true() => publish(pass, &mapping, target, &mut status).await?,
        _ => {
            if let Some(ingress) = cluster.ingresses.get(key).filter(|found| is_child(&**found, &*mapping)) {
                cluster.ingresses.delete(&*ingress).await?;
            }
            (status.url, status.address) = (Some(kingress::url(cluster, &key.name, false)), None);
            let waiting = Condition::waiting(NOT_CONFIGURED, "");
            (waiting.clone(), waiting, (!claimed.is_true()).then_some(BLOCKED_RETRY))
        }
    };
    let conditions = [
        (DOMAIN_CLAIMED, claimed),
        (REFERENCE_RESOLVED, resolved),
        (INGRESS_READY, ingress),
        (CERTIFICATE_PROVISIONED, certificate),
    ];
    status.common.set_conditions(mapping.metadata.generation, conditions, pass.now);
    cluster.mappings.update_status(&*mapping, status).await?;
    Ok(requeue)
}

/// A path that leads nowhere fails the DomainMapping, but the other paths are served.
async fn check_paths(
    pass: &Reconciliation<'_>,
    mapping: &DomainMapping,
    main: &DomainRouting,
) -> Result<(), Condition> {
    let (key, faults) = (Key::of(mapping), Faults::default());
    let rules = path_rules(mapping.annotations(), &faults.root().field("metadata.annotations"));
    faults.into_result().map_err(|faults| Condition::failed(RESOLVE_FAILED, faults.to_string()))?;
    for rule in rules {
        let has_service = pass.cluster.services.get_live(&key.sibling(&rule.service)).is_some();
        let api_version = if has_service { "serving.knative.dev/v1" } else { "v1" }.into();
        let target = Target { api_version, kind: "Service".into(), name: rule.service.clone(), namespace: None };
        let problem = match resolve(pass, &key, &target).await {
            Ok(routing) if routing.alias.is_some() && main.alias.is_some() => continue,
            Ok(_) => Condition::failed(
                RESOLVE_FAILED,
                format!("There is no Knative Service, Route or tag {:?} in this namespace.", rule.service),
            ),
            Err(condition) => condition,
        };
        return Err(Condition {
            message: format!("The path {} is not served. {}", rule.prefix, problem.message),
            ..problem
        });
    }
    Ok(())
}

async fn resolve(pass: &Reconciliation<'_>, mapping: &Key, reference: &Target) -> Result<DomainRouting, Condition> {
    let (key, routes) = (mapping.sibling(&reference.name), &pass.cluster.routes);
    let (Key { namespace, name }, kind) = (&key, &reference.kind);
    match reference.kind() {
        None => return Err(Condition::failed(RESOLVE_FAILED, format!("A {kind} cannot be mapped."))),
        // The name of a Route is a core Service too, and so is that of each of its tags.
        Some(TargetKind::CoreService) if routes.get(&key).is_none() => {
            let service = ebb_ingress::service(&pass.subscription, &key).await?;
            if !service.is_some_and(|service| service.labels().contains_key(keys::ROUTE)) {
                return Ok(DomainRouting { paths: vec![kingress::path_to(namespace, name, 80)], alias: None });
            }
        }
        Some(_) => {
            let route = routes.get_live(&key);
            // A new Service has no Route yet.
            if route.is_none() && pass.cluster.services.get_live(&key).is_none() {
                return Err(Condition::failed(
                    RESOLVE_FAILED,
                    format!("There is no {kind} {name:?} in this namespace."),
                ));
            }
            if route.is_none_or(|route| route.status().is_none_or(|it| it.routing.traffic.is_empty())) {
                return Err(Condition::waiting(RESOLVE_FAILED, format!("{name} has no ready Revision yet.")));
            }
        }
    }
    let paths = kingress::paths_to_proxy(namespace, Visibility::Public);
    Ok(DomainRouting { paths, alias: Some(format!("{name}.{namespace}")) })
}

/// Returns the conditions `IngressReady` and `CertificateProvisioned`, and when to try again.
async fn publish(
    pass: &Reconciliation<'_>,
    mapping: &DomainMapping,
    DomainRouting { paths, alias }: DomainRouting,
    status: &mut DomainMappingStatus,
) -> anyhow::Result<(Condition, Condition, Option<Duration>)> {
    let (cluster, Key { namespace, name: host }) = (&pass.cluster, Key::of(mapping));
    let wanted = Wanted { name: host.clone(), hosts: vec![host.clone()], visibility: Visibility::Public };
    let to_issue = Vec::from_iter(mapping.spec.tls.is_none().then_some(wanted));
    let previous = mapping.condition(CERTIFICATE_PROVISIONED);
    let mut certificates = certificates::reconcile(pass, mapping, to_issue, &previous).await?;
    if let Some(provided) = &mapping.spec.tls {
        let secret_name = provided.secret_name.clone();
        certificates.tls = vec![Tls { hosts: vec![host.clone()], secret_name, secret_namespace: namespace }];
        let message = "The certificate is in spec.tls.secretName.";
        certificates.condition = Condition::new(ConditionStatus::True, "CertificateExternallyProvided", message);
    }
    let url = kingress::url(cluster, &host, certificates.covers(&host));
    let route = cluster.routes.get(&Key::of(mapping).sibling(&mapping.spec.target.name));
    (status.url, status.address) = (Some(url.clone()), Some(Address::new(url, route.as_deref())));

    let traffic = alias.map(|alias| Traffic {
        hosts: vec![host.clone()],
        alias: Some(alias),
        paths: path_rules(mapping.annotations(), &Faults::default().root()),
        ..Traffic::default()
    });
    let rules = vec![kingress::rule(vec![host], Visibility::Public, paths)];
    let labels = inherit_labels(mapping, [(keys::DOMAIN_MAPPING_UID, mapping.uid().unwrap_or_default())]);
    let wanted = kingress::build(cluster, mapping, labels, rules, traffic.as_slice(), &certificates)?;
    let ingress = cluster.ingresses.apply_child(wanted).await?;
    let ready = match &ingress {
        Ok(ingress) => kingress::readiness(pass, ingress, &mut status.common.annotations),
        Err(refusal) => refusal.clone(),
    };
    Ok((ready, certificates.condition, retry_after(&ingress)))
}
