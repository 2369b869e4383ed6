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
use ebb_kube::{Cluster, Key, dynamic::Subscription, owners::is_child, queue::Outcome};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    certificates::{
        Provision, {self},
    },
    exposure, retry,
};
use crate::context::Context;

/// Labels a claim that goes with its DomainMapping.
const AUTOMATIC: &str = "ebb.dev/claimed-automatically";

pub async fn reconcile(context: &Context, subscription: &Subscription, key: &Key) -> Outcome {
    let cluster = &context.cluster;
    if let Some(mapping) = cluster.mappings.get(key) {
        ebb_kube::knative::remove_finalizers(&cluster.mappings, &mapping).await?;
    }
    let Some(mapping) = cluster.mappings.get_live(key) else { return release(cluster, key).await };
    let (mut status, waiting) = (mapping.next_status(), || Condition::waiting(NOT_CONFIGURED, ""));
    let (claimed, resolved) = (claim(context, key).await?, resolve(context, subscription, &mapping).await);
    let mut parts = [
        (DOMAIN_CLAIMED, claimed.clone()),
        (REFERENCE_RESOLVED, resolved.as_ref().err().cloned().unwrap_or_else(Condition::ok)),
        (INGRESS_READY, waiting()),
        (CERTIFICATE_PROVISIONED, waiting()),
    ];
    let mut again = (!claimed.is_true()).then_some(ebb_kube::queue::BLOCKED_RETRY);
    match resolved.ok().filter(|_| claimed.is_true()) {
        Some(target) => {
            (parts[2].1, parts[3].1, again) = publish(context, subscription, &mapping, target, &mut status).await?
        }
        None => {
            if let Some(own) = cluster.ingresses.get(key).filter(|found| is_child(&**found, &*mapping)) {
                cluster.ingresses.delete(&*own).await?;
            }
            (status.url, status.address) = (Some(exposure::url(context, &key.name, false)), None);
        }
    }
    status.common.set_conditions(mapping.metadata.generation, parts, Timestamp::now());
    cluster.mappings.update_status(&*mapping, status).await?;
    Ok(again)
}

async fn claim(context: &Context, key: &Key) -> anyhow::Result<Condition> {
    let (cluster, Key { namespace, name }) = (&context.cluster, key);
    let taken =
        || Condition::failed("DomainAlreadyClaimed", format!("The domain {name} belongs to another namespace."));
    if let Some(claim) = cluster.claims.get(&Key::new("", name)) {
        return Ok(if claim.spec.namespace == *namespace { Condition::ok() } else { taken() });
    }
    if !context
        .cluster
        .config()
        .network
        .creates_claims
        .unwrap_or(context.cluster.environment.capabilities.creates_domain_claims)
    {
        let message = format!(
            "An operator must give the domain to this namespace with a ClusterDomainClaim named {name} whose \
             spec.namespace is {namespace}, or set autocreate-cluster-domain-claims in config-network."
        );
        return Ok(Condition::failed("DomainClaimFailed", message));
    }
    let users = cluster.ingresses.related(&ebb_kube::indexes::host_key(name, Visibility::Public));
    if users.iter().any(|user| user.namespace().as_ref() != Some(namespace)) {
        return Ok(taken());
    }
    let mut claim = ClusterDomainClaim::new(name, ClusterDomainClaimSpec { namespace: namespace.clone() });
    claim.labels_mut().insert(AUTOMATIC.into(), "true".into());
    cluster.claims.create(&claim).await?;
    Ok(Condition::ok())
}

async fn release(cluster: &Cluster, key: &Key) -> Outcome {
    let claim = cluster.claims.get(&Key::new("", &key.name));
    if let Some(claim) =
        claim.filter(|claim| claim.spec.namespace == key.namespace && claim.labels().contains_key(AUTOMATIC))
    {
        cluster.claims.delete(&claim).await?;
    }
    Ok(None)
}

/// The paths of the domain, and the cluster-local host for which it is another name.
async fn resolve(
    context: &Context,
    subscription: &Subscription,
    mapping: &DomainMapping,
) -> Result<(Vec<HttpPath>, Option<String>), Condition> {
    let (target, namespace) = (&mapping.spec.target, mapping.namespace().unwrap_or_default());
    let key = Key::new(&namespace, &target.name);
    let alias =
        || (exposure::paths_to_proxy(&namespace, Visibility::Public), Some(format!("{}.{namespace}", target.name)));
    match target.kind() {
        // The name of a Route is a core Service too, and so is that of each of its tags.
        Some(TargetKind::CoreService) if context.cluster.routes.get(&key).is_none() => {
            match ebb_ingress::service(subscription, &key)
                .await?
                .is_some_and(|found| found.labels().contains_key(keys::ROUTE))
            {
                true => Ok(alias()),
                false => Ok((vec![exposure::path_to(&namespace, &target.name, 80)], None)),
            }
        }
        Some(_) => {
            match context.cluster.routes.get_live(&key).map(|route| route.next_status().routing.traffic.is_empty()) {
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
    context: &Context,
    subscription: &Subscription,
    mapping: &DomainMapping,
    (paths, alias): (Vec<HttpPath>, Option<String>),
    status: &mut DomainMappingStatus,
) -> anyhow::Result<(Condition, Condition, Option<std::time::Duration>)> {
    let (cluster, Key { namespace, name: host }) = (&context.cluster, Key::of(mapping));
    let issued = mapping.spec.tls.is_none().then(|| (host.clone(), host.clone()));
    let last = mapping.condition(CERTIFICATE_PROVISIONED);
    let mut provision =
        certificates::provide(context, subscription, mapping, issued.into_iter().collect(), &last).await?;
    if let Some(own) = &mapping.spec.tls {
        let tls = Tls { hosts: vec![host.clone()], secret_name: own.secret_name.clone(), secret_namespace: namespace };
        let condition = Condition::new(
            ConditionStatus::True,
            "CertificateExternallyProvided",
            "The certificate is in spec.tls.secretName.",
        );
        provision = Provision { tls: vec![tls], condition, ..provision };
    }
    let url = exposure::url(context, &host, provision.covers(&host));
    (status.url, status.address) = (Some(url.clone()), Some(Address { url }));

    let traffic = Vec::from_iter(alias.map(|alias| Traffic {
        hosts: vec![host.clone()],
        alias: Some(alias),
        ..Traffic::default()
    }));
    let rules = vec![exposure::rule(vec![host], Visibility::Public, paths)];
    let labels = super::labels(mapping, [(keys::DOMAIN_MAPPING_UID, mapping.uid().unwrap_or_default())]);
    let wanted = exposure::ingress(context, mapping, labels, rules, &traffic, &provision)?;
    let ingress = cluster.ingresses.apply_child(wanted).await?;
    let again = retry(&ingress);
    let network = ingress.map_or_else(
        |condition| condition,
        |ingress| exposure::readiness(context, &ingress, &mut status.common.annotations),
    );
    Ok((network, provision.condition, again))
}
