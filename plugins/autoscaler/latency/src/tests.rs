//! The policy's rules, in a closed loop with a model of a Service.

mod service;

use ebb_sdk::autoscaler::{self, Settings, Wake};

use self::service::{App, Service};
use crate::Latency;

fn service(container_concurrency: u32, app: App) -> Service {
    Service::new(&[("p95", "500ms"), ("lookback", "2m"), ("idle-timeout", "3m")], container_concurrency, app)
}

/// 50 requests a second of 200 ms keep 10 slots busy, which is three pods.
fn settled() -> Service {
    let mut service = service(4, App::Takes(0.2));
    assert_eq!(service.run(90, 50.0).last(), Some(&3));
    service
}

fn most(counts: &[u32]) -> u32 {
    *counts.iter().max().unwrap()
}

#[test]
fn wrong_parameters_are_refused() {
    for (parameters, expected) in [
        (&[][..], "p95: is required"),
        (&[("p95", "500")], "p95: must be a duration from 1ms to 1h"),
        (&[("p95", "0s")], "p95: must be a duration from 1ms to 1h"),
        (&[("p95", "1s"), ("late-percent", "6")], "late-percent: must be a number"),
        (&[("p95", "1s"), ("lookback", "2h")], "lookback: must be a duration from 1m to 1h"),
        (&[("p95", "1s"), ("idle-timeout", "-1s")], "idle-timeout: must be a duration from 0s to 24h"),
        (&[("p95", "1s"), ("p99", "1s")], "p99: is not a parameter of this policy, which has p95, late-percent,"),
    ] {
        let faults = autoscaler::configure::<Latency>(&Settings::with(parameters)).err().unwrap();
        let text = format!("{}: {}", faults[0].key, faults[0].message);
        assert!(faults.len() == 1 && text.contains(expected), "{text}");
    }
}

#[test]
fn even_load_gets_the_fewest_pods_and_seldom_changes_the_state() {
    let mut service = settled();
    assert_eq!(service.run(60, 50.0), [3; 60]);
    assert_eq!((service.reason(), service.bad_share(60)), ("50 requests a second of 200ms each", 0.0));
    let states = Vec::from_iter(service.decisions[90..].iter().map(|decision| &decision.state));
    assert!(states.chunk_by(|a, b| a == b).count() <= 7 && states[0].len() < 512);
}

#[test]
fn bursts_that_outrun_a_start_get_a_reserve_until_they_end() {
    let mut service = service(4, App::Takes(0.2));
    for _ in 0..4 {
        service.run(50, 0.0);
        service.run(5, 100.0);
    }
    assert_eq!(service.bad_share(60), 0.0);
    assert!(service.run(100, 0.0)[99] >= 5 && service.reason().starts_with("kept for bursts"));
    assert_eq!(service.run(100, 0.0)[99], 0);
}

#[test]
fn pods_that_do_not_help_a_saturated_database_are_given_back() {
    let (mut later, mut from_the_start) = (settled(), service(4, App::Queries(40.0)));
    later.app = App::Queries(40.0);
    for service in [&mut later, &mut from_the_start] {
        let counts = service.run(240, 50.0);
        assert!(most(&counts[120..]) <= 20 && counts[120..].iter().sum::<u32>() <= 10 * 120, "{counts:?}");
        assert!(service.reason().contains("pods did no better"), "{}", service.reason());
    }
}

#[test]
fn app_that_stops_answering_gets_only_brief_trials() {
    let mut service = settled();
    service.app = App::Takes(1000.0);
    let counts = service.run(240, 50.0);
    assert!(most(&counts[120..]) <= 6 && counts[239] == 3, "{counts:?}");
    assert!(service.reason().starts_with("the app leaves requests unanswered"), "{}", service.reason());
}

#[test]
fn app_slower_than_the_target_gets_pods_for_its_load_and_no_more() {
    for (container_concurrency, pods) in [(4, 6), (0, 1)] {
        let mut service = service(container_concurrency, App::Takes(1.0));
        let counts = service.run(200, 20.0);
        assert_eq!((counts[199], service.observation.queued), (pods, 0), "{counts:?}");
        let expected =
            format!("the app's own p95 is 1s, over the target of 500ms, and {} pods did no better", 2 * pods);
        assert!(service.reason().starts_with(&expected), "{}", service.reason());
    }
}

#[test]
fn bursts_do_not_pass_for_pods_helping_a_slow_app() {
    let mut service = service(0, App::Takes(5.0));
    let spells = [3, 11, 17, 7, 23, 13].into_iter().zip([2.0, 30.0, 5.0, 0.0, 20.0].into_iter().cycle());
    let counts = Vec::from_iter(spells.cycle().take(48).flat_map(|(seconds, rate)| service.run(seconds, rate)));
    assert!(most(&counts) <= 4, "{counts:?}");
}

#[test]
fn fast_failures_neither_add_pods_nor_pass_for_a_fast_app() {
    let mut service = settled();
    service.app = App::Fails;
    let counts = service.run(100, 50.0);
    assert!(most(&counts) <= 6 && counts[99] == 3, "{counts:?}");
    assert!(service.reason().starts_with("the app fails 100% of requests"), "{}", service.reason());
}

#[test]
fn app_that_suffers_under_load_gets_pods_that_help() {
    for (container_concurrency, app) in [(0, App::Computes(0.1)), (4, App::Computes(0.1)), (0, App::Sheds(2))] {
        let mut service = service(container_concurrency, app);
        let counts = service.run(240, 50.0);
        assert!(service.bad_share(120) < 0.05 && (5..=12).contains(&counts[239]), "{counts:?}");
    }
}

#[test]
fn queue_that_no_pod_comes_for_does_not_raise_the_count_for_ever() {
    let mut service = service(4, App::Takes(0.2));
    service.quota = 1;
    let counts = service.run(120, 50.0);
    assert_eq!(counts[30], counts[119], "{counts:?}");
}

#[test]
fn trial_ends_if_its_pods_never_come_as_for_a_shadow() {
    let mut service = service(0, App::Takes(1.0));
    service.quota = 1;
    assert_eq!(service.run(95, 20.0)[94], 1);
    assert!(service.reason().contains("more pods did not become ready"), "{}", service.reason());
}

#[test]
fn last_pod_waits_for_the_idle_timeout_unless_that_keeps_being_futile() {
    let mut service = service(4, App::Takes(0.2));
    let kept = [(); 3].map(|()| {
        service.run(1, 1.0);
        service.run(250, 0.0).iter().sum::<u32>()
    });
    assert!((180..200).contains(&kept[0]) && (180..200).contains(&kept[1]) && kept[2] < 60, "{kept:?}");
    assert!(matches!(service.decisions[100].wake, Wake::At(_)) && service.decisions[100].reason.contains("cold start"));
    let [.., before, last] = &service.decisions[..] else { panic!("no decisions") };
    assert!(matches!(last.wake, Wake::Idle) && before.state == last.state);
}

#[test]
fn last_pod_goes_soon_if_a_cold_start_is_within_the_target() {
    let mut service = Service::new(&[("p95", "10s")], 4, App::Takes(0.2));
    service.run(1, 1.0);
    assert_eq!(service.run(60, 0.0)[59], 0);
}

#[test]
fn revision_with_no_route_keeps_nothing() {
    let mut service = settled();
    service.observation.reachable = false;
    assert_eq!(service.run(10, 0.0)[9], 0);
}

#[test]
fn count_is_held_when_the_state_or_the_history_is_lost() {
    for state in [&b""[..], b"kpa1 of another policy", b"lat2 cut short"] {
        let mut service = settled();
        service.observation.state = state.into();
        service.observation.history.clear();
        let counts = service.run(50, 1.0);
        assert!(counts.iter().all(|count| *count >= 3), "{counts:?}");
        assert_eq!(service.run(60, 1.0)[59], 1);
    }
}
