//! Knative's pod autoscaler as an ebb policy. `docs/autoscaling.md` describes it for users.

use ebb_kpa_algorithm::Kpa;
use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy};

struct Plain(Kpa);

impl Policy for Plain {
    fn configure(parameters: &mut Parameters) -> Self {
        Self(Kpa::configure(parameters))
    }

    fn needs(&self) -> Needs {
        self.0.needs()
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        Ok(self.0.count(observation, &observation.state, 0).into())
    }
}

autoscaler::export!(Plain);
