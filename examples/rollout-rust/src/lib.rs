//! Gives a new revision a share of the traffic for a while, and then all of it, unless too many of its requests fail.

use std::time::Duration;

use ebb_sdk::rollout::{self, Decision, Observation, Parameters, Phase, Strategy};

struct Trial {
    percent: u8,
    time: Duration,
    max_failures: u32,
}

impl Strategy for Trial {
    fn configure(parameters: &mut Parameters) -> Self {
        Self {
            percent: parameters.number("percent", 1..=99).unwrap_or(10),
            time: parameters.duration("time").unwrap_or(Duration::from_secs(60)),
            max_failures: parameters.number("max-failures", ..).unwrap_or(10),
        }
    }

    fn decide(&self, Observation { old, new, .. }: &Observation) -> Result<Decision, String> {
        let is_worse = new.total.failure_rate() > 2.0 * old.total.failure_rate();
        Ok(if new.percent == 0 && new.phase != Phase::Ready {
            Decision::hold("waiting for the new revision to be ready")
        } else if is_worse && new.total.failures > self.max_failures {
            Decision::roll_back(format!("{} requests have failed", new.total.failures))
        } else if u64::from(new.total.seconds) >= self.time.as_secs() {
            Decision::finish("its trial is over")
        } else {
            Decision::go_on(self.percent, "on trial")
        })
    }
}

rollout::export!(Trial);

#[cfg(test)]
mod tests {
    use ebb_sdk::rollout::{Action, Responses, Settings};

    use super::*;

    #[test]
    fn failures_end_the_trial() {
        let trial: Trial = rollout::configure(&Settings::with(&[("max-failures", "3")])).unwrap();
        let mut observation = Observation::default();
        assert_eq!(trial.decide(&observation), Ok(Decision::go_on(10, "on trial")));
        observation.new.total = Responses::of(20, 4, 50.0);
        assert_eq!(trial.decide(&observation).unwrap().action, Action::RollBack);
    }
}
