//! Turns samples and the queue into numbers of pods.

use ebb_sdk::autoscaler::{Observation, Sample};

use crate::config::{Aggregation, Config, Metric};

/// The latest `seconds` samples, or all if there are fewer.
pub fn latest(samples: &[Sample], seconds: u64) -> &[Sample] {
    &samples[samples.len().saturating_sub(seconds.try_into().unwrap_or(usize::MAX))..]
}

/// Looks at both metrics: a long request arrives in one second only, and a short one may round to no concurrency.
pub fn is_busy(sample: &Sample) -> bool {
    sample.concurrency > 0.0 || sample.requests > 0.0
}

/// The metric's average over a window of `seconds`. A window that is not yet full is not diluted.
pub fn average(config: &Config, samples: &[Sample], seconds: u32) -> f64 {
    let decay = match config.aggregation {
        Aggregation::Linear => 1.0,
        Aggregation::WeightedExponential => 0.0001_f64.powf(1.0 / f64::from(seconds)).min(0.8),
    };
    let (sum, weights) = latest(samples, seconds.into()).iter().fold((0.0, 0.0), |(sum, weights), sample| {
        let value = match config.metric {
            Metric::Concurrency => sample.concurrency,
            Metric::Rps => sample.requests,
        };
        (sum * decay + f64::from(value.max(0.0)), weights * decay + 1.0)
    });
    if weights > 0.0 { sum / weights } else { 0.0 }
}

/// The pods that carry `load` at the target.
pub fn pods_for(config: &Config, load: f64) -> u32 {
    round_up(load / config.target)
}

/// The pods for all present requests, while any of them waits.
pub fn pods_for_queue(config: &Config, observation: &Observation) -> u32 {
    let requests = observation.in_flight.saturating_add(observation.queued);
    match (config.metric, observation.settings.container_concurrency) {
        _ if observation.queued == 0 => 0,
        (Metric::Concurrency, _) => pods_for(config, requests.into()).max(1),
        (Metric::Rps, 0) => 1,
        (Metric::Rps, slots) => requests.div_ceil(slots),
    }
}

/// Forgives rounding error, in samples above all, which would cost a pod at an exact multiple of the target.
pub fn round_up(pods: f64) -> u32 {
    (pods * (1.0 - f64::from(f32::EPSILON))).ceil() as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::config;

    #[test]
    fn averages() {
        const WEIGHTED: &str = "metric-aggregation-algorithm=weighted-exponential";
        for (annotations, values, seconds, expected) in [
            ("", &[][..], 60, 0.0),
            ("", &[8.0], 60, 8.0),
            ("", &[9.0, 0.0, 3.0], 60, 4.0),
            ("", &[9.0, 0.0, 3.0], 2, 1.5),
            ("", &[f32::NAN, -3.0, 3.0], 60, 1.0),
            ("metric=rps", &[9.0, 0.0, 3.0], 60, 40.0),
            (WEIGHTED, &[8.0], 60, 8.0),
            // Each second weighs 0.8 of the next in a long window, and 0.1 in one of four seconds.
            (WEIGHTED, &[0.0, 9.0], 60, 5.0),
            (WEIGHTED, &[0.0, 11.0], 4, 10.0),
        ] {
            let samples: Vec<_> =
                values.iter().map(|&value| Sample { concurrency: value, requests: value * 10.0 }).collect();
            let average = average(&config(annotations, "", 0), &samples, seconds);
            assert!((average - expected).abs() < 1e-9, "{annotations} {values:?}: {average}");
        }
    }

    #[test]
    fn an_exact_multiple_of_the_target_costs_no_extra_pod() {
        let config = config("target=1", "", 0);
        for (load, pods) in [(0.0_f32, 0), (1e-9, 1), (4.9, 7), (4.901, 8), (f32::INFINITY, u32::MAX)] {
            assert_eq!(pods_for(&config, load.into()), pods, "{load}");
        }
    }
}
