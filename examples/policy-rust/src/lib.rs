//! A scaling policy: enough pods for the recent peak of load, and some to spare.

use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy, Wake};

struct Headroom {
    per_pod: f64,
    spare: u32,
}

impl Policy for Headroom {
    fn configure(parameters: &mut Parameters) -> Self {
        let per_pod = parameters.number("per-pod", 0.1..).unwrap_or(10.0);
        Self { per_pod, spare: parameters.number("spare", 0..=100).unwrap_or(1) }
    }

    fn needs(&self) -> Needs {
        Needs::history(30)
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let now = f64::from(observation.in_flight + observation.queued);
        let peak = observation.history.iter().map(|sample| sample.concurrency.into()).fold(now, f64::max);
        if peak == 0.0 {
            return Ok(Decision::pods(0, "no requests").with_wake(Wake::Idle));
        }
        let pods = (peak / self.per_pod).ceil() as u32 + self.spare;
        Ok(Decision::pods(pods, format!("a peak of {peak:.1} requests, and {} to spare", self.spare)))
    }
}

autoscaler::export!(Headroom);

#[cfg(test)]
mod tests {
    use ebb_sdk::autoscaler::{Scale, Settings};

    use super::*;

    #[test]
    fn covers_the_peak_with_pods_to_spare() {
        let policy: Headroom = autoscaler::configure(&Settings::with(&[("per-pod", "5"), ("spare", "2")])).unwrap();
        let decide = |queued| policy.decide(&Observation { queued, ..Observation::default() }).unwrap().scale;
        assert_eq!([decide(11), decide(0)], [Scale::Pods(5), Scale::Pods(0)]);
    }
}
