//! Standby, in cases small enough to work out on paper.

use serde_json::{Value, json};

use crate::harness::{json, number, requests_at, simulate};

/// Its cold starts, wakes and seconds in standby.
fn counts(result: &Value) -> Value {
    json!([result["cold_starts"], result["standby"]["wakes"], result["standby"]["pod_seconds"]])
}

#[test]
fn one_command_compares_both_modes_with_no_standby_and_with_a_pod_that_stays() {
    let trace = requests_at(&[0.0, 200.0, 400.0, 600.0]);
    let results = json("kpa --compare-standby", Some(&trace));
    let column = |pointer| Value::from_iter(results.as_array().unwrap().iter().map(|it| it.pointer(pointer).cloned()));
    assert_eq!(column("/policy"), json!(["kpa", "kpa paused", "kpa stopped", "kpa min-scale=1"]));
    assert_eq!(column("/cold_starts"), json!([4, 1, 1, 0]));
    assert_eq!(column("/standby/mode"), json!([null, "paused", "stopped", null]));
    assert_eq!(column("/standby/wakes"), json!([null, 3, 3, null]));
    assert_eq!(column("/wait_ms/p50"), json!([1000.0, 5.0, 200.0, 0.0]));

    // One pod exists from the first request to the last answer, and is awake for about a window after each request.
    let (awake, asleep) = (number(&results[1]["pod_seconds"]), number(&results[1]["standby"]["pod_seconds"]));
    assert!((awake + asleep - 601.005).abs() < 0.002 && (180.0..200.0).contains(&awake), "{results:#}");
}

#[test]
fn standby_ends_by_the_annotation_or_the_operators_default_and_within_the_cap() {
    let trace = requests_at(&[0.0, 500.0]);
    let (paused, operator) = ("--set ebb.dev/standby=paused", "--config-autoscaler");
    for (settings, expected) in [
        (format!("{paused} --set ebb.dev/standby-for=2m"), json!([2, 0, 240.0])),
        (format!("{paused} --set ebb.dev/standby-for=0s"), json!([2, 0, 0.0])),
        (format!("{operator} standby=stopped {operator} standby-for=3m"), json!([2, 0, 360.0])),
        (format!("{paused} --set ebb.dev/standby-for=2h {operator} max-standby-for=1m"), json!([2, 0, 120.0])),
        (format!("--set ebb.dev/standby=none {operator} standby=paused"), json!([2, null, null])),
        (format!("--set min-scale=1 {operator} standby=paused"), json!([0, null, null])),
    ] {
        assert_eq!(counts(&json(&format!("kpa --tail 10m {settings}"), Some(&trace))), expected, "{settings}");
    }
}

#[test]
fn requests_that_wait_for_one_wake_count_once() {
    let arguments = "kpa --set ebb.dev/standby=stopped --startup-time 10s --stopped-wake-time 3s";
    let result = json(arguments, Some(&requests_at(&[0.0, 200.0, 201.0, 202.0])));
    assert_eq!((&result["cold_starts"], &result["standby"]["wakes"]), (&json!(1), &json!(1)));
    assert_eq!(result["wait_ms"]["p50"], 2000.0);
}

#[test]
fn a_burst_wakes_one_pod_while_the_others_start_cold() {
    let arguments = "kpa --set ebb.dev/standby=paused --container-concurrency 1 --startup-time 3s --request-time 5s";
    // The second request comes after the wake has ended, and the first has the only slot.
    let result = json(arguments, Some(&requests_at(&[0.0, 200.0, 200.1])));
    assert_eq!((&result["cold_starts"], &result["standby"]["wakes"]), (&json!(1), &json!(1)));
    assert!(number(&result["wait_ms"]["max"]) <= 3000.0, "{result}");
}

#[test]
fn a_burst_that_the_woken_pod_takes_whole_scales_out_at_once() {
    let burst = (0..20).map(|number| 200.0 + f64::from(number) / 100.0);
    let trace = requests_at(&Vec::from_iter([0.0].into_iter().chain(burst)));
    let run = |max_scale| {
        let settings = format!("--set ebb.dev/standby=paused --set target=2 --set max-scale={max_scale}");
        number(&json(&format!("kpa {settings} --request-time 500ms"), Some(&trace))["pod_seconds"])
    };
    // The run ends before the burst's first second has been reported.
    assert!(run(0) > run(1) + 4.0, "{} against {}", run(0), run(1));
}

#[test]
fn only_a_run_with_standby_shows_its_columns() {
    let trace = requests_at(&[0.0, 200.0]);
    let with = simulate("kpa --compare-standby", Some(&trace)).unwrap();
    assert!(with.stderr.contains("kpa stopped: the last pod stays stopped for up to 1h, and wakes in 200ms\n"));
    for text in ["WAKES", "STANDBY POD-SECONDS", " (memory)", " (a pod's place)"] {
        assert!(with.results.contains(text) && with.page.contains(text), "{text} in {}", with.results);
    }
    assert_eq!(with.page.matches("<path class=\"standby\"").count(), 2);

    let without = simulate("kpa", Some(&trace)).unwrap();
    assert!(without.results.starts_with("POLICY  COLD STARTS  POD-SECONDS  WAIT P50"), "{}", without.results);
    assert!(!without.page.contains("in standby") && json("kpa", Some(&trace)).get("standby").is_none());
}

#[test]
fn each_mistake_has_its_message() {
    for (arguments, expected) in [
        ("--set ebb.dev/standby=frozen", "paused, stopped or none"),
        ("--set standby=paused", "standby: is not a parameter; write ebb.dev/standby"),
        ("--set ebb.dev/standby=paused --set ebb.dev/standby-for=soon", "a duration in whole seconds"),
        ("--set ebb.dev/standby=paused --set min-scale=1", "with min-scale the count is never zero"),
        ("--set ebb.dev/standby-for=5m", "ebb.dev/standby-for has no effect"),
        ("--config-autoscaler max-standby-for=5m", "max-standby-for has no effect"),
        ("--config-autoscaler standby=yes", "paused, stopped or none"),
        ("--config-autoscaler stable-window=6s", "takes only standby, standby-for, max-standby-for"),
        ("--compare-standby --set min-scale=2", "--compare-standby chooses min-scale itself"),
    ] {
        let message = simulate(&format!("kpa {arguments}"), Some(&requests_at(&[0.0]))).unwrap_err();
        assert!(message.contains(expected), "{arguments}: {message}");
    }
}
