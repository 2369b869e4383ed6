//! Short ways to make and read the records of the interface.

use super::{Bounds, Decision, Needs, Observation, Pods, Query, Scale, Settings, Wake};
use crate::parameters::WorldSettings;

impl Settings {
    /// Settings with these parameters, named without their prefix. For unit tests.
    pub fn with(parameters: &[(&str, &str)]) -> Self {
        let parameters =
            parameters.iter().map(|(name, value)| (format!("{}{name}", Self::PREFIX), (*value).into())).collect();
        Self { parameters, configuration: Vec::new(), container_concurrency: 0 }
    }
}

impl Needs {
    /// Asks for so many seconds of load history, at most 3600.
    pub fn history(seconds: u32) -> Self {
        Self { history_seconds: seconds, queries: Vec::new() }
    }

    /// Also asks for a Prometheus query at one of the operator's endpoints. [`Observation::metric`] has its result.
    pub fn with_query(mut self, name: &str, endpoint: &str, expression: &str) -> Self {
        self.queries.push(Query { name: name.into(), endpoint: endpoint.into(), expression: expression.into() });
        self
    }
}

/// An idle revision at zero that a Route sends traffic to, at the Unix epoch. For unit tests.
impl Default for Observation {
    fn default() -> Self {
        Self {
            now_ms: 0,
            settings: Settings::with(&[]),
            history: Vec::new(),
            in_flight: 0,
            queued: 0,
            pods: Pods { ready: 0, starting: 0, desired: 0, startup_ms: None },
            bounds: Bounds { min: 0, max: None },
            reachable: true,
            metrics: Vec::new(),
            state: Vec::new(),
        }
    }
}

impl Observation {
    /// The latest result of a query, or `None` before the first and while it fails.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.iter().find(|(found, _)| found == name).map(|(_, value)| *value)
    }
}

impl Decision {
    /// Asks for so many pods, keeps no state, and is called again at the next tick.
    pub fn pods(count: u32, reason: impl Into<String>) -> Self {
        Self { scale: Scale::Pods(count), reason: reason.into(), state: Vec::new(), wake: Wake::Tick }
    }

    /// Passes these bytes, at most 64 KiB, to the next call.
    pub fn with_state(self, state: impl Into<Vec<u8>>) -> Self {
        Self { state: state.into(), ..self }
    }

    /// Names when to be called next.
    pub fn with_wake(self, wake: Wake) -> Self {
        Self { wake, ..self }
    }
}
