//! Scales on an outside metric, such as the length of a queue. `docs/policies.md` describes it for users.

mod state;
#[cfg(test)]
mod tests;

use std::time::Duration;

use ebb_kpa_algorithm::{Count, Kpa, MAX_PODS, round_up};
use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy};

use crate::state::Work;

const QUERY: &str = "metric";

struct Metric {
    query: String,
    endpoint: String,
    per_pod: f64,
    cool_down_ms: u64,
    kpa: Kpa,
}

impl Policy for Metric {
    fn configure(parameters: &mut Parameters) -> Self {
        let query = parameters.text("query").unwrap_or_default().to_owned();
        if query.is_empty() {
            parameters.refuse("query", "is required: a Prometheus expression that yields one number");
        }
        Self {
            query,
            endpoint: parameters.text("endpoint").unwrap_or("default").into(),
            per_pod: parameters.number("per-pod", 0.000_001..).unwrap_or(1.0),
            cool_down_ms: parameters.duration("cool-down").unwrap_or(Duration::from_secs(60)).as_millis() as u64,
            kpa: Kpa::configure(parameters),
        }
    }

    fn needs(&self) -> Needs {
        self.kpa.needs().with_query(QUERY, &self.endpoint, &self.query)
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let (mut work, kpa_state) = state::decode(&observation.state);
        // A revision that has been replaced would otherwise keep working on its successor's queue.
        let count = if observation.reachable {
            let (floor, reason, until_ms) = self.floor(&mut work, observation);
            self.kpa.count(observation, kpa_state, floor).at_least(floor, reason).waking_by(until_ms)
        } else {
            self.kpa.count(observation, kpa_state, 0)
        };
        Ok(Count { state: state::encode(work, &count.state), ..count }.into())
    }
}

impl Metric {
    /// The pods for the metric, the reason, and when that changes even if the metric does not.
    fn floor(&self, work: &mut Work, observation: &Observation) -> (u32, String, Option<u64>) {
        let Some(value) = observation.metric(QUERY).filter(|value| value.is_finite()) else {
            return (observation.pods.desired, "the metric is absent, so the count is held".into(), None);
        };
        let shown = (value * 1000.0).round() / 1000.0;
        if value > 0.0 {
            *work = Work::Present;
            let pods = round_up(value / self.per_pod).clamp(1, MAX_PODS);
            return (pods, format!("the metric is {shown}, at {} a pod", self.per_pod), None);
        }
        let ended_ms = match *work {
            Work::None => None,
            Work::Present => Some(observation.now_ms),
            Work::Ended(time_ms) => Some(time_ms.min(observation.now_ms)),
        };
        match ended_ms.filter(|ended_ms| observation.now_ms - ended_ms < self.cool_down_ms) {
            Some(ended_ms) => {
                *work = Work::Ended(ended_ms);
                (1, format!("the metric is {shown}; held by cool-down"), Some(ended_ms + self.cool_down_ms))
            }
            None => {
                *work = Work::None;
                (0, format!("the metric is {shown}"), None)
            }
        }
    }
}

autoscaler::export!(Metric);
