//! The policy `latency`, as a component.

use crate::harness::{json, number, requests_at};

const APP: &str = "--container-concurrency 4 --startup-time 5s --set latency:p95=2s";

#[test]
fn latency_meets_its_target_on_even_load_with_fewer_pods_than_kpa() {
    let results = json(&format!("kpa latency {APP} --request-time 1s --pattern steady --length 4m"), None);
    assert!(number(&results[1]["latency_ms"]["p95"]) <= 2000.0, "{results}");
    assert!(number(&results[1]["pod_seconds"]) < 0.75 * number(&results[0]["pod_seconds"]), "{results}");
}

#[test]
fn latency_meets_its_target_on_short_bursts_that_kpa_misses() {
    let burst = |round: u32| (0..24).map(move |index| f64::from(round * 150) + f64::from(index) / 12.0);
    let trace = requests_at(&Vec::from_iter((0..25).flat_map(burst)));
    let results = json(&format!("kpa latency {APP} --request-time 1s"), Some(&trace));
    let [kpa, latency] = [0, 1].map(|index| number(&results[index]["latency_ms"]["p95"]));
    assert!(latency <= 2000.0 && kpa > 2000.0, "{results}");
}

#[test]
fn latency_does_not_keep_adding_pods_for_an_app_that_is_slower_than_the_target() {
    let result = json(&format!("latency {APP} --request-time 3s --pattern steady --length 5m"), None);
    // Ten requests a second fill 7.5 pods.
    assert!(number(&result["pod_seconds"]) < 15.0 * 300.0 && number(&result["wait_ms"]["p50"]) < 500.0, "{result}");
}

#[test]
fn latency_finds_the_pods_for_an_app_that_is_short_of_processor_time() {
    let app = "--request-time p50=200ms,p95=400ms --cpu-share 80% --container-concurrency 4 --startup-time 5s";
    let results = json(&format!("kpa latency {app} --set latency:p95=600ms --pattern wave --length 10m"), None);
    let [kpa, latency] = [0, 1].map(|index| number(&results[index]["latency_ms"]["p95"]));
    assert!(latency <= 600.0 && kpa > 600.0, "{results}");
}
