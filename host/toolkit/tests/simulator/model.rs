//! Cases small enough to work out on paper.

use serde_json::json;

use crate::harness::{json, number, requests_at, simulate};

#[test]
fn only_the_first_request_at_zero_is_a_cold_start() {
    // The pod is ready at 1.2 s. The last load is in the second that ends at 4 s, and a window later the pod goes.
    let result = json("kpa --tail 5m", Some(&requests_at(&[0.2, 0.7, 1.5, 2.5])));
    assert_eq!((&result["requests"], &result["cold_starts"], &result["failed"]), (&json!(4), &json!(1), &json!(0)));
    assert_eq!(result["wait_ms"], json!({"p50": 0.0, "p90": 1000.0, "p99": 1000.0, "p999": 1000.0, "max": 1000.0}));
    assert!((63.8..=65.8).contains(&number(&result["pod_seconds"])), "{result}");
}

#[test]
fn the_window_decides_whether_a_pod_outlasts_a_gap() {
    let results = json("kpa short=kpa --set short:window=6s", Some(&requests_at(&[0.0, 30.0, 200.0])));
    assert_eq!((&results[0]["policy"], &results[0]["cold_starts"]), (&json!("kpa"), &json!(2)));
    assert_eq!((&results[1]["policy"], &results[1]["cold_starts"]), (&json!("short"), &json!(3)));
}

#[test]
fn requests_queue_for_a_slot() {
    let limits = "--container-concurrency 2 --startup-time 3s --request-time 5s";
    let trace = requests_at(&[0.0; 10]);
    let one_pod = json(&format!("kpa {limits} --set max-scale=1"), Some(&trace));
    assert_eq!((&one_pod["wait_ms"]["p50"], &one_pod["wait_ms"]["max"]), (&json!(13_000.0), &json!(23_000.0)));
    assert_eq!((&one_pod["cold_starts"], &one_pod["pod_seconds"]), (&json!(1), &json!(28.0)));

    let eight_pods = json(&format!("kpa {limits}"), Some(&trace));
    assert_eq!((&eight_pods["wait_ms"]["max"], &eight_pods["pod_seconds"]), (&json!(3000.0), &json!(64.0)));
}

#[test]
fn a_full_queue_and_a_long_wait_fail_requests() {
    let trace = format!("time,duration_ms\n{}", "0,200000\n".repeat(10_005));
    let result = json("kpa --container-concurrency 1 --set max-scale=1", Some(&trace));
    assert_eq!((&result["failed"], &result["wait_ms"]["max"]), (&json!(10_003), &json!(201_000.0)));
}

#[test]
fn min_scale_keeps_pods_without_calls_and_rows_add_up() {
    let trace = format!(
        "name,{}\na{}\nb{1}\n",
        Vec::from_iter((1..=60).map(|minute| minute.to_string())).join(","),
        ",0".repeat(60)
    );
    let result = json("kpa --set min-scale=2", Some(&trace));
    assert_eq!(result["pod_seconds"], json!(2.0 * 2.0 * 3600.0));
    assert!(number(&result["calls"]) < 100.0, "{result}");
}

#[test]
fn the_host_overrules_a_policy_that_ignores_requests() {
    let result = json("FAULTY --set misbehave=zero --tail 1m", Some(&requests_at(&[0.0, 20.0])));
    assert_eq!((&result["cold_starts"], &result["failed"]), (&json!(2), &json!(0)));
    assert!(number(&result["pod_seconds"]) <= 8.0, "{result}");
}

#[test]
fn the_seed_decides_the_result_and_the_order_of_rows_does_not() {
    let run = |seed, rows: [&str; 3]| {
        simulate(&format!("kpa --set window=6s --seed {seed}"), Some(&format!("f,1,2\n{}", rows.join("\n"))))
            .unwrap()
            .results
    };
    let first = run(1, ["a,5,3", "a,1,7", "b,4,4"]);
    assert_eq!(run(1, ["b,4,4", "a,1,7", "a,5,3"]), first);
    assert_ne!(run(2, ["a,5,3", "a,1,7", "b,4,4"]), first);
}

#[test]
fn every_pattern_has_traffic() {
    for (pattern, length) in
        [("steady", "1m"), ("wave", "3m"), ("bursts", "2m"), ("timer", "10m"), ("sparse", "30m"), ("fleet", "2m")]
    {
        let result = json(&format!("kpa --pattern {pattern} --length {length}"), None);
        assert!(number(&result["cold_starts"]) > 0.0 && result["failed"] == 0, "{pattern}: {result}");
    }
}
