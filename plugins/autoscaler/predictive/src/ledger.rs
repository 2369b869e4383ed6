//! What `kpa` would have spent on a revision, against what this policy has spent.
//!
//! The balance gains `kpa`'s pod time with the extra cost on top, and loses the policy's own. A pod that `kpa` would
//! not have runs only while the balance lasts. Where `kpa`'s pod time is uncertain, the ledger takes the least.

use ebb_sdk::autoscaler::Observation;

use crate::{activity::Load, forecast::MIN_STAY_MS};

/// The limit on savings, so that a busy month does not pay for an idle week. It also limits debt.
pub const MAX_BALANCE_MS: i64 = 3_600_000;

/// How much later than the ledger reckons `kpa` may remove a pod, since it sees whole seconds and decides every two.
const KPA_LAG_MS: u64 = 4000;

/// Left unspent, since the call that removes a pod may come late.
const MARGIN_MS: i64 = 1000;

#[derive(Clone, Copy)]
pub struct Terms {
    /// The share of `kpa`'s pod time that may be spent on top of it.
    pub extra_cost: f64,
    /// How long `kpa` keeps its last pod after the last request.
    pub keep_alive_ms: u64,
}

/// Times are milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ledger {
    /// In pod-milliseconds.
    pub balance_ms: i64,
    /// The balance covers the time until this.
    pub settled_ms: u64,
    /// The count since then.
    pub pods: u32,
    /// The highest count for recent load. It fades with each burst.
    pub peak_pods: u32,
    /// When `kpa` would remove its last pod.
    pub kpa_until_ms: u64,
    /// When the present load met a cold start that it might not have met with `kpa`, or 0.
    pub added_start_ms: u64,
}

impl Ledger {
    /// Accounts for the time since the last call.
    pub fn settle(&mut self, terms: Terms, observation: &Observation) {
        let now_ms = observation.now_ms;
        let elapsed_ms = now_ms.saturating_sub(self.settled_ms);
        // The host may allow fewer pods than the policy asked for. Any that it adds, it would add for `kpa` too.
        let pods = self.pods.min(observation.pods.desired);
        let last_pod_ms = self.kpa_until_ms.saturating_sub(self.settled_ms).min(elapsed_ms);
        // Further pods are `kpa`'s own choice, unless they answer a queue that `kpa` would not have had.
        let is_added = self.settled_ms < self.added_start_ms.saturating_add(burst_ms(terms, observation));
        let further_pods = if is_added { 0 } else { pods.saturating_sub(1) };

        let kpa_ms = last_pod_ms as f64 + f64::from(further_pods) * elapsed_ms as f64;
        let change_ms = kpa_ms * (1.0 + terms.extra_cost) - f64::from(pods) * elapsed_ms as f64;
        self.balance_ms = self.balance_ms.saturating_add(change_ms as i64).clamp(-MAX_BALANCE_MS, MAX_BALANCE_MS);
    }

    /// Works out how long `kpa` would keep a pod for the latest load.
    pub fn note(&mut self, terms: Terms, load: &Load, observation: &Observation) {
        let startup_ms = u64::from(observation.pods.startup_ms.unwrap_or(0));
        let (start_ms, has_pod) = (load.start_second * 1000, observation.pods.ready > 0);
        let mut served_ms = load.end_second * 1000;
        if load.is_new {
            // Its own cold start may have kept `kpa`'s pod for one start-up time longer.
            let is_kpa_cold = start_ms > self.kpa_until_ms.saturating_add(startup_ms + KPA_LAG_MS);
            if is_kpa_cold {
                served_ms = served_ms.max(start_ms + startup_ms);
                self.peak_pods -= self.peak_pods.div_ceil(8);
            } else if !has_pod {
                self.added_start_ms = observation.now_ms;
            }
        } else if self.added_start_ms / 1000 + 1 >= load.start_second {
            // `kpa` would have been done with these requests sooner.
            served_ms = if has_pod { served_ms.saturating_sub(startup_ms) } else { 0 };
        }
        // After a step back of the clock, the old time would be credit for load that never was.
        let latest_ms = observation.now_ms + startup_ms + terms.keep_alive_ms;
        self.kpa_until_ms = self.kpa_until_ms.max(served_ms + terms.keep_alive_ms).min(latest_ms);
    }

    /// Begins the time for which a new count holds. A revision at rest is left as it is, so that the host has nothing
    /// new to store.
    pub fn open(&mut self, pods: u32, now_ms: u64) {
        if pods > 0 || self.pods > 0 || self.settled_ms < self.kpa_until_ms {
            (self.settled_ms, self.pods) = (now_ms, pods);
        }
        self.peak_pods = self.peak_pods.max(pods);
    }

    /// What the balance will be when `kpa` removes its pod, if this policy keeps one until then too.
    pub fn savings_ms(&self, terms: Terms, now_ms: u64) -> i64 {
        self.balance_ms + (self.kpa_until_ms.saturating_sub(now_ms) as f64 * terms.extra_cost) as i64
    }

    /// Until when a pod that runs from `from_ms` on is paid for, if there is none before.
    pub fn paid_until_ms(&self, terms: Terms, now_ms: u64, from_ms: u64) -> u64 {
        let income_ms = (self.kpa_until_ms.saturating_sub(now_ms) as f64 * (1.0 + terms.extra_cost)) as i64;
        let funds_ms = self.balance_ms.saturating_add(income_ms).saturating_sub(MARGIN_MS);
        from_ms.saturating_add_signed(funds_ms).max(self.kpa_until_ms)
    }

    /// Whether the balance would pay for a cold start that `kpa` would not have.
    pub fn covers_cold_start(&self, terms: Terms, observation: &Observation) -> bool {
        let startup_ms = u64::from(observation.pods.startup_ms.unwrap_or(0));
        // The request that causes the start also makes `kpa` keep its pod, which pays for a part.
        let first_pod_ms = (startup_ms + MIN_STAY_MS + 1000).saturating_sub(terms.keep_alive_ms);
        let further_pods_ms = u64::from(self.peak_pods.saturating_sub(1)) * burst_ms(terms, observation);
        let reserve_ms = first_pod_ms.saturating_add(further_pods_ms);
        self.balance_ms.max(0).unsigned_abs() >= reserve_ms
    }
}

/// How long `kpa` may keep the pods that it adds for the queue of a cold start.
fn burst_ms(terms: Terms, observation: &Observation) -> u64 {
    u64::from(observation.pods.startup_ms.unwrap_or(0)) + terms.keep_alive_ms + KPA_LAG_MS
}
