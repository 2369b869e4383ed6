//! Asks each pod of a KIngress's gateways for each of its hosts, until all serve the current version.

mod prober;
mod request;
mod targets;

use std::sync::Arc;

use ebb_api::{ingress::Ingress, status::Condition};
use ebb_kube::Key;

use self::prober::ProbeState;
pub use self::prober::Prober;
use crate::{class::ClassResult, shared::Reconciliation, work_item::WorkItem};

/// The reason of a condition that is Unknown only because work is under way.
pub const UNINITIALIZED: &str = "Uninitialized";

/// Whether the gateways serve the KIngress. Keeps `prober` running until they do.
///
/// If `was_ready`, this version has passed before, and only a gateway that is missing altogether counts against it.
pub async fn condition(
    pass: &Reconciliation<'_>,
    ingress: &Ingress,
    result: &ClassResult,
    was_ready: bool,
    prober: &mut Option<Arc<Prober>>,
) -> Condition {
    let (previous, mut probes) = (prober.take(), Vec::new());
    let Some((input, plugin)) = result.input.as_ref().zip(result.plugin.as_ref()) else { return Condition::ok() };
    for gateway in &result.desired.gateways {
        match targets::probes(pass.subscription, gateway, input, &plugin.settings_location()).await {
            Ok(more) => probes.extend(more),
            Err(condition) if condition.is_false() || !was_ready => return condition,
            Err(_) => {}
        }
    }
    if was_ready || probes.is_empty() {
        return Condition::ok();
    }

    let (queue, item) = (pass.shared.queue.clone(), WorkItem::Ingress(Key::of(ingress)));
    let previous = previous.filter(|previous| previous.probes == probes);
    let prober = prober.insert(previous.unwrap_or_else(|| Prober::start(probes, move || queue.add(item.clone()))));
    match (prober.state(), pass.shared.xds.rejection(ingress.class())) {
        (ProbeState::Passed, _) => Condition::ok(),
        (ProbeState::Pending, _) => Condition::waiting(UNINITIALIZED, "Waiting for the gateway to serve every host."),
        (ProbeState::Failing(_), Some(cause)) => {
            Condition::failed("Rejected", format!("The gateway rejects its configuration: {cause}"))
        }
        (ProbeState::Failing(cause), None) => {
            Condition::waiting("ProbeFailed", format!("The gateway does not serve this yet: {cause}."))
        }
    }
}
