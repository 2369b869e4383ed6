//! Which revisions answer for each host. Of two KIngresses that claim one host, the older has it.

use std::{collections::HashMap, sync::Arc};

use ebb_api::ingress::{EBB_CLASS, Ingress, Visibility};
use ebb_cache::Key;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{backend::Backend, listener::Side, refusal::Refusal};

#[derive(Default)]
pub struct Hosts {
    /// Each list is in order of rank.
    claims: HashMap<String, Vec<Claim>>,
    /// Each KIngress's hosts, and whether they are public.
    by_ingress: HashMap<Key, Vec<(String, bool)>>,
}

struct Claim {
    /// Whether it is public, then its age. One name may be both cluster-local and public, as `shop.app` could.
    rank: (bool, Option<Time>, Key),
    /// Percents, each with its revision unless that does not exist.
    splits: Vec<(u8, Option<Arc<Backend>>)>,
}

impl Claim {
    fn is_public(&self) -> bool {
        self.rank.0
    }

    fn ingress(&self) -> &Key {
        &self.rank.2
    }
}

impl Hosts {
    pub fn pick(&self, host: &str, side: Side) -> Result<Arc<Backend>, Refusal> {
        let claim = self.holder(host, side == Side::Public).ok_or(Refusal::UnknownHost)?;
        let mut roll = i32::from(fastrand::u8(..100));
        let chosen = claim.splits.iter().find(|(percent, _)| {
            roll -= i32::from(*percent);
            roll < 0
        });
        chosen.and_then(|(_, backend)| backend.clone()).ok_or(Refusal::NoRevision)
    }

    /// Replaces one KIngress's hosts. Returns the other KIngresses that claim any of the old or the new.
    pub fn set(&mut self, key: &Key, ingress: Option<&Ingress>, backends: &HashMap<Key, Arc<Backend>>) -> Vec<Key> {
        let mut rivals = Vec::new();
        for (host, _) in self.by_ingress.remove(key).unwrap_or_default() {
            let Some(claims) = self.claims.get_mut(&host) else { continue };
            claims.retain(|claim| claim.ingress() != key);
            rivals.extend(claims.iter().map(|claim| claim.ingress().clone()));
            if claims.is_empty() {
                self.claims.remove(&host);
            }
        }
        for (host, claim) in ingress.map(|ingress| claims(key, ingress, backends)).unwrap_or_default() {
            self.by_ingress.entry(key.clone()).or_default().push((host.clone(), claim.is_public()));
            let claims = self.claims.entry(host).or_default();
            rivals.extend(claims.iter().map(|claim| claim.ingress().clone()).filter(|rival| rival != key));
            claims.insert(claims.partition_point(|other| other.rank <= claim.rank), claim);
        }
        rivals
    }

    /// Why some host of a KIngress is not served.
    pub fn refusal(&self, key: &Key) -> Option<String> {
        self.by_ingress.get(key)?.iter().find_map(|(host, is_public)| {
            let holder = self.holder(host, *is_public)?.ingress();
            (holder != key).then(|| format!("the host {host} already belongs to {holder}; rename one of the two"))
        })
    }

    fn holder(&self, host: &str, public_only: bool) -> Option<&Claim> {
        self.claims.get(host)?.iter().find(|claim| claim.is_public() || !public_only)
    }
}

fn claims(key: &Key, ingress: &Ingress, backends: &HashMap<Key, Arc<Backend>>) -> Vec<(String, Claim)> {
    let mut claims = Vec::new();
    for traffic in ingress.traffic().unwrap_or_default() {
        let splits =
            traffic.splits.iter().map(|split| (split.percent, backends.get(&key.sibling(&split.revision)).cloned()));
        for host in &traffic.hosts {
            let is_public =
                match ingress.spec.rules.iter().find(|rule| rule.hosts.contains(host)).map(|rule| rule.visibility) {
                    // A host of another class must pass that class's gateway.
                    Some(Visibility::Public) if ingress.class() == EBB_CLASS => true,
                    Some(Visibility::ClusterLocal) if is_local_name(host, &key.namespace) => false,
                    _ => continue,
                };
            let rank = (is_public, ingress.metadata.creation_timestamp.clone(), key.clone());
            claims.push((host.clone(), Claim { rank, splits: splits.clone().collect() }));
        }
    }
    claims
}

fn is_local_name(host: &str, namespace: &str) -> bool {
    let mut labels = host.split('.').skip(1);
    labels.next() == Some(namespace) && labels.next().is_none_or(|label| label == "svc")
}
