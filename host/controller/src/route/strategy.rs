//! Begins the rollouts of a Route that has `ebb.dev/rollout`, and calls their strategy.

mod backup;
mod choice;
mod limits;
mod readings;
mod status;
mod targets;

use std::time::Duration;

use ebb_api::{
    rollout::strategy,
    serving::{Route, RouteStatus, TrafficTarget},
    status::HasConditions,
};
use ebb_kube::{Key, queue::soonest};
use ebb_link_server::ResponseSubscription;
use ebb_rollout::{Rollout, Stage};
use ebb_sandbox::rollout::{Action, Decision, Observation, Phase, Settings};
use kube::ResourceExt;

pub use self::{
    backup::record_withdrawals,
    status::{progress, report_outcome, withdrawal},
    targets::{return_traffic, split},
};
use crate::{
    context::Reconciliation,
    revision::trial,
    rollout_meters::{Meter, Meters},
    rollouts::Rollouts,
};

const CALL_INTERVAL: Duration = Duration::from_secs(1);

/// While requests may be waiting for a pod that the strategy has yet to allow.
const URGENT_CALL_INTERVAL: Duration = Duration::from_millis(250);

/// While nothing happens. Load, or a change to a Revision, brings a call at once.
const IDLE_CALL_INTERVAL: Duration = Duration::from_secs(60);

/// A write of the Route's status queues the Route again, and must not lead to another call and another write.
const MIN_CALL_INTERVAL: Duration = Duration::from_millis(200);

/// A response is reported within this many seconds of its end.
const REPORT_DELAY_SECONDS: u32 = 4;

/// Also returns when to call again. `served` is the traffic in the status.
pub async fn advance(
    pass: &Reconciliation<'_>,
    route: &Route,
    served: &[TrafficTarget],
) -> (Rollouts, Option<Duration>) {
    let (cluster, key) = (&pass.cluster, Key::of(route));
    let (mut meters, mut kept) = (pass.rollout_meters.take(&key), Meters::new());
    let (mut rollouts, mut next_call) = (Rollouts::of(route), None);
    let Some(name) = strategy(route.annotations()) else { return (rollouts, None) };
    if served.is_empty() {
        backup::restore(cluster, route, &mut rollouts);
    }
    rollouts = choice::current(cluster, route, served, rollouts, now_ms(pass));

    for rollout in rollouts.0.values_mut().filter(|rollout| rollout.is_active()) {
        rollout.use_strategy(name);
        let mut meter = meters.remove(&rollout.new).unwrap_or_default();
        let since_call = meter.called.map(|called| pass.now.duration_since(called).unsigned_abs());
        let wait = match since_call.and_then(|since| MIN_CALL_INTERVAL.checked_sub(since)) {
            Some(left) => left.max(interval(rollout)),
            None => Box::pin(call(pass, route, rollout, &mut meter)).await,
        };
        let new = cluster.revisions.get(&key.sibling(&rollout.new));
        if rollout.is_active() && rollout.served > 0 && new.is_some_and(|new| trial::has_failed(&new)) {
            rollout.roll_back("it keeps crashing, and has answered no request");
        }
        if rollout.is_active() {
            if rollout.is_under_way() && meter.responses.is_none() {
                let subscribe = |name| ResponseSubscription::new(&pass.links, &key.sibling(name));
                meter.responses = Some([&rollout.old, &rollout.new].map(subscribe));
            }
            kept.insert(rollout.new.clone(), meter);
            next_call = soonest([next_call, Some(wait)]);
        }
    }
    pass.rollout_meters.put(key, kept);
    (rollouts, next_call)
}

/// Puts the rollouts in `status`, whose traffic is final. `has_moved` says that it is the traffic that they ask for.
/// Returns when a limit on pods may end.
pub fn store(
    pass: &Reconciliation,
    route: &Route,
    rollouts: &mut Rollouts,
    has_moved: bool,
    status: &mut RouteStatus,
) -> Option<Duration> {
    for rollout in rollouts.0.values_mut().filter(|rollout| has_moved || rollout.percent == 0) {
        rollout.mark_served(now_ms(pass));
    }
    rollouts.write(&mut status.common.annotations);
    limits::write(pass, route, rollouts, status)
}

/// Whether traffic must move without waiting: back to an old revision, or along with the pods.
pub fn is_urgent(rollouts: &Rollouts) -> bool {
    rollouts.0.values().any(|rollout| rollout.percent < rollout.served || rollout.limits[0].is_set())
}

fn now_ms(pass: &Reconciliation) -> u64 {
    pass.now.as_millisecond().unsigned_abs()
}

fn interval(rollout: &Rollout) -> Duration {
    let has_no_pods = rollout.limits[0].max == Some(0) && rollout.served == 0;
    if has_no_pods { URGENT_CALL_INTERVAL } else { CALL_INTERVAL }
}

/// Returns when to call again.
async fn call(pass: &Reconciliation<'_>, route: &Route, rollout: &mut Rollout, meter: &mut Meter) -> Duration {
    let (key, name) = (Key::of(route), rollout.strategy.clone());
    let (plugin, readings) = (pass.plugins.strategies.get(&name), readings::read(pass, &key, rollout, meter));
    let settings = plugin.as_ref().map(|plugin| plugin.settings(route.annotations()));
    let observation = rollout.observe(
        settings.unwrap_or(Settings { parameters: Vec::new(), configuration: Vec::new() }),
        readings,
        now_ms(pass),
    );
    let answer = match plugin {
        Some(plugin) => {
            let (callee, input) = (plugin.callee.clone(), observation.clone());
            let answer = pass.plugins.calls.run(&callee, &key.namespace, move || plugin.decide(&input)).await;
            answer.unwrap_or_else(|error| Err(error.to_string()))
        }
        None => Err("`kubectl get plugins` has no rollout strategy of that name".into()),
    };
    meter.called = Some(pass.now);
    rollout
        .apply(&observation.new, answer.and_then(|decision| spare_other_traffic(pass, route, &observation, decision)));

    let is_idle = match rollout.stage {
        _ if rollout.failure.is_some() => false,
        Stage::Watching => {
            let load = pass.links.observe(&key.sibling(&rollout.new), REPORT_DELAY_SECONDS);
            load.in_flight == 0 && load.history.iter().all(|second| second.concurrency == 0.0)
        }
        _ => !rollout.is_under_way() && matches!(observation.new.phase, Phase::Preparing | Phase::Failed),
    };
    if is_idle { IDLE_CALL_INTERVAL } else { interval(rollout) }
}

/// A rollout may take pods from the old revision only if it moves all of that revision's traffic.
fn spare_other_traffic(
    pass: &Reconciliation,
    route: &Route,
    Observation { old, .. }: &Observation,
    decision: Decision,
) -> Result<Decision, String> {
    let is_limited = matches!(decision.action, Action::GoOn(shares) if shares.old_pods.max.is_some());
    let needs_old = |other: &Route| {
        let served = other.status().filter(|_| other.metadata.name != route.metadata.name);
        let mut targets = other.spec.traffic.iter().chain(served.into_iter().flat_map(|it| &it.routing.traffic));
        targets.any(|target| target.revision() == Some(&old.name) && target.percent > Some(0))
    };
    let routes = pass.cluster.routes.by_index(&Key::of(route).sibling(&old.name));
    match routes.iter().find(|other| is_limited && needs_old(other)) {
        Some(other) => Err(format!(
            "it would limit the pods of {:?}, which has other traffic from the Route {:?}",
            old.name,
            other.name_any()
        )),
        None => Ok(decision),
    }
}
