//! A count with the load and the rule that led to it, from which the decision's reason is written.

use crate::config::{Config, Metric};

#[derive(Clone, Copy)]
pub struct Choice {
    pub pods: u32,
    basis: Basis,
    /// The last rule that changed the count.
    rule: Option<Rule>,
}

/// The load that the count started from.
#[derive(Clone, Copy)]
pub enum Basis {
    Average { average: f64, seconds: usize },
    Queue { in_flight: u32, queued: u32 },
}

#[derive(Clone, Copy)]
pub enum Rule {
    UpRate,
    DownRate,
    Activation,
    Panic,
    RecentQueue,
    Delay,
    IncompleteHistory,
    InUse,
    NewPod,
    Retention,
}

impl Choice {
    pub fn new(pods: u32, basis: Basis) -> Self {
        Self { pods, basis, rule: None }
    }

    pub fn or_higher(self, other: Self) -> Self {
        if other.pods > self.pods { other } else { self }
    }

    pub fn raise(&mut self, pods: u32, rule: Rule) {
        if pods > self.pods {
            *self = Self { pods, rule: Some(rule), ..*self };
        }
    }

    pub fn lower(&mut self, pods: u32, rule: Rule) {
        if pods < self.pods {
            *self = Self { pods, rule: Some(rule), ..*self };
        }
    }

    /// Whether time alone would lower the count. The scale-down rate waits for pods to go.
    pub fn is_held_for_a_time(&self) -> bool {
        !matches!(self.rule, None | Some(Rule::DownRate))
    }

    pub fn reason(&self, config: &Config) -> String {
        let target = short(config.target);
        let load = match (self.basis, config.metric) {
            (Basis::Average { seconds: 0, .. }, _) => "no samples yet".into(),
            (Basis::Average { average: 0.0, seconds }, _) if self.pods == 0 => format!("no requests for {seconds}s"),
            (Basis::Average { average, seconds }, Metric::Concurrency) => {
                format!("concurrency {} over {seconds}s, target {target} a pod", short(average))
            }
            (Basis::Average { average, seconds }, Metric::Rps) => {
                format!("rps {} over {seconds}s, target {target} a pod", short(average))
            }
            (Basis::Queue { in_flight, queued }, Metric::Concurrency) => {
                format!("{queued} queued and {in_flight} in flight, target {target} a pod")
            }
            (Basis::Queue { in_flight, queued }, Metric::Rps) => format!("{queued} queued and {in_flight} in flight"),
        };
        let rule = match self.rule {
            None => return load,
            Some(Rule::UpRate) => "limited by max-scale-up-rate",
            Some(Rule::DownRate) => "limited by max-scale-down-rate",
            Some(Rule::Activation) => "raised to activation-scale",
            Some(Rule::Panic) => "held in panic mode",
            Some(Rule::RecentQueue) => "held after a queue",
            Some(Rule::Delay) => "held by scale-down-delay",
            Some(Rule::IncompleteHistory) => "held until there is more history",
            Some(Rule::InUse) => "the last pod is in use",
            Some(Rule::NewPod) => "the last pod has not been ready for a whole window",
            Some(Rule::Retention) => "held by scale-to-zero-pod-retention-period",
        };
        format!("{load}; {rule}")
    }
}

/// Rounds to two decimals, without showing a little load as none.
fn short(value: f64) -> String {
    if value > 0.0 && value < 0.005 { "under 0.01".into() } else { ((value * 100.0).round() / 100.0).to_string() }
}
