//! A Service's status, from those of its Configuration and its Route.

use ebb_api::{
    rollout::{IN_PROGRESS, ROLLED_BACK, ROLLED_OUT, strategy},
    serving::{CONFIGURATIONS_READY, Configuration, PUBLIC, ROUTES_READY, Route, Service, ServiceStatus},
    status::{Condition, HasConditions},
};
use ebb_kube::{children::Child, restore::AWAITING_RESTORE};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{rollouts::Rollouts, route::REVISION_MISSING};

pub fn of(
    service: &Service,
    configuration: &Child<Configuration>,
    route: &Child<Route>,
    now: Timestamp,
) -> ServiceStatus {
    let mut status = service.cloned_status();
    if let Some(child) = configuration.as_ref().ok().and_then(|child| child.status()) {
        status.latest = child.latest.clone();
    }
    if let Some(child) = route.as_ref().ok().and_then(|child| child.status()) {
        status.routing = child.routing.clone();
        for name in [PUBLIC, ROLLED_OUT] {
            status.common.set_info_condition(name, child.common.find(name).map(|named| named.condition.clone()), now);
        }
    }

    let configured = readiness(configuration, "Configuration");
    let mut routed = readiness(route, "Route");
    let mut following = status.routing.traffic.iter().filter(|target| target.latest_revision == Some(true));
    // The Route of a manual Service may follow any Configuration.
    let is_managed = !service.spec.is_manual(&service.metadata);
    if is_managed && routed.is_true() && following.any(|target| target.revision_name != status.latest.ready) {
        routed = Condition::waiting("TrafficNotMigrated", "Traffic has not yet moved to the latest ready Revision.");
    }
    // A Route may still be failing because of an earlier template.
    if is_managed
        && routed.is_false()
        && routed.reason == REVISION_MISSING
        && configuration.as_ref().is_ok_and(|child| has_stale_failure(child, route))
    {
        routed = out_of_date("Route");
    }
    if configured.reason == AWAITING_RESTORE && routed.reason == REVISION_MISSING {
        routed = configured.clone();
    }
    // A rollback may be that of an earlier template.
    let newest = configuration.as_ref().ok().and_then(|child| child.ready()).and(status.latest.created.as_ref());
    let is_withdrawn = |route: &Route| newest.is_some_and(|newest| Rollouts::of(route).has_withdrawn(newest));
    if is_managed && routed.reason == ROLLED_BACK && !route.as_deref().is_ok_and(is_withdrawn) {
        routed = out_of_date("Route");
    }
    // A strategy's account includes that of the new Revision, so it wins a tie.
    let is_rollout = strategy(service.annotations()).is_some() && [IN_PROGRESS, ROLLED_BACK].contains(&&*routed.reason);
    let mut parts = [(CONFIGURATIONS_READY, configured), (ROUTES_READY, routed)];
    parts.rotate_left(is_rollout.into());
    status.common.set_conditions(service.metadata.generation, parts, now);
    status
}

/// Whether a Route that only follows this Configuration has yet to see that the Configuration has recovered.
fn has_stale_failure(configuration: &Configuration, route: &Child<Route>) -> bool {
    !configuration.has_failed()
        && route.as_ref().is_ok_and(|route| route.spec.traffic.iter().all(|target| target.revision().is_none()))
}

fn readiness(child: &Child<impl HasConditions>, kind: &str) -> Condition {
    child.as_ref().map_or_else(Condition::clone, |child| child.ready().unwrap_or_else(|| out_of_date(kind)))
}

pub fn out_of_date(kind: &str) -> Condition {
    Condition::waiting("OutOfDate", format!("The {kind} has not yet caught up with the latest change."))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ebb_api::status::{ConditionStatus, READY};
    use serde_json::{Value, json};

    use super::*;

    fn child<K: serde::de::DeserializeOwned>(observed: i64, ready: (&str, &str), mut status: Value) -> Child<K> {
        status["observedGeneration"] = observed.into();
        status["conditions"] = json!([{"type": READY, "status": ready.0, "reason": ready.1}]);
        Ok(Arc::new(
            serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": {}, "status": status})).unwrap(),
        ))
    }

    #[test]
    fn service_is_ready_only_when_traffic_has_reached_its_latest_revision() {
        let (good, missing) = (("True", ""), ("False", "RevisionMissing"));
        for (observed, configured, routed, served, expected, reason) in [
            (2, good, good, "new", ConditionStatus::True, ""),
            (1, good, good, "new", ConditionStatus::Unknown, "OutOfDate"),
            (2, good, good, "old", ConditionStatus::Unknown, "TrafficNotMigrated"),
            (2, ("False", "RevisionFailed"), missing, "old", ConditionStatus::False, "RevisionFailed"),
            (2, ("Unknown", "Deploying"), missing, "old", ConditionStatus::Unknown, "Deploying"),
            (2, ("Unknown", "AwaitingRestore"), missing, "old", ConditionStatus::Unknown, "AwaitingRestore"),
        ] {
            let configuration = child(observed, configured, json!({"latestReadyRevisionName": "new"}));
            let route = child(2, routed, json!({"traffic": [{"revisionName": served, "latestRevision": true}]}));
            let ready = of(&Service::default(), &configuration, &route, Timestamp::UNIX_EPOCH).common.condition(READY);
            assert_eq!((ready.status, ready.reason.as_str()), (expected, reason));
        }
    }
}
