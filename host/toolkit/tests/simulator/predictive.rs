//! `predictive` keeps to `extra-cost` against the simulated `kpa`.

use crate::harness::{json, number, requests_at};

#[test]
fn predictive_keeps_to_its_extra_cost() {
    let arrivals = [70.3, 130.0, 45.5, 160.9, 20.0, 95.2].repeat(10).into_iter().scan(0.0, |time, gap| {
        *time += gap;
        Some(*time)
    });
    let trace = requests_at(&Vec::from_iter(arrivals));
    for startup in ["1s", "20s"] {
        let policies = "kpa none=predictive predictive much=predictive";
        let settings = "--set none:extra-cost=0% --set much:extra-cost=100%";
        let results = json(&format!("{policies} {settings} --startup-time {startup} --tail 10m"), Some(&trace));
        let ratio = |index: usize, key| number(&results[index][key]) / number(&results[0][key]);
        for (index, limit) in [(1, 1.0), (2, 1.1), (3, 2.0)] {
            assert!(ratio(index, "pod_seconds") <= limit, "{startup}: {results}");
        }
        assert!(ratio(3, "cold_starts") < 0.5, "{startup}: {results}");
    }
}
