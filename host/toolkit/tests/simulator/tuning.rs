//! `ebb plugin tune`. Most searches are of the test policy's fixed count of pods, for which the answer is known.

use std::{cell::RefCell, fs, io::Write};

use clap::Parser;
use ebb_toolkit::simulator::tune::{Options, run_into};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::harness::{FAULTY, SANDBOX, number, requests_at};

/// Each pod takes one request of a second at a time.
const FIXED: &str = "FAULTY --container-concurrency 1 --startup-time 0s";

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    options: Options,
}

struct Run {
    /// Empty on success.
    error: String,
    results: String,
    page: String,
}

/// Presses Ctrl-C when it is shown a text.
struct User<'a> {
    impatient_at: Option<&'a str>,
    listening: &'a RefCell<CancellationToken>,
}

impl Write for User<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.impatient_at.is_some_and(|text| String::from_utf8_lossy(bytes).contains(text)) {
            self.listening.borrow().cancel();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.results).unwrap_or_else(|_| panic!("no JSON: {}", self.error))
    }
}

fn tune(arguments: &str, trace: &str) -> Run {
    tune_until(None, arguments, trace)
}

fn tune_until(impatient_at: Option<&str>, arguments: &str, trace: &str) -> Run {
    let folder = tempfile::tempdir().expect("a folder");
    let (file, page) = (folder.path().join("<trace>.csv"), folder.path().join("report.html"));
    fs::write(&file, trace).expect("a trace");
    let word = |word: &str| if word == "FAULTY" { FAULTY.clone() } else { word.into() };
    let mut words = Vec::from_iter(["tune"].into_iter().chain(arguments.split(' ')).map(word));
    words.extend(["--report".into(), page.clone(), "--trace".into(), file]);

    let (listening, mut results) = (RefCell::new(CancellationToken::new()), Vec::new());
    let interruption = || {
        listening.take();
        Ok(listening.borrow().clone())
    };
    let mut user = User { impatient_at, listening: &listening };
    let outcome = CommandLine::try_parse_from(words).map_err(anyhow::Error::from);
    let outcome = outcome.and_then(|line| run_into(&line.options, &SANDBOX, &interruption, &mut results, &mut user));
    Run {
        error: outcome.err().map(|error| format!("{error:#}")).unwrap_or_default(),
        results: String::from_utf8(results).expect("text"),
        page: fs::read_to_string(page).unwrap_or_default(),
    }
}

/// Every two seconds for 40 seconds, some requests at once: `first` of them until the 30th second, and then `last`.
fn groups(first: usize, last: usize) -> String {
    let group = |number: u32| vec![f64::from(number) * 2.0 + 0.25; if number < 15 { first } else { last }];
    requests_at(&Vec::from_iter((0..20).flat_map(group)))
}

#[test]
fn the_winner_is_the_cheapest_that_meets_the_goal_and_the_unseen_part_does_not_choose_it() {
    let arguments = format!("{FIXED} --goal p95=1500ms --vary pods=1..6 -o json");
    let same = tune(&arguments, &groups(3, 3));
    let found = same.json();
    assert_eq!((&found["verdict"], &found["settings"], &*same.error), (&json!("met"), &json!({"pods": "3"}), ""));
    // The pods are running when the unseen part begins.
    let unseen = &found["unseen"];
    assert_eq!(unseen["winner"]["cold_starts"], 0.0);
    assert!((number(&unseen["winner"]["cost"]) / 3.0 - number(&unseen["seconds"])).abs() < 1.5, "{unseen}");
    assert_eq!(unseen["start"]["meets_goals"], false);

    let busier = tune(&arguments, &groups(3, 5));
    assert_eq!((&busier.json()["verdict"], &busier.json()["trials"]), (&json!("missed_on_unseen"), &found["trials"]));
    assert!(busier.error.starts_with("the winner misses the goal on the unseen part: p95 is 2,000 ms, above 1,500 ms"));
}

#[test]
fn a_goal_that_nothing_meets_fails_with_the_closest_and_no_annotations() {
    let run = tune(&format!("{FIXED} --goal p95=1500ms --vary pods=1,2"), &groups(3, 3));
    assert!(run.error.starts_with("no trial meets the goal. In the closest, p95 is 2,000 ms"), "{}", run.error);
    assert!(run.results.contains("closest  pods=2") && !run.results.contains("annotations"), "{}", run.results);
}

#[test]
fn a_cost_is_shared_between_the_parts_while_something_else_is_minimized() {
    let found =
        tune(&format!("{FIXED} --goal cost=100 --minimize p90 --set pods=4 --vary pods=1..6 -o json"), &groups(3, 3))
            .json();
    let limit = |part: &str| found[part]["goals"][0].as_str().unwrap()["cost=".len()..].parse::<u32>().unwrap();
    assert_eq!(limit("searched") + limit("unseen"), 100);
    assert_eq!((&found["verdict"], &found["settings"]["pods"]), (&json!("met"), &json!("2")), "{found}");
}

#[test]
fn settings_that_cannot_run_are_counted_by_cause() {
    let found =
        tune(&format!("{FIXED} --goal p95=1s --vary pods=-2..1 --vary misbehave=zero,refuse -o json"), &groups(1, 1))
            .json();
    let skipped = found["skipped"].as_array().unwrap();
    for (skipped, cause) in skipped.iter().zip(["pods: must be a whole number", "refused by request"]) {
        assert!(skipped["cause"].as_str().unwrap().contains(cause), "{skipped}");
    }
    assert_eq!(Vec::from_iter(skipped.iter().map(|skipped| &skipped["count"])), [4, 2]);
    assert_eq!(found["trials"].as_array().unwrap().len(), 2);
}

#[test]
fn each_mistake_has_its_message() {
    for (arguments, expected) in [
        ("FAULTY --goal p95=1s", "It has misbehave, "),
        ("FAULTY --goal p95=1s --vary pods", "give pods its values"),
        ("kpa --goal p95=1s --vary windw=6s,7s", "none of the trials\nSkipped 2 trials, such as windw=6s: kpa refuses"),
        ("kpa --goal p95=1s --vary window --vary window", "--vary names window twice"),
        ("kpa --goal p95=500ms", "100.0% of the requests take longer even on an idle pod, since each takes 1s"),
        ("kpa --goal p95=500ms --request-time p50=200ms,p95=700ms", "on an idle pod, by --request-time"),
        ("kpa --goal p95=1s --set kpa:window=6s", "so write window=6s"),
        ("kpa --goal p95=1", "must be a duration"),
        ("kpa --goal cold-starts=1.5", "must be a whole number"),
        ("kpa --goal speed=1", "is not cost, cold-starts, failed, or a percentile"),
        ("kpa --goal p95=1s --goal p95=2s", "p95 has two goals"),
        ("kpa --goal cost=100", "give --minimize cold-starts"),
        ("kpa --goal p95=1s --minimize cold-starts", "nothing limits the cost"),
        ("kpa --goal p95=1s --unseen 0%", "from 10% to 50%"),
    ] {
        let message = tune(arguments, &groups(1, 1)).error;
        assert!(message.contains(expected), "{arguments}: {message}");
    }
}

#[test]
fn bundled_policies_take_every_value_of_their_default_ranges_and_a_search_repeats() {
    for arguments in
        ["kpa --goal p95=3s", "kpa --goal cold-starts=9", "predictive --goal cold-starts=9", "latency --goal p99=3s"]
    {
        let search = || tune(&format!("{arguments} --trials 8 -o json"), &requests_at(&[0.0, 1.0, 6.0, 9.0])).json();
        let found = search();
        assert_eq!(
            (&found["skipped"], found["trials"].as_array().unwrap().len() > 4),
            (&json!([]), true),
            "{arguments}"
        );
        assert_eq!(found, search());
    }
}

#[test]
fn standby_has_a_cost() {
    let arguments = "kpa --set window=6s --goal cold-starts=1 --vary ebb.dev/standby -o json";
    let trace = requests_at(&[0.0, 60.0, 120.0, 180.0, 240.0]);
    let winner =
        |costs: &str| tune(&format!("{arguments}{costs}"), &trace).json()["settings"]["ebb.dev/standby"].clone();
    assert_eq!([winner(""), winner(" --paused-cost 1%")], ["stopped", "paused"]);
}

#[test]
fn an_interrupted_search_checks_the_best_so_far() {
    let arguments = format!("{FIXED} --goal p95=1500ms --vary pods=3..40 --vary state-bytes=0..40 --trials 80 -o json");
    let found = tune_until(Some("best so far: "), &arguments, &groups(3, 3)).json();
    assert_eq!((&found["interrupted"], &found["verdict"]), (&json!(true), &json!("met")));
    assert!(found["trials"].as_array().unwrap().len() < 40);
}

#[test]
fn the_page_plots_each_trial_and_keeps_names_as_text() {
    let run = tune(
        &format!("{FIXED} --goal p95=1500ms --set pods=4 --vary pods=2,3 --vary subject=<script>,R&D"),
        &groups(3, 3),
    );
    // The trials, the start and the winner.
    assert_eq!(run.page.matches("<circle").count(), 6);
    for text in ["subject=&lt;script&gt;", "R&amp;D", "&lt;trace&gt;.csv", "autoscaling.ebb.dev/class: \"ebb-faulty\""]
    {
        assert!(run.page.contains(text), "{text}");
    }
    for markup in ["<script", "<trace", "src=", "href=", "NaN", "inf"] {
        assert!(!run.page.contains(markup), "{markup}");
    }
    let plot =
        Vec::from_iter(run.results.lines().filter_map(|line| line.split_once(" |")).map(|(_, row)| row)).concat();
    assert_eq!(plot.replace([' ', '-'], ""), ".#S", "{}", run.results);
}
