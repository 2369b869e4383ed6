//! A scaling policy: learns how many requests a pod can take at once while the 95th percentile keeps its target.

use std::time::Duration;

use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy, Wake};

/// The seconds between two adjustments, and over which the responses and the load are averaged.
const PERIOD: u32 = 10;

struct Latency {
    /// The target, less a margin.
    aim_ms: f64,
    /// How long pods stay after the load that needed them.
    hold_seconds: u32,
    most_per_pod: f64,
}

impl Policy for Latency {
    fn configure(parameters: &mut Parameters) -> Self {
        let p95 = parameters.duration("p95").unwrap_or(Duration::from_millis(500));
        let margin = parameters.number("margin", 0.0..=0.9).unwrap_or(0.05);
        let hold = parameters.duration("hold").map_or(30.0, |hold| hold.as_secs_f64());
        if !(10.0..=3600.0).contains(&hold) {
            parameters.refuse("hold", "must be from 10s to 1h");
        }
        let limit = parameters.settings().container_concurrency;
        let most_per_pod = if limit > 0 { limit.into() } else { f64::INFINITY };
        Self { aim_ms: p95.as_secs_f64() * 1000.0 * (1.0 - margin), hold_seconds: hold as u32, most_per_pod }
    }

    fn needs(&self) -> Needs {
        Needs::history(self.hold_seconds)
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let saved = String::from_utf8_lossy(&observation.state);
        let (mut per_pod, mut adjusted_ms) = match Vec::from_iter(saved.split(' ').flat_map(str::parse::<f64>))[..] {
            [1.0, per_pod, adjusted_ms] => (per_pod, adjusted_ms),
            _ => (2.0, 0.0),
        };
        let loads = Vec::from_iter(observation.history.iter().map(|sample| f64::from(sample.concurrency)));
        let span = loads.len().clamp(1, PERIOD as usize);
        let peak = loads.windows(span).map(|loads| loads.iter().sum::<f64>() / span as f64).fold(0.0, f64::max);
        let (now_ms, p95_ms) = (observation.now_ms as f64, observation.responses(PERIOD).total.percentile_ms(95.0));
        if let Some(p95_ms) = p95_ms
            && now_ms - adjusted_ms >= f64::from(PERIOD * 1000)
        {
            adjusted_ms = now_ms;
            if p95_ms > self.aim_ms {
                per_pod *= 0.8;
            } else if per_pod < peak {
                per_pod *= 1.05;
            }
        }
        // The lower limit bounds the cost of an app that is too slow however many pods it has.
        per_pod = per_pod.clamp(0.5, self.most_per_pod);
        let state = format!("1 {per_pod} {adjusted_ms}");
        if peak == 0.0 && observation.in_flight + observation.queued == 0 {
            return Ok(Decision::pods(0, "no requests").with_state(state).with_wake(Wake::Idle));
        }
        let seen = p95_ms.map_or("not known yet".into(), |p95_ms| format!("{} ms", p95_ms.ceil()));
        let reason = format!("p95 is {seen}; a peak of {} requests, {per_pod:.2} for each pod", peak.ceil());
        Ok(Decision::pods((peak / per_pod).ceil().max(1.0) as u32, reason).with_state(state))
    }
}

autoscaler::export!(Latency);

#[cfg(test)]
mod tests {
    use ebb_sdk::{
        autoscaler::{Responses, Sample, Scale, Settings},
        testing,
    };

    use super::*;

    #[test]
    fn adds_pods_while_responses_are_slow_up_to_a_limit() {
        let policy: Latency = autoscaler::configure(&Settings::with(&[("p95", "500ms")])).unwrap();
        let after = |periods: u64, app_ms: f32| {
            testing::set_responses(move |seconds| Responses::of(seconds, &[(0.0, app_ms)]));
            let history = vec![Sample { concurrency: 20.0, requests: 40.0 }];
            let (mut observation, mut scale) = (Observation { history, ..Observation::default() }, None);
            for period in 1..=periods {
                observation.now_ms = period * 10_000;
                let decision = policy.decide(&observation).unwrap();
                (observation.state, scale) = (decision.state, Some(decision.scale));
            }
            scale.unwrap()
        };
        assert_eq!([after(1, 900.0), after(99, 900.0), after(99, 100.0)], [13, 40, 1].map(Scale::Pods));
        assert_eq!(policy.decide(&Observation::default()).unwrap().scale, Scale::Pods(0));
    }
}
