//! One rollout: all that must outlast a call, and the bounds on a strategy's answers.

use ebb_api::rollout::PodLimit;
use ebb_sandbox::rollout::{Action, Decision, Observation, Phase, Pods, Settings, Shares, Side, Strategy};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::totals::Totals;

/// It is stored in a Route's status once a second.
const MAX_STATE_BYTES: usize = 16 << 10;

const MAX_REASON_BYTES: usize = 1024;
const MAX_PODS: u32 = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Moving,
    /// The new revision has all traffic, and the strategy is still called.
    Watching,
    Finished,
    RolledBack,
}

/// Stored in the cluster, so a field can only be added. In each pair, the old revision comes first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    pub strategy: String,
    pub old: String,
    pub new: String,
    pub stage: Stage,
    /// The share that the new revision should have.
    pub percent: u8,
    /// The share that it has, which is less while the host waits for pods.
    pub served: u8,
    moved_ms: u64,
    pub limits: [PodLimit; 2],
    pub reason: String,
    /// Why the last call gave no usable answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    state: ByteString,
    pub totals: [Totals; 2],
}

/// One revision at the time of a call.
pub struct Reading {
    pub phase: Phase,
    pub message: String,
    pub pods: Pods,
    pub in_flight: u32,
    pub queued: u32,
    /// Since the last call.
    pub recent: Totals,
}

/// Calls a strategy, and checks what can be checked without a rollout. Blocks.
pub fn decide(strategy: &Strategy, observation: &Observation) -> Result<Decision, String> {
    let decision = strategy.decide(observation).map_err(|error| error.to_string())?.map_err(short_line)?;
    if decision.state.len() > MAX_STATE_BYTES {
        return Err(format!("its state has {} bytes, and may have {MAX_STATE_BYTES}", decision.state.len()));
    }
    if let Action::GoOn(Shares { percent, old_pods, new_pods }) = decision.action {
        if percent > 100 {
            return Err(format!("it asked for {percent}% of the traffic"));
        }
        if let Some(limit) = [old_pods, new_pods].iter().find(|it| it.min > it.max.unwrap_or(MAX_PODS).min(MAX_PODS)) {
            return Err(format!("it asked for {} pods, which is above its own maximum or {MAX_PODS}", limit.min));
        }
    }
    Ok(Decision { reason: short_line(decision.reason), ..decision })
}

fn short_line(text: String) -> String {
    text[..text.floor_char_boundary(MAX_REASON_BYTES)].replace(char::is_control, " ")
}

impl Rollout {
    pub fn begin(strategy: &str, old: &str, new: &str, now_ms: u64) -> Self {
        Self { strategy: strategy.into(), old: old.into(), new: new.into(), moved_ms: now_ms, ..Self::default() }
    }

    /// Another strategy goes on from the present shares, with no state.
    pub fn use_strategy(&mut self, name: &str) {
        if self.strategy != name {
            (self.strategy, self.state, self.limits) = (name.into(), ByteString::default(), Default::default());
        }
    }

    /// Whether the strategy is still called.
    pub fn is_active(&self) -> bool {
        matches!(self.stage, Stage::Moving | Stage::Watching)
    }

    /// Whether the Service's clients can notice it. Responses count from then on.
    pub fn is_under_way(&self) -> bool {
        self.percent > 0 || self.limits[0].is_set()
    }

    /// Adds the readings to the totals.
    pub fn observe(&mut self, settings: Settings, [old, new]: [Reading; 2], now_ms: u64) -> Observation {
        let side = |name: &str, percent, total: &mut Totals, reading: Reading| {
            let Reading { phase, message, pods, in_flight, queued, recent } = reading;
            total.add(&recent);
            let (recent, total) = ((&recent).into(), (&*total).into());
            Side { name: name.into(), phase, message, percent, pods, in_flight, queued, recent, total }
        };
        Observation {
            now_ms,
            settings,
            moved_ms: self.moved_ms,
            old: side(&self.old, 100_u8.saturating_sub(self.served), &mut self.totals[0], old),
            new: side(&self.new, self.served, &mut self.totals[1], new),
            state: self.state.0.clone(),
        }
    }

    /// `answer` is from [`decide`], and `new` from the observation that it was given.
    pub fn apply(&mut self, new: &Side, answer: Result<Decision, String>) {
        let Decision { action, reason, state } = match answer {
            Ok(decision) => decision,
            Err(cause) => return self.hold_after_failure(cause),
        };
        (self.reason, self.state, self.failure) = (reason, ByteString(state), None);
        let is_ready = new.phase == Phase::Ready;
        let can_serve = is_ready || (new.pods.ready > 0 && new.phase != Phase::Failed);
        let most = if can_serve { 100 } else { self.served };
        match action {
            Action::GoOn(Shares { percent, old_pods, new_pods }) => {
                (self.stage, self.percent) = (Stage::Moving, percent.min(most));
                self.limits = [old_pods, new_pods].map(|limit| PodLimit { min: limit.min, max: limit.max });
            }
            Action::Hold => {}
            Action::Watch | Action::Finish if !is_ready => self.percent = most,
            Action::Watch => (self.stage, self.percent, self.limits) = (Stage::Watching, 100, Default::default()),
            Action::Finish => self.end(Stage::Finished, 100),
            Action::RollBack => self.end(Stage::RolledBack, 0),
        }
    }

    /// A revision that has traffic must not stay without pods for as long as a plugin is broken.
    fn hold_after_failure(&mut self, cause: String) {
        (self.failure, self.percent) = (Some(cause), self.percent.min(self.served));
        for (limit, has_traffic) in self.limits.iter_mut().zip([self.percent < 100, self.percent > 0]) {
            limit.max.take_if(|max| *max == 0 && has_traffic);
        }
    }

    pub fn roll_back(&mut self, reason: &str) {
        (self.reason, self.failure) = (short_line(reason.into()), None);
        self.end(Stage::RolledBack, 0);
    }

    fn end(&mut self, stage: Stage, percent: u8) {
        (self.stage, self.percent, self.limits, self.state) = (stage, percent, Default::default(), Default::default());
    }

    /// The host has moved the traffic as the strategy asked.
    pub fn mark_served(&mut self, now_ms: u64) {
        if self.served != self.percent {
            (self.served, self.moved_ms) = (self.percent, now_ms);
        }
    }

    /// For people.
    pub fn describe(&self) -> String {
        let Self { strategy, old, new, served, totals: [before, after], .. } = self;
        let reason = self.reason.trim_end_matches('.');
        let figures = match (before.requests, after.requests) {
            (0, 0) => "No request ended meanwhile.".into(),
            _ => format!("The new Revision {after}. The old one {before}."),
        };
        match (self.stage, &self.failure) {
            (Stage::RolledBack, _) => format!("Revision {new:?} was rolled back to {old:?}: {reason}. {figures}"),
            (Stage::Finished, _) => format!("Revision {new:?} took over from {old:?}: {reason}. {figures}"),
            (_, Some(cause)) => {
                format!(
                    "Revision {new:?} stays at {served}% of the traffic, since the strategy {strategy} fails: {cause}"
                )
            }
            (_, None) => format!("Revision {new:?} has {served}% of the traffic. {strategy}: {reason}."),
        }
    }
}
