//! The limit on pod time, against the real `kpa` on the same traffic.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::ledger::MAX_BALANCE_MS;

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn pod_time_is_within_the_limit_at_every_moment(
        percent in select(&[0, 5, 10, 25, 100][..]),
        startup in select(&[1, 5, 30, 90][..]),
        window in select(&["6s", "60s", "3m"][..]),
        retention in select(&["0s", "45s"][..]),
        rhythms in vec((prop_oneof![1..70_u32, 70..400_u32], 1..4_u32, 1..8), 1..6),
    ) {
        let settings = |parameters: &[_]| {
            let mut settings = Settings::with(parameters);
            for (name, value) in [("window", window), ("scale-to-zero-pod-retention-period", retention)] {
                settings.parameters.push((format!("autoscaling.knative.dev/{name}"), value.into()));
            }
            settings
        };
        let mut kpa = Revision::<Kpa>::with_settings(&settings(&[]), startup);
        let extra_cost = format!("{percent}%");
        let mut revision = Revision::<Predictive>::with_settings(&settings(&[("extra-cost", &extra_cost)]), startup);
        let seconds = rhythms.into_iter().flat_map(|(gap, busy, rounds)| {
            (0..rounds).flat_map(move |_| (0..busy + gap).map(move |second| f32::from(second < busy)))
        });
        for concurrency in seconds.chain([0.0; 600]) {
            kpa.second(concurrency);
            revision.second(concurrency);
            let (spent, limit) = (revision.pod_seconds * 100, kpa.pod_seconds * (100 + percent));
            prop_assert!(spent <= limit, "{} against {}", revision.pod_seconds, kpa.pod_seconds);
        }
    }
}

#[test]
fn more_extra_cost_spares_more_cold_starts() {
    let gaps = [70, 130, 95, 160, 110, 75, 145, 85, 125, 100, 153];
    let [none, some, much] =
        ["0%", "25%", "200%"].map(|extra_cost| Revision::new(&[("extra-cost", extra_cost)], 1).play(&gaps, 5).0);
    assert!(none > some && some > much, "{none}, {some}, {much}");
}

#[test]
fn savings_have_a_limit() {
    let mut revision = Revision::new(&[("extra-cost", "1000%")], 1);
    (0..1000).for_each(|_| revision.second(1.0));
    assert_eq!(State::decode(&revision.observation.state).0.ledger.unwrap().balance_ms, MAX_BALANCE_MS);
}

#[test]
fn cold_start_cost_and_extra_cost_both_hold() {
    let pod_seconds = |parameters: &[_]| {
        let mut revision = Revision::new(parameters, 1);
        revision.second(1.0);
        revision.wait(2000);
        revision.pod_seconds
    };
    assert!(pod_seconds(&[("cold-start-cost", "20m")]) > 500);
    assert!(pod_seconds(&[("cold-start-cost", "20m"), ("extra-cost", "10%")]) <= 67);
    assert!(pod_seconds(&[("cold-start-cost", "20s"), ("extra-cost", "1000%")]) < 10);
}

#[test]
fn extra_cost_must_be_a_percentage() {
    for value in ["10", "0.1", "-1%", "NaN%", "inf%", "%", ""] {
        let faults = configure::<Predictive>(&Settings::with(&[("extra-cost", value)])).err().unwrap();
        assert!(faults[0].message.contains("such as 10%"), "{value}");
    }
}
