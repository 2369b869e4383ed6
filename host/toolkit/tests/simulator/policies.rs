//! The bundled policies, as components.

use serde_json::json;

use crate::harness::{json, number, requests_at};

#[test]
fn predictive_beats_kpa_on_a_timer() {
    let seconds = Vec::from_iter((0..30).map(|round| f64::from(round) * 300.0));
    let results = json("kpa predictive", Some(&requests_at(&seconds)));
    let ratio = |key| number(&results[1][key]) / number(&results[0][key]);
    assert!(ratio("cold_starts") < 0.2 && ratio("pod_seconds") < 1.0, "{results}");
}

/// By its name a policy keeps one instance, and from a file it gets a fresh one for each call.
#[test]
fn one_instance_decides_as_fresh_ones_do() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["kpa", "latency", "predictive"] {
        let file = folder.path().join("fresh.wasm");
        std::fs::write(&file, ebb_policy::bundled::component(name).unwrap()).unwrap();
        let set = if name == "latency" { " --set p95=2s" } else { "" };
        let flags = format!("{name} {}{set} --container-concurrency 2 --tail 5m", file.display());
        let mut results = json(&flags, Some(&requests_at(&[0.0, 0.1, 0.2, 0.3, 0.4, 9.0, 200.0])));
        results[1]["policy"] = name.into();
        assert_eq!(results[0], results[1]);
    }
}

#[test]
fn schedule_keeps_its_floor_for_an_hour_less_when_the_clocks_go_forward() {
    let schedule = "schedule --set schedule=0~1~*~*~*=2;0~4~*~*~*=0 --set time-zone=Europe/Berlin --tail 1h";
    let trace = "time,requests\n0,0\n14400,0\n";
    for (start, hours) in [("2027-03-26T23:30:00Z", 3.0), ("2027-03-27T23:30:00Z", 2.0)] {
        let result = json(&format!("{schedule} --start {start}"), Some(trace));
        assert!((0.0..5.0).contains(&(number(&result["pod_seconds"]) - 2.0 * hours * 3600.0)), "{result}");
        assert!(number(&result["calls"]) < 100.0, "{result}");
    }
}

#[test]
fn metric_follows_the_given_results() {
    let metric = "metric --set query=sum(jobs) --set per-pod=10 --set cool-down=2m --tail 1h";
    let result = json(&format!("{metric} --metric 0s=0,5m=30,10m=absent,15m=0"), Some("time,requests\n0,0\n"));
    // Three pods for ten minutes, and then one for two.
    assert_eq!(result["pod_seconds"], json!(3.0 * 600.0 + 120.0));
}
