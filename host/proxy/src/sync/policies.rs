//! Works out ahead of requests whom the NetworkPolicies admit to each revision.

use std::sync::Arc;

use ebb_api::access::Isolation;
use ebb_kube::Key;

use super::caches::{Caches, namespace_key};
use crate::proxy::Proxy;

pub fn update_revision(key: &Key, caches: &Caches, proxy: &Proxy) {
    let (Some(revision), Some(backend)) = (caches.revisions.get(key), proxy.backends.read().get(key).cloned()) else {
        return;
    };
    let is_enforced = proxy.network.borrow().enforces_network_policies;
    let policies = if is_enforced { caches.policies.by_index(&namespace_key(&*revision)) } else { Vec::new() };
    let isolation = Isolation::of(&revision, policies.iter().map(Arc::as_ref));
    *backend.isolation.write() = isolation.map(Arc::new);
}

pub fn update_namespaces(is_changed: impl Fn(&String) -> bool, caches: &Caches, proxy: &Proxy) {
    let affected = Vec::from_iter(proxy.backends.read().keys().filter(|key| is_changed(&key.namespace)).cloned());
    affected.iter().for_each(|key| update_revision(key, caches, proxy));
}
