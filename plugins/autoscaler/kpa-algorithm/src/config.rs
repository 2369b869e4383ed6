//! Resolves annotations, `config-autoscaler` and defaults into the values that the algorithm uses.

mod reader;
#[cfg(test)]
pub mod tests;

use std::time::Duration;

use ebb_sdk::{Fault, autoscaler::Settings};

use self::reader::{Reader, Rule, duration, number, whole_seconds};

const HOUR: Duration = Duration::from_secs(3600);
const MIN_TARGET: f64 = 0.01;
const DEFAULT_UTILIZATION: f64 = 0.7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    Concurrency,
    Rps,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aggregation {
    Linear,
    WeightedExponential,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub metric: Metric,
    pub aggregation: Aggregation,
    /// The load to aim for on each pod, with utilization applied.
    pub target: f64,
    pub stable_seconds: u32,
    pub panic_seconds: u32,
    /// The ratio of needed to ready pods at which panic begins.
    pub panic_threshold: f64,
    pub up_rate: f64,
    pub down_rate: f64,
    pub scale_down_delay_ms: u64,
    pub retention_ms: u64,
    /// The fewest pods for any load at all.
    pub activation_scale: u32,
}

const METRIC: Rule<Metric> = Rule("concurrency or rps", |text| match text {
    "concurrency" => Some(Metric::Concurrency),
    "rps" => Some(Metric::Rps),
    _ => None,
});
const AGGREGATION: Rule<Aggregation> = Rule("linear or weighted-exponential", |text| match text {
    "" | "linear" => Some(Aggregation::Linear),
    "weighted-exponential" | "weightedExponential" => Some(Aggregation::WeightedExponential),
    _ => None,
});
const TARGET: Rule<f64> = Rule("a number of at least 0.01", |text| number(text, MIN_TARGET..));
const PERCENTAGE: Rule<f64> = Rule("a number from 1 to 100", |text| number(text, 1.0..=100.0));
const FRACTION_OR_PERCENTAGE: Rule<f64> = Rule("a number above 0 and at most 100", |text| {
    number(text, f64::MIN_POSITIVE..=100.0).map(|value| if value > 1.0 { value / 100.0 } else { value })
});
const THRESHOLD: Rule<f64> = Rule("a number from 110 to 1000", |text| number(text, 110.0..=1000.0));
const POSITIVE: Rule<f64> = Rule("a number above 0", |text| number(text, f64::MIN_POSITIVE..));
const RATE: Rule<f64> = Rule("a number above 1", |text| number(text, 1.0_f64.next_up()..));
const CAPACITY: Rule<f64> = Rule("a number of at least 1", |text| number(text, 1.0..));
const BURST: Rule<f64> =
    Rule("a number of at least 0, or -1", |text| number(text, 0.0..).or_else(|| number(text, -1.0..=-1.0)));
const ACTIVATION: Rule<i32> =
    Rule("a whole number from 2 to 2147483647", |text| text.parse().ok().filter(|scale| *scale >= 2));
const WINDOW: Rule<Duration> =
    Rule("a duration from 6s to 1h, in whole seconds", |text| whole_seconds(text, Duration::from_secs(6)..=HOUR));
const DELAY: Rule<Duration> = Rule("a duration from 0s to 1h, in whole seconds", |text| whole_seconds(text, ..=HOUR));
const ANY_DELAY: Rule<Duration> = Rule("a duration of at least 0s, in whole seconds", |text| whole_seconds(text, ..));
const RETENTION: Rule<Duration> = Rule("a duration from 0s to 1h", |text| duration(text, ..=HOUR));
const ANY_RETENTION: Rule<Duration> = Rule("a duration of at least 0s", |text| duration(text, ..));
const GRACE: Rule<Duration> = Rule("a duration above 0s", |text| duration(text, Duration::from_nanos(1)..));

/// The full keys of an annotation and its aliases.
macro_rules! annotation {
    ($($name:literal),+) => {
        &[$(concat!("autoscaling.knative.dev/", $name)),+]
    };
}

impl Config {
    /// Returns every fault, and a configuration in which each faulty value counts as unset.
    pub fn read(settings: &Settings) -> (Self, Vec<Fault>) {
        let mut reader = Reader::new(settings);
        let (metric, target) = metric_and_target(&mut reader, settings.container_concurrency);
        let aggregation =
            reader.parameter(annotation!("metric-aggregation-algorithm", "metricAggregationAlgorithm"), AGGREGATION);

        // `or` evaluates its argument, so a key is checked even where an annotation overrides it.
        let window = reader.parameter(annotation!("window"), WINDOW).or(reader.key("stable-window", WINDOW));
        let panic_percentage = reader
            .parameter(annotation!("panic-window-percentage", "panicWindowPercentage"), PERCENTAGE)
            .or(reader.key("panic-window-percentage", PERCENTAGE));
        let panic_threshold = reader
            .parameter(annotation!("panic-threshold-percentage", "panicThresholdPercentage"), THRESHOLD)
            .or(reader.key("panic-threshold-percentage", POSITIVE));
        let delay = reader
            .parameter(annotation!("scale-down-delay", "scaleDownDelay"), DELAY)
            .or(reader.key("scale-down-delay", ANY_DELAY));
        let retention = reader
            .parameter(annotation!("scale-to-zero-pod-retention-period", "scaleToZeroPodRetentionPeriod"), RETENTION)
            .or(reader.key("scale-to-zero-pod-retention-period", ANY_RETENTION));

        // These tune when Knative's activator is on the request path. ebb's proxy always is.
        reader.parameter(annotation!("target-burst-capacity", "targetBurstCapacity"), BURST);
        reader.key("target-burst-capacity", BURST);
        reader.key("activator-capacity", CAPACITY);
        reader.key("scale-to-zero-grace-period", GRACE);

        let stable_seconds = window.map_or(60, |window| window.as_secs() as u32);
        let panic_seconds = (f64::from(stable_seconds) * panic_percentage.unwrap_or(10.0) / 100.0).round() as u32;
        let config = Self {
            metric,
            aggregation: aggregation.unwrap_or(Aggregation::Linear),
            target,
            stable_seconds,
            panic_seconds: panic_seconds.max(1),
            panic_threshold: panic_threshold.unwrap_or(200.0) / 100.0,
            up_rate: reader.key("max-scale-up-rate", RATE).unwrap_or(1000.0),
            down_rate: reader.key("max-scale-down-rate", RATE).unwrap_or(2.0),
            scale_down_delay_ms: delay.unwrap_or_default().as_millis() as u64,
            retention_ms: retention.unwrap_or_default().as_millis() as u64,
            activation_scale: activation_scale(&mut reader),
        };
        (config, reader.faults)
    }
}

fn metric_and_target(reader: &mut Reader, container_concurrency: u32) -> (Metric, f64) {
    const DEFAULT_KEY: &str = "container-concurrency-target-default";
    const UTILIZATION_KEY: &str = "container-concurrency-target-percentage";

    let default_rps = reader.key("requests-per-second-target-default", TARGET).unwrap_or(200.0);
    let default_concurrency = reader.key(DEFAULT_KEY, TARGET);
    let default_utilization = reader.key(UTILIZATION_KEY, FRACTION_OR_PERCENTAGE).unwrap_or(DEFAULT_UTILIZATION);
    if default_concurrency.unwrap_or(100.0) * default_utilization < MIN_TARGET {
        let key = if default_concurrency.is_some() { DEFAULT_KEY } else { UTILIZATION_KEY };
        reader.refuse(key, format!("{DEFAULT_KEY} times {UTILIZATION_KEY} must come to at least 0.01"));
    }

    let metric = reader.parameter(annotation!("metric"), METRIC);
    // A target for another policy's metric, such as a CPU percentage, says nothing about requests.
    let foreign = metric.is_none() && reader.lookup(annotation!("metric")).is_some();
    let annotated = reader.parameter(annotation!("target"), TARGET).filter(|_| !foreign);
    let utilization = reader
        .parameter(annotation!("target-utilization-percentage", "targetUtilizationPercentage"), PERCENTAGE)
        .map(|percentage| percentage / 100.0);

    let metric = metric.unwrap_or(Metric::Concurrency);
    let target = match metric {
        Metric::Rps => annotated.unwrap_or(default_rps) * utilization.unwrap_or(DEFAULT_UTILIZATION),
        Metric::Concurrency => {
            let total = match container_concurrency {
                0 => annotated.or(default_concurrency).unwrap_or(100.0),
                limit => annotated.unwrap_or(f64::INFINITY).min(limit.into()),
            };
            total * utilization.unwrap_or(default_utilization)
        }
    };
    (metric, target.max(MIN_TARGET))
}

fn activation_scale(reader: &mut Reader) -> u32 {
    const KEYS: &[&str] = annotation!("activation-scale");

    let Some(scale) = reader.parameter(KEYS, ACTIVATION) else { return 1 };
    // The host reports bounds that are not numbers.
    let bound = |keys| reader.lookup(keys).and_then(|(_, value)| value.parse::<i32>().ok()).filter(|bound| *bound > 0);
    let message = match (bound(annotation!("min-scale", "minScale")), bound(annotation!("max-scale", "maxScale"))) {
        (Some(min), _) if scale < min => format!("must be at least min-scale, which is {min}, not {scale}"),
        (_, Some(max)) if scale > max => format!("must be at most max-scale, which is {max}, not {scale}"),
        _ => return scale.unsigned_abs(),
    };
    reader.refuse(KEYS[0], message);
    1
}
