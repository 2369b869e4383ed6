//! Defaults, precedence and ranges. Settings are written as `key=value key=value`.

use ebb_sdk::{Entries, parse_duration};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;

const PREFIX: &str = "autoscaling.knative.dev/";

pub fn settings(annotations: &str, keys: &str, container_concurrency: u32) -> Settings {
    let entries = |prefix: &str, text: &str| -> Entries {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(key, value)| (format!("{prefix}{key}"), value.into())).collect()
    };
    Settings { parameters: entries(PREFIX, annotations), configuration: entries("", keys), container_concurrency }
}

pub fn config(annotations: &str, keys: &str, container_concurrency: u32) -> Config {
    let (config, faults) = Config::read(&settings(annotations, keys, container_concurrency));
    assert_eq!(faults, []);
    config
}

fn faulty(annotations: &str, keys: &str) -> Vec<String> {
    Config::read(&settings(annotations, keys, 0)).1.into_iter().map(|fault| fault.key).collect()
}

#[test]
fn defaults_are_knatives() {
    let expected = Config {
        metric: Metric::Concurrency,
        aggregation: Aggregation::Linear,
        target: 70.0,
        stable_seconds: 60,
        panic_seconds: 6,
        panic_threshold: 2.0,
        up_rate: 1000.0,
        down_rate: 2.0,
        scale_down_delay_ms: 0,
        retention_ms: 0,
        activation_scale: 1,
    };
    assert_eq!(config("", "", 0), expected);
    assert_eq!(config("unknown=1 min-scale=x", "_example=x max-scale=x", 0), expected);
    let without_effect = "target-burst-capacity=0 activator-capacity=1 scale-to-zero-grace-period=1h";
    assert_eq!(config("target-burst-capacity=-1", without_effect, 0), expected);
}

#[test]
fn target() {
    for (annotations, keys, container_concurrency, expected) in [
        ("", "", 10, 7.0),
        ("", "", 1000, 700.0),
        ("target=20", "", 0, 14.0),
        ("target=20", "", 10, 7.0),
        ("target=5", "", 10, 3.5),
        ("", "container-concurrency-target-default=10 container-concurrency-target-percentage=50", 0, 5.0),
        ("", "container-concurrency-target-percentage=0.5", 0, 50.0),
        ("", "container-concurrency-target-percentage=1", 0, 100.0),
        ("target-utilization-percentage=1", "container-concurrency-target-percentage=50", 0, 1.0),
        ("target=0.01 targetUtilizationPercentage=1", "", 0, 0.01),
        ("metric=rps", "container-concurrency-target-percentage=50", 10, 140.0),
        ("metric=rps", "requests-per-second-target-default=10", 0, 7.0),
        ("metric=rps target=50 target-utilization-percentage=100", "", 10, 50.0),
    ] {
        let target = config(annotations, keys, container_concurrency).target;
        assert!((target - expected).abs() < 1e-9, "{annotations} {keys}: {target}");
    }
}

#[test]
fn panic_window_is_whole_seconds_and_at_least_one() {
    for (annotations, seconds) in [("window=6s panic-window-percentage=1", 1), ("window=15s", 2), ("window=1h", 360)] {
        assert_eq!(config(annotations, "", 0).panic_seconds, seconds, "{annotations}");
    }
}

#[test]
fn kebab_case_beats_camel_case_beats_the_config_map() {
    for (kebab, camel, [low, middle, high]) in [
        ("panic-window-percentage", "panicWindowPercentage", ["20", "30", "40"]),
        ("panic-threshold-percentage", "panicThresholdPercentage", ["300", "400", "500"]),
        ("scale-down-delay", "scaleDownDelay", ["1s", "2s", "3s"]),
        ("scale-to-zero-pod-retention-period", "scaleToZeroPodRetentionPeriod", ["1s", "2s", "3s"]),
    ] {
        let key = format!("{kebab}={low}");
        let only = |value| config(&format!("{kebab}={value}"), "", 0);
        assert_ne!(only(low), only(middle));
        assert_eq!(config("", &key, 0), only(low));
        assert_eq!(config(&format!("{camel}={middle}"), &key, 0), only(middle));
        assert_eq!(config(&format!("{camel}={middle} {kebab}={high}"), &key, 0), only(high));
    }
    assert_eq!(config("", "stable-window=2m", 0).stable_seconds, 120);
    assert_eq!(config("window=10s", "stable-window=2m", 0).stable_seconds, 10);
}

#[test]
fn annotation_ranges() {
    for (name, good, bad) in [
        ("metric", "concurrency rps", "cpu RPS"),
        ("target", "0.01 1e3", "0 0.009 NaN inf ten"),
        ("target-utilization-percentage", "1 100", "0.7 101"),
        ("targetBurstCapacity", "-1 0 211", "-2 -0.5"),
        ("window", "6s 1h 1.5m", "5s 61m 6500ms 60"),
        ("panicWindowPercentage", "1 100", "0.9 101"),
        ("panic-threshold-percentage", "110 1000", "109 1001"),
        ("scale-down-delay", "0 1h", "-1s 61m 1.5s"),
        ("scale-to-zero-pod-retention-period", "0s 1.5s 1h", "-1s 61m"),
        ("activation-scale", "2 2147483647", "1 -2 2.5 2147483648"),
        ("metricAggregationAlgorithm", "linear weighted-exponential weightedExponential", "mean"),
    ] {
        for value in good.split(' ') {
            assert!(faulty(&format!("{name}={value}"), "").is_empty(), "{name}={value}");
        }
        for value in bad.split(' ') {
            assert_eq!(faulty(&format!("{name}={value}"), ""), [format!("{PREFIX}{name}")], "{value}");
        }
    }
}

#[test]
fn key_ranges() {
    for (key, good, bad) in [
        ("container-concurrency-target-default", "0.02 500", "0 0.01"),
        ("container-concurrency-target-percentage", "0.5 100", "0 101 0.00001"),
        ("requests-per-second-target-default", "0.01", "0"),
        ("target-burst-capacity", "-1 0", "-2"),
        ("stable-window", "6s 1h", "5s 2h 6.5s"),
        ("panic-window-percentage", "1 100", "0 101"),
        ("panic-threshold-percentage", "100 2000", "0 x"),
        ("max-scale-up-rate", "1.01", "1"),
        ("max-scale-down-rate", "1.01", "1"),
        ("scale-to-zero-grace-period", "1ms", "0s"),
        ("scale-to-zero-pod-retention-period", "0s 2h", "-1s"),
        ("scale-down-delay", "0s 2h", "-1s 1.5s"),
        ("activator-capacity", "1", "0.5"),
    ] {
        for value in good.split(' ') {
            assert!(faulty("", &format!("{key}={value}")).is_empty(), "{key}={value}");
        }
        for value in bad.split(' ') {
            assert_eq!(faulty("", &format!("{key}={value}")), [key], "{value}");
        }
    }
}

#[test]
fn activation_scale_lies_within_the_bounds() {
    for (bounds, faults) in [("min-scale=3 max-scale=3", 0), ("max-scale=0", 0), ("minScale=4", 1), ("max-scale=2", 1)]
    {
        assert_eq!(faulty(&format!("activation-scale=3 {bounds}"), "").len(), faults, "{bounds}");
    }
}

#[test]
fn reports_every_fault_with_its_range() {
    let (_, faults) = Config::read(&settings("target=0 window=10s", "stable-window=1s", 0));
    let faults: Vec<_> = faults.iter().map(|fault| format!("{}: {}", fault.key, fault.message)).collect();
    let expected = [
        r#"autoscaling.knative.dev/target: must be a number of at least 0.01, not "0""#,
        r#"stable-window: must be a duration from 6s to 1h, in whole seconds, not "1s""#,
    ];
    assert_eq!(faults, expected);
}

#[test]
fn another_policys_settings_count_as_unset() {
    assert_eq!(Config::read(&settings("metric=cpu target=80 window=1s", "", 0)).0, config("", "", 0));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    // The SDK's own tests go into every scaffold, which has no proptest.
    #[test]
    fn a_duration_is_the_sum_of_its_parts(parts in vec((0..100_000_000_u64, 0..5_usize), 1..5)) {
        let units = [("µs", 1_u64), ("ms", 1000), ("s", 1_000_000), ("m", 60_000_000), ("h", 3_600_000_000)];
        let (mut text, mut nanoseconds) = (String::new(), 0);
        for (thousandths, unit) in parts {
            text += &format!("{}.{:03}{}", thousandths / 1000, thousandths % 1000, units[unit].0);
            nanoseconds += thousandths * units[unit].1;
        }
        prop_assert_eq!(parse_duration(&text), Some(Duration::from_nanos(nanoseconds)));
    }

    #[test]
    fn any_duration_reads_back_in_nanoseconds(
        text in r"[-+]?((0|1|\.|\.99999999999999999999|2562047|9223372036854775807){1,2}(ns|µs|s|h|é)?){0,3}",
    ) {
        if let Some(duration) = parse_duration(&text) {
            prop_assert_eq!(parse_duration(&format!("{}ns", duration.as_nanos())), Some(duration));
        }
    }

    #[test]
    fn any_value_leaves_a_usable_configuration(
        key in "target|(stable-)?window|panic-(window|threshold)-percentage|max-scale-(up|down)-rate|activation-scale",
        value in r"-?(0|1|7|100|\.5|e308|e-320|inf|NaN|4294967296|é){1,2}(s|m|h)?",
        container_concurrency in 0..3_u32,
    ) {
        let pair = format!("{key}={value}");
        let (config, faults) = Config::read(&settings(&pair, &pair, container_concurrency));
        prop_assert!(faults.iter().all(|fault| fault.key.ends_with(key.as_str())));
        prop_assert!(config.target.is_finite() && config.target >= MIN_TARGET);
        prop_assert!((6..=3600).contains(&config.stable_seconds));
        prop_assert!((1..=config.stable_seconds).contains(&config.panic_seconds));
        prop_assert!(config.up_rate > 1.0 && config.down_rate > 1.0 && config.activation_scale >= 1);
    }
}
