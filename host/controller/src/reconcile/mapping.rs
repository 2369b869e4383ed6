//! A DomainMapping is a claim on its domain, and a KIngress for it.

use ebb_api::{
    domains::{
        ClusterDomainClaim, ClusterDomainClaimSpec, DOMAIN_CLAIMED, DomainMapping, DomainMappingStatus,
        REFERENCE_RESOLVED, TargetKind,
    },
    ingress::{HttpPath, NOT_CONFIGURED, Tls, Traffic, Visibility},
    keys,
    serving::{Address, CERTIFICATE_PROVISIONED, INGRESS_READY},
    status::{Condition, ConditionStatus, HasConditions},
};
use ebb_kube::Key;
use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};

use super::{
    certificates::{self, Provision},
    exposure, live, retry,
};
use crate::{Controller, cluster::Cluster, ingress, observer::Interest, queue::Outcome, write::is_child};

/// Labels a claim that goes with its DomainMapping.
const AUTOMATIC: &str = "ebb.dev/claimed-automatically";

pub async fn reconcile(controller: &Controller, interest: &Interest, key: &Key) -> Outcome {
    let cluster = &controller.cluster;
    if let Some(mapping) = cluster.mappings.get(key) {
        cluster.drop_knatives_finalizers(&cluster.mappings, &mapping).await?;
    }
    let Some(mapping) = live(&cluster.mappings, key) else { return release(cluster, key).await };
    let (mut status, waiting) = (mapping.next_status(), || Condition::waiting(NOT_CONFIGURED, ""));
    let (claimed, resolved) = (claim(controller, key).await?, resolve(controller, interest, &mapping).await);
    let mut parts = [
        (DOMAIN_CLAIMED, claimed.clone()),
        (REFERENCE_RESOLVED, resolved.as_ref().err().cloned().unwrap_or_else(Condition::ok)),
        (INGRESS_READY, waiting()),
        (CERTIFICATE_PROVISIONED, waiting()),
    ];
    let mut again = (!claimed.is_true()).then_some(super::BLOCKED_RETRY);
    match resolved.ok().filter(|_| claimed.is_true()) {
        Some(target) => {
            (parts[2].1, parts[3].1, again) = publish(controller, interest, &mapping, target, &mut status).await?
        }
        None => {
            if let Some(own) = cluster.ingresses.get(key).filter(|found| is_child(&**found, &*mapping)) {
                cluster.delete(&*own).await?;
            }
            (status.url, status.address) = (Some(exposure::url(controller, &key.name, false)), None);
        }
    }
    status.common.set_conditions(mapping.metadata.generation, parts, Timestamp::now());
    cluster.report(&cluster.mappings, &*mapping, status).await?;
    Ok(again)
}

async fn claim(controller: &Controller, key: &Key) -> anyhow::Result<Condition> {
    let (cluster, Key { namespace, name }) = (&controller.cluster, key);
    let taken =
        || Condition::failed("DomainAlreadyClaimed", format!("The domain {name} belongs to another namespace."));
    if let Some(claim) = cluster.claims.get(&Key::new("", name)) {
        return Ok(if claim.spec.namespace == *namespace { Condition::ok() } else { taken() });
    }
    if !controller.settings.get().network.creates_claims.unwrap_or(controller.site.is_alone) {
        let message = format!(
            "An operator must give the domain to this namespace with a ClusterDomainClaim named {name} whose \
             spec.namespace is {namespace}, or set autocreate-cluster-domain-claims in config-network."
        );
        return Ok(Condition::failed("DomainClaimFailed", message));
    }
    let users = cluster.ingresses.related(&ingress::host_key(name, Visibility::Public));
    if users.iter().any(|user| user.namespace().as_ref() != Some(namespace)) {
        return Ok(taken());
    }
    let mut claim = ClusterDomainClaim::new(name, ClusterDomainClaimSpec { namespace: namespace.clone() });
    claim.labels_mut().insert(AUTOMATIC.into(), "true".into());
    cluster.claims.learn(Api::all(cluster.client.clone()).create(&PostParams::default(), &claim).await?);
    Ok(Condition::ok())
}

async fn release(cluster: &Cluster, key: &Key) -> Outcome {
    let claim = cluster.claims.get(&Key::new("", &key.name));
    if let Some(claim) =
        claim.filter(|claim| claim.spec.namespace == key.namespace && claim.labels().contains_key(AUTOMATIC))
    {
        let exactly = DeleteParams::default().preconditions(Preconditions { uid: claim.uid(), resource_version: None });
        match Api::<ClusterDomainClaim>::all(cluster.client.clone()).delete(&key.name, &exactly).await {
            Err(kube::Error::Api(refusal)) if refusal.is_not_found() => {}
            outcome => drop(outcome?),
        }
    }
    Ok(None)
}

/// The paths of the domain, and the cluster-local host for which it is another name.
async fn resolve(
    controller: &Controller,
    interest: &Interest,
    mapping: &DomainMapping,
) -> Result<(Vec<HttpPath>, Option<String>), Condition> {
    let (target, namespace) = (&mapping.spec.target, mapping.namespace().unwrap_or_default());
    let key = Key::new(&namespace, &target.name);
    let alias =
        || (exposure::paths_to_proxy(&namespace, Visibility::Public), Some(format!("{}.{namespace}", target.name)));
    match target.kind() {
        // The name of a Route is a core Service too, and so is that of each of its tags.
        Some(TargetKind::CoreService) if controller.cluster.routes.get(&key).is_none() => {
            match ingress::service(interest, &key).await?.is_some_and(|found| found.labels().contains_key(keys::ROUTE))
            {
                true => Ok(alias()),
                false => Ok((vec![exposure::path_to(&namespace, &target.name, 80)], None)),
            }
        }
        Some(_) => {
            match live(&controller.cluster.routes, &key).map(|route| route.next_status().routing.traffic.is_empty()) {
                Some(false) => Ok(alias()),
                Some(true) => {
                    Err(Condition::waiting("ResolveFailed", format!("{} has no ready Revision yet.", target.name)))
                }
                None => Err(Condition::failed(
                    "ResolveFailed",
                    format!("There is no {} {:?} in this namespace.", target.kind, target.name),
                )),
            }
        }
        None => Err(Condition::failed("ResolveFailed", format!("A {} cannot be mapped.", target.kind))),
    }
}

/// Returns the conditions on the KIngress and on the certificate, and when to try again.
async fn publish(
    controller: &Controller,
    interest: &Interest,
    mapping: &DomainMapping,
    (paths, alias): (Vec<HttpPath>, Option<String>),
    status: &mut DomainMappingStatus,
) -> anyhow::Result<(Condition, Condition, Option<std::time::Duration>)> {
    let (cluster, Key { namespace, name: host }) = (&controller.cluster, Key::of(mapping));
    let issued = mapping.spec.tls.is_none().then(|| (host.clone(), host.clone()));
    let last = mapping.condition(CERTIFICATE_PROVISIONED);
    let mut provision =
        certificates::provide(controller, interest, mapping, issued.into_iter().collect(), &last).await?;
    if let Some(own) = &mapping.spec.tls {
        let tls = Tls { hosts: vec![host.clone()], secret_name: own.secret_name.clone(), secret_namespace: namespace };
        let condition = Condition::new(
            ConditionStatus::True,
            "CertificateExternallyProvided",
            "The certificate is in spec.tls.secretName.",
        );
        provision = Provision { tls: vec![tls], condition, ..provision };
    }
    let url = exposure::url(controller, &host, provision.covers(&host));
    (status.url, status.address) = (Some(url.clone()), Some(Address { url }));

    let traffic = Vec::from_iter(alias.map(|alias| Traffic {
        hosts: vec![host.clone()],
        alias: Some(alias),
        ..Traffic::default()
    }));
    let rules = vec![exposure::rule(vec![host], Visibility::Public, paths)];
    let labels = super::labels(mapping, [(keys::DOMAIN_MAPPING_UID, mapping.uid().unwrap_or_default())]);
    let wanted = exposure::ingress(controller, mapping, labels, rules, &traffic, &provision)?;
    let ingress = cluster.apply(&cluster.ingresses, wanted).await?;
    let again = retry(&ingress);
    let network = ingress.map_or_else(
        |condition| condition,
        |ingress| exposure::readiness(controller, &ingress, &mut status.common.annotations),
    );
    Ok((network, provision.condition, again))
}
