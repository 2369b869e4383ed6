//! The proxy's metrics, collected when they are scraped.

use ebb_telemetry::metrics::{Labels, Metric, Snapshot};

use crate::proxy::Proxy;

const IN_FLIGHT: Metric = Metric::new("ebb_requests_in_flight", "Requests that pods are working on.");
const QUEUED: Metric = Metric::new("ebb_requests_queued", "Requests that wait for a pod.");

/// A revision has no series until it has had a request, since most revisions never get one.
pub fn collect(proxy: &Proxy, snapshot: &mut Snapshot) {
    proxy.unrouted.report(&Labels::default(), snapshot);
    let backends = Vec::from_iter(proxy.backends.read().values().cloned());
    for backend in backends {
        let Some(demand) = backend.demand_if_used() else { continue };
        let labels = Labels::from(&backend.labels);
        backend.counters.report(&labels, snapshot);
        snapshot.gauge(&IN_FLIGHT, &labels, demand.in_flight.into());
        snapshot.gauge(&QUEUED, &labels, demand.queued.into());
    }
}
