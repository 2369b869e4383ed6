//! Writes an Event when a resource becomes ready, and when it fails.

use std::sync::Arc;

use ebb_api::{
    names,
    status::{Condition, ConditionStatus, HasConditions, READY},
};
use ebb_kube::{
    Cache, Cluster, Kind,
    events::{Events, Severity},
};

/// These Events have a separate queue, so that many deployments at once do not displace the scaling loop's Events.
pub fn record(cluster: &Cluster) -> Arc<Events> {
    let events = Arc::default();
    subscribe_to(&cluster.services, &events);
    subscribe_to(&cluster.revisions, &events);
    subscribe_to(&cluster.routes, &events);
    subscribe_to(&cluster.mappings, &events);
    events
}

/// An object that is seen for the first time has not changed, so a restart repeats no Event.
fn subscribe_to<K: Kind + HasConditions>(cache: &Cache<K>, events: &Arc<Events>) {
    let events = events.clone();
    cache.subscribe(move |old, new| {
        let Some((old, new)) = old.zip(new) else { return };
        let kind = K::kind(&());
        if let Some((severity, reason, message)) = event(&kind, &old.condition(READY), new.condition(READY)) {
            let slot = format!("{}-{:.8}", kind.to_lowercase(), names::hash(&reason));
            events.add(new, &slot, severity, &reason, message);
        }
    });
}

/// A failure's message may change with every try, so only another reason makes an Event.
fn event(kind: &str, old: &Condition, new: Condition) -> Option<(Severity, String, String)> {
    match new.status {
        ConditionStatus::True if !old.is_true() => {
            Some((Severity::Normal, READY.into(), format!("The {kind} is ready.")))
        }
        ConditionStatus::False if !old.is_false() || old.reason != new.reason => {
            Some((Severity::Warning, new.reason, new.message))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_becoming_ready_and_a_new_failure_make_an_event() {
        let (good, waiting, failed) = (Condition::ok, || Condition::waiting("Slow", ""), Condition::failed);
        for (old, new, reason) in [
            (waiting(), good(), Some("Ready")),
            (good(), good(), None),
            (good(), waiting(), None),
            (waiting(), failed("Slow", ""), Some("Slow")),
            (failed("Crash", "once"), failed("Crash", "twice"), None),
            (failed("Crash", ""), failed("NoImage", ""), Some("NoImage")),
        ] {
            assert_eq!(event("Route", &old, new).map(|(_, reason, _)| reason).as_deref(), reason, "{old:?}");
        }
    }
}
