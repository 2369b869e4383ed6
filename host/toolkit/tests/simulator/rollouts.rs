//! The bundled strategies, as compiled components.

use clap::Parser;
use ebb_toolkit::simulator::rollout::{Options, run_into};
use serde_json::Value;

use crate::harness::SANDBOX;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    options: Options,
}

fn try_simulate(arguments: &str) -> Result<Value, String> {
    let words = ["simulate-rollout", "--output", "json"].into_iter().chain(arguments.split(' '));
    let (options, mut results) =
        (CommandLine::try_parse_from(words).map_err(|error| error.to_string())?.options, Vec::new());
    run_into(&options, &SANDBOX, &mut results).map_err(|error| format!("{error:#}"))?;
    Ok(serde_json::from_slice(&results).expect("JSON"))
}

fn simulate(arguments: &str) -> Value {
    try_simulate(arguments).expect("a simulation")
}

fn most(values: &Value) -> u64 {
    values.as_array().into_iter().flatten().filter_map(Value::as_u64).max().expect("a value for each run")
}

#[test]
fn canary_withdraws_a_revision_that_fails_a_third_within_50_failures_at_any_rate() {
    for rate in [0.01, 0.3, 1.0, 3.0, 10.0, 100.0, 1000.0] {
        let results = simulate(&format!("canary --rate {rate} --new-errors 33.3% --runs 40"));
        assert!(results["rolledBack"] == 40 && most(&results["newFailures"]) <= 50, "at {rate}: {results}");
    }
}

#[test]
fn canary_keeps_a_revision_as_good_as_the_old_one() {
    for (rate, errors) in [(0.3, "5%"), (3.0, "5%"), (30.0, "5%"), (10.0, "0%")] {
        let results = simulate(&format!("canary --rate {rate} --old-errors {errors} --runs 101"));
        assert!(results["finished"].as_u64() >= Some(100), "at {rate} with {errors}: {results}");
    }
}

#[test]
fn canary_judges_latency() {
    let rolled_back = |time| {
        simulate(&format!("canary --rate 30 --runs 10 --old-time p50=50ms,p95=150ms --new-time {time}"))["rolledBack"]
            .take()
    };
    assert_eq!(["p50=55ms,p95=170ms", "p50=150ms,p95=450ms", "p50=50ms,p95=2s"].map(rolled_back), [0, 10, 10]);
}

#[test]
fn canary_without_traffic_moves_it_all_after_one_step_and_watches() {
    let results = simulate("canary --rate 0 --startup-time 0s");
    let last = results["messages"].as_array().and_then(|all| all.last()).expect("a message");
    assert!(results["watching"] == 1 && last[0].as_u64() < Some(40), "{results}");
    assert_eq!(simulate("canary --rate 0 --set watch-time=1h")["finished"], 1);
}

#[test]
fn replace_needs_no_room_for_two_revisions() {
    assert_eq!(simulate("canary --rate 5 --room 1 --duration 20m")["unfinished"], 1);
    for (arguments, outcome, longest_wait) in [
        ("--room 1", "finished", 10),
        ("--room 5 --pods 5", "finished", 1),
        ("--room 5 --pods 5 --set pods-at-once=2", "finished", 1),
        ("--room 1 --new-crashes", "rolledBack", 20),
        ("--room 3 --pods 3 --new-crashes", "rolledBack", 0),
        ("--room 1 --new-errors 50%", "rolledBack", 10),
        ("--room 1 --startup-time 100s --set timeout=20s", "rolledBack", 125),
        ("--room 0", "rolledBack", 300),
    ] {
        let results = simulate(&format!("replace --rate 5 {arguments}"));
        assert!(
            results[outcome] == 1 && most(&results["longestWaitSeconds"]) <= longest_wait,
            "{arguments}: {results}"
        );
    }
}

#[test]
fn report_draws_the_run_and_mistakes_are_named() {
    let file = tempfile::NamedTempFile::new().expect("a file");
    simulate(&format!("canary --new-errors 50% --report {}", file.path().display()));
    let page = std::fs::read_to_string(file.path()).expect("a page");
    assert!(page.matches("<svg").count() == 4 && page.contains("was rolled back"), "{page}");

    for (arguments, cause) in [
        ("canary --set step=5", "rollout.ebb.dev/step: is not a parameter of this strategy"),
        ("canary --new-errors 0.3", "with the sign"),
        ("canry", "canary, replace"),
        ("kpa", "ebb:plugin/strategy"),
    ] {
        let error = try_simulate(arguments).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
