//! How long requests take, and whether that meets a target.

use serde_json::json;

use crate::harness::{json, number, requests_at, simulate};

#[test]
fn latency_has_the_wait_and_a_failure_is_endless() {
    // One slot, which the third request would get after 400 s.
    let arguments = "kpa --container-concurrency 1 --set max-scale=1 --request-time 200s --latency-target p50=401s";
    let result = json(arguments, Some(&requests_at(&[0.0; 3])));
    let latency = json!({"p50": 401_000.0, "p90": null, "p95": null, "p99": null, "p999": null, "max": null});
    let target = json!({
        "percentile": 50.0, "target_ms": 401_000.0, "actual_ms": 401_000.0, "met": true, "minutes": 3, "minutes_met": 2,
    });
    assert_eq!((&result["latency_ms"], &result["latency_target"]), (&latency, &target));
}

#[test]
fn the_table_and_the_page_say_when_the_target_was_missed() {
    let trace = requests_at(&[0.0, 30.0, 70.0, 120.0]);
    let run = simulate("kpa warm=kpa --set warm:min-scale=1 --latency-target p95=1.5s", Some(&trace)).unwrap();
    let rows = Vec::from_iter(run.results.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert!(rows[5].ends_with("2,000 ms p95=1.5s no (2,000 ms) 2 of 3 (66%)"), "{}", run.results);
    assert!(rows[6].ends_with("1,000 ms p95=1.5s yes (1,000 ms) 3 of 3 (100%)"), "{}", run.results);

    let missed = run.page.split("<path class=\"missed\" d=\"").skip(1).flat_map(|rest| rest.split('"').next());
    assert_eq!(Vec::from_iter(missed.map(|path| path.starts_with("M50 "))), [true, false]);
    assert!(!simulate("kpa", Some(&trace)).unwrap().page.contains("<path class=\"target\""));
}

#[test]
fn every_policy_meets_the_same_random_times() {
    let policies = "kpa more=kpa --set kpa:min-scale=1 --set more:min-scale=7";
    let run = |seed| {
        let trace = requests_at(&[0.0; 4000]);
        json(&format!("{policies} --request-time p50=200ms,p95=800ms --seed {seed}"), Some(&trace))
    };
    let results = run(1);
    let latency = &results[0]["latency_ms"];
    assert_eq!(latency, &results[1]["latency_ms"]);
    assert_ne!(latency, &run(2)[0]["latency_ms"]);
    assert!((190.0..210.0).contains(&number(&latency["p50"])), "{latency}");
    assert!((720.0..880.0).contains(&number(&latency["p95"])), "{latency}");
}

#[test]
fn requests_share_their_pods_cores() {
    let slowest = |flags: &str| {
        let arguments = format!("kpa --set min-scale=1 --set max-scale=1 --cpu-share 25% {flags}");
        number(&json(&arguments, Some(&requests_at(&[0.0; 8])))["latency_ms"]["max"])
    };
    // Each computes for 250 ms, and then waits for 750 ms.
    assert_eq!(["--pod-cpu 8", "--pod-cpu 1", "--pod-cpu 500m"].map(slowest), [1000.0, 2750.0, 4750.0]);
    assert_eq!(slowest("--container-concurrency 4"), 2.0 * 1750.0);
}

#[test]
fn a_pod_that_is_overloaded_for_five_minutes_fails_its_requests() {
    let arguments = "kpa --set min-scale=1 --set max-scale=1 --cpu-share 100%";
    let result = json(arguments, Some(&requests_at(&[0.0; 400])));
    assert_eq!((&result["failed"], &result["pod_seconds"]), (&json!(400), &json!(301.0)));
}
