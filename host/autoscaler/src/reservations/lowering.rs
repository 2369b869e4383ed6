//! Works out how far Kubernetes lets the requests of a pod in standby fall. Amounts are in billionths.

use std::collections::BTreeMap;

use ebb_api::{
    quantity::{limit, nanos},
    standby::Mode,
    status::Condition,
};
use k8s_openapi::{
    api::core::v1::{Container, LimitRange, Pod, PodSpec},
    apimachinery::pkg::api::resource::Quantity,
};

use super::requests::{self, Requests};

const THOUSANDTH: u128 = 1_000_000;
const ONE: u128 = 1000 * THOUSANDTH;

struct Resource {
    name: &'static str,
    /// A lowered request is a whole number of these.
    unit: u128,
    suffix: &'static str,
    /// In units. With no request at all, a pod could fall to another QoS class.
    least: u128,
}

const CPU: Resource = Resource { name: "cpu", unit: THOUSANDTH, suffix: "m", least: 1 };
const MEMORY: Resource = Resource { name: "memory", unit: ONE << 20, suffix: "Mi", least: 8 };

/// Why no request of this pod can be lowered.
pub fn obstacle(pod: &Pod) -> Option<Condition> {
    let shared = pod.spec.as_ref().and_then(|spec| spec.resources.as_ref());
    if shared.is_some_and(|shared| shared.requests.iter().chain(&shared.limits).any(|amounts| !amounts.is_empty())) {
        return Some(Condition::failed("PodLevelResources", "it has resources for the pod as a whole"));
    }
    let cause = "its QoS class is Guaranteed, which a resize may not change. Set a request below its limit";
    (pod.status.as_ref()?.qos_class.as_deref() == Some("Guaranteed")).then(|| Condition::failed("Guaranteed", cause))
}

/// The requests for a standby, and why they reserve more than the least, if they do.
pub fn lower(spec: &PodSpec, original: &Requests, mode: Mode, ranges: &[LimitRange]) -> (Requests, Option<Condition>) {
    let (mut lowered, mut problem) = (original.clone(), None);
    let resources: &[Resource] = if mode == Mode::Stopped { &[CPU, MEMORY] } else { &[CPU] };
    for resource in resources {
        let (shares, cause) = resource.lower(spec, original, ranges);
        for Share { container, amount, .. } in shares.iter().filter(|share| share.amount < share.original) {
            lowered.entry(container.name.clone()).or_default().insert(resource.name.into(), resource.text(*amount));
        }
        problem = problem.or(cause);
    }
    (lowered, problem)
}

/// One container's request for one resource.
struct Share<'a> {
    container: &'a Container,
    original: u128,
    amount: u128,
}

impl Resource {
    fn lower<'a>(
        &self,
        spec: &'a PodSpec,
        original: &Requests,
        ranges: &[LimitRange],
    ) -> (Vec<Share<'a>>, Option<Condition>) {
        let name = self.name;
        let mut shares = Vec::from_iter(requests::running(spec).filter_map(|container| {
            let original = nanos(original.get(&container.name)?.get(name)?)?;
            let amount = if self.restarts(container) { original } else { original.min(self.least * self.unit) };
            Some(Share { container, original, amount })
        }));
        let total = |shares: &[Share]| shares.iter().map(|share| share.amount).sum::<u128>();
        let without_ranges = total(&shares);

        for share in &mut shares {
            let floor = self.floor(ranges, "Container", limit(share.container, name));
            share.amount = share.amount.max(floor).min(share.original);
        }
        let running_limit = requests::running(spec).filter_map(|container| limit(container, name)).sum();
        let limits = requests::ended(spec).filter_map(|container| limit(container, name)).chain([running_limit]);
        let mut missing = self.floor(ranges, "Pod", limits.max()).saturating_sub(total(&shares));
        for share in &mut shares {
            let more = missing.min(share.original - share.amount);
            (share.amount, missing) = (share.amount + more, missing - more);
        }

        let total = total(&shares);
        let restarting = shares.iter().find(|share| self.restarts(share.container));
        // A node reserves the larger of an init container's request and the sum of the others.
        let larger = requests::ended(spec).find(|it| requests::request(it, name).and_then(nanos) > Some(total));
        let problem = match (restarting, larger) {
            (Some(Share { container, .. }), _) => {
                let cause = format!("a resize of {name} would restart the container {:?}", container.name);
                Some(Condition::failed("ResizePolicy", cause))
            }
            _ if total > without_ranges => {
                let cause = format!("a LimitRange lets its requests for {name} fall only to {}", self.text(total));
                Some(Condition::failed("LimitRange", cause))
            }
            (_, Some(container)) => {
                let cause = format!("the init container {:?} requests {name}, and cannot be resized", container.name);
                Some(Condition::failed("InitContainer", cause))
            }
            (None, None) => None,
        };
        (shares, problem)
    }

    fn restarts(&self, container: &Container) -> bool {
        let mut policies = container.resize_policy.iter().flatten();
        policies.any(|policy| policy.resource_name == self.name && policy.restart_policy == "RestartContainer")
    }

    /// The lowest request that the rules for a `Container` or a `Pod` with this limit allow.
    fn floor(&self, ranges: &[LimitRange], kind: &str, limit: Option<u128>) -> u128 {
        let read = |amounts: &Option<BTreeMap<String, Quantity>>| nanos(&amounts.as_ref()?.get(self.name)?.0);
        let rules = ranges.iter().filter_map(|range| range.spec.as_ref()).flat_map(|spec| &spec.limits);
        let floors = rules.filter(|rule| rule.type_ == kind).flat_map(|rule| {
            let ratio = read(&rule.max_limit_request_ratio).filter(|ratio| *ratio > 0);
            [read(&rule.min), limit.zip(ratio).map(|(limit, ratio)| self.floor_by_ratio(limit, ratio))]
        });
        floors.flatten().max().unwrap_or(0).next_multiple_of(self.unit)
    }

    fn floor_by_ratio(&self, limit: u128, ratio: u128) -> u128 {
        let ratio = ratio.div_ceil(THOUSANDTH);
        let floor = limit.saturating_mul(1000).div_ceil(ratio).next_multiple_of(self.unit);
        // The API server compares in floating point, by which an exact ratio may be too high.
        let observed = (limit / THOUSANDTH) as f64 / (floor / THOUSANDTH) as f64;
        if observed * 1000.0 > ratio as f64 { floor + self.unit } else { floor }
    }

    fn text(&self, amount: u128) -> String {
        format!("{}{}", amount.div_ceil(self.unit), self.suffix)
    }
}
