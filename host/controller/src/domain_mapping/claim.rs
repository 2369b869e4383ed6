//! The ClusterDomainClaim that gives a domain to one namespace.

use ebb_api::{
    domains::{ClusterDomainClaim, ClusterDomainClaimSpec},
    ingress::Visibility,
    status::Condition,
};
use ebb_kube::{Cluster, Key, indexes::host_key};
use kube::ResourceExt;

/// Labels a claim that is deleted with its DomainMapping.
const AUTOMATIC: &str = "ebb.dev/claimed-automatically";

/// Returns the condition `DomainClaimed`.
pub async fn acquire(cluster: &Cluster, key: &Key) -> anyhow::Result<Condition> {
    let Key { namespace, name } = key;
    let taken =
        || Condition::failed("DomainAlreadyClaimed", format!("The domain {name} belongs to another namespace."));
    if let Some(claim) = cluster.claims.get(&Key::new("", name)) {
        return Ok(if claim.spec.namespace == *namespace { Condition::ok() } else { taken() });
    }
    if !cluster.config().network.creates_claims.unwrap_or(cluster.environment.capabilities.creates_domain_claims) {
        let message = format!(
            "An operator must give the domain to this namespace with a ClusterDomainClaim named {name} whose \
             spec.namespace is {namespace}, or set autocreate-cluster-domain-claims in config-network."
        );
        return Ok(Condition::failed("DomainClaimFailed", message));
    }
    let users = cluster.ingresses.by_index(&host_key(name, Visibility::Public));
    if users.iter().any(|user| user.namespace().as_ref() != Some(namespace)) {
        return Ok(taken());
    }
    let mut claim = ClusterDomainClaim::new(name, ClusterDomainClaimSpec { namespace: namespace.clone() });
    claim.labels_mut().insert(AUTOMATIC.into(), "true".into());
    cluster.claims.create(&claim).await?;
    Ok(Condition::ok())
}

/// For a deleted DomainMapping. A claim that an operator has made stays.
pub async fn release(cluster: &Cluster, key: &Key) -> anyhow::Result<()> {
    let claim = cluster.claims.get(&Key::new("", &key.name));
    if let Some(claim) =
        claim.filter(|claim| claim.spec.namespace == key.namespace && claim.labels().contains_key(AUTOMATIC))
    {
        cluster.claims.delete(&claim).await?;
    }
    Ok(())
}
