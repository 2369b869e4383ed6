//! A Route's annotations for affinity, rate limits and health checks.

use std::sync::Arc;

use ebb_api::{Entries, faults::Faults, routing::RoutingRules};
use ebb_kube::Key;

use crate::hashing::hash;

pub struct RouteRules {
    /// Stands for the Route at every proxy.
    pub route: u64,
    pub rules: RoutingRules,
}

impl RouteRules {
    /// `None` if there are none. A mistake, which admission refuses, leaves its rule out.
    pub fn new(route: &Key, annotations: &Entries) -> Option<Arc<Self>> {
        let rules = RoutingRules::read(annotations, &Faults::default().root());
        let hashed = || hash(&[route.namespace.as_bytes(), route.name.as_bytes()]);
        (rules != RoutingRules::default()).then(|| Arc::new(Self { route: hashed(), rules }))
    }
}
