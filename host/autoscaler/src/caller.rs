//! Gives a policy its observation and calls it, and gathers the inputs of the plan that follows.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use ebb_api::Entries;
use ebb_plugins::policies::PolicyPlugin;
use ebb_policy::{Readings, Recommendation};
use ebb_sandbox::autoscaler::{Bounds, Needs, Observation, Pods, Policy};

use crate::{
    context::Context,
    entry::{Entry, ShadowSession},
    plan::{CallOutcome, Inputs},
    queries::{Queries, QueryPoller},
    reservations::Reservations,
    snapshot::Snapshot,
    source::RevisionSource,
    usage::{Reader, Usages},
};

/// A policy that takes longer would delay the other revisions in a batch.
const MAX_QUICK_CALL: Duration = Duration::from_millis(100);

const NO_HPAS: &str = "it hands over to a HorizontalPodAutoscaler, and only Kubernetes has those";

/// In its methods, `plugin` is `None` if the revision names a Plugin that does not exist.
pub struct PolicyCaller {
    pub context: Arc<Context>,
    pub poller: Arc<QueryPoller>,
    pub reservations: Arc<Reservations>,
    pub usages: Arc<Usages>,
}

impl PolicyCaller {
    /// Leaves the recommendation in the entry's state. Blocks.
    pub fn call_live(
        &self,
        plugin: Option<&PolicyPlugin>,
        snapshot: &Snapshot,
        observation: &mut Observation,
        Entry { state, queries, responses, .. }: &mut Entry,
    ) {
        let Context { cluster, plugins, .. } = &*self.context;
        state.session.delegation_error = (!cluster.environment.capabilities.has_hpas).then_some(NO_HPAS);
        let (policy, mut has_queries) = (code(plugin), false);
        let is_waking = state.standby.is_waking(snapshot);
        let source = RevisionSource::new(&self.context, &self.usages, Reader::Live, snapshot, responses.take());
        let recommendation =
            state.session.recommend_or_fall_back(policy, &plugins.policies.kpa, observation, |needs| {
                has_queries |= !needs.queries.is_empty();
                self.read(plugin, snapshot, needs, queries, &source, is_waking)
            });
        *responses = source.subscription().filter(|_| policy.is_ok() && state.session.needs_responses());
        // A policy that is failing keeps its queries for its next try.
        if (recommendation.failure.is_none() && !has_queries) || policy.is_err() {
            *queries = Queries::default();
        }
        state.recommendation = Some(recommendation);
    }

    /// A shadow has no fallback. Blocks.
    pub fn call_shadow(
        &self,
        plugin: Option<&PolicyPlugin>,
        snapshot: &Snapshot,
        observation: &mut Observation,
        ShadowSession { session, queries, responses }: &mut ShadowSession,
        is_waking: bool,
    ) -> anyhow::Result<Recommendation> {
        let source = RevisionSource::new(&self.context, &self.usages, Reader::Shadow, snapshot, responses.take());
        let policy = code(plugin).map_err(|cause| anyhow!("{cause}"))?;
        let mut read = |needs: &Needs| self.read(plugin, snapshot, needs, queries, &source, is_waking);
        let answer = session.recommend(policy, observation, &mut read);
        *responses = source.subscription().filter(|_| session.needs_responses());
        answer
    }

    pub fn plan_inputs(&self, snapshot: &Snapshot, entry: &Entry, call: CallOutcome) -> Inputs {
        let Context { links, warmups, .. } = &*self.context;
        // In this order, a proxy that connects in between counts as silent, not as reporting no load.
        let is_load_known = links.is_every_proxy_reporting();
        Inputs {
            is_load_known,
            load: links.observe(&snapshot.key, Inputs::history_seconds(snapshot)),
            warmup_pods: warmups.pods_for(&snapshot.key),
            query_failure: entry.queries.failure().or_else(|| self.usages.failure(snapshot)),
            reservation: snapshot.standby_mode().and_then(|_| self.reservations.outcome(&snapshot.key)),
            call,
        }
    }

    fn read(
        &self,
        plugin: Option<&PolicyPlugin>,
        snapshot: &Snapshot,
        needs: &Needs,
        queries: &mut Queries,
        source: &Arc<RevisionSource>,
        is_waking: bool,
    ) -> anyhow::Result<Readings> {
        let metrics = match plugin.filter(|_| !needs.queries.is_empty()) {
            Some(plugin) => queries.read(&self.poller, &snapshot.key, plugin, &needs.queries)?,
            None => Vec::new(),
        };
        let seconds = needs.history_seconds.min(snapshot.age().as_secs().try_into().unwrap_or(u32::MAX));
        let load = self.context.links.observe(&snapshot.key, seconds);
        let readings = Readings {
            history: load.history,
            in_flight: load.in_flight,
            queued: load.queued,
            metrics,
            revision: source.clone(),
        };
        Ok(if is_waking { readings.during_wake() } else { readings })
    }
}

pub fn outcome_after(duration: Duration) -> CallOutcome {
    if duration < MAX_QUICK_CALL { CallOutcome::Quick } else { CallOutcome::Slow }
}

/// The call fills in the readings and the state.
pub fn observation(
    plugin: Option<&PolicyPlugin>,
    snapshot: &Snapshot,
    annotations: &Entries,
    startup_ms: Option<u32>,
) -> Observation {
    let Snapshot { target, bounds, .. } = snapshot;
    let (config, limit) = (&snapshot.config.autoscaler, snapshot.revision.spec.concurrency_limit());
    let starting = if snapshot.standby().is_some() { 0 } else { target.starting() };
    Observation {
        now_ms: snapshot.now.as_millisecond().unsigned_abs(),
        settings: match plugin {
            Some(plugin) => plugin.settings(config, annotations, limit),
            None => ebb_policy::settings(config, &Entries::new(), annotations, limit),
        },
        pods: Pods { ready: snapshot.awake(), starting, desired: snapshot.desired(), startup_ms },
        bounds: Bounds { min: bounds.min, max: bounds.max },
        reachable: snapshot.is_reachable(),
        history: Vec::new(),
        in_flight: 0,
        queued: 0,
        metrics: Vec::new(),
        state: Vec::new(),
    }
}

/// May block, to compile a bundled policy.
fn code(plugin: Option<&PolicyPlugin>) -> Result<&Arc<Policy>, &str> {
    plugin.map_or(Err("there is no Plugin of that name"), PolicyPlugin::policy)
}
