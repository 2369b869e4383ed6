//! The same traffic, as different tools export it.

use jiff::Timestamp;
use serde_json::json;

use crate::harness::{json, number, simulate};

const FLAGS: &str = "kpa --request-time 200ms --container-concurrency 4";
const START: i64 = 1_773_500_400;
const STEP: i64 = 15;
const STEPS: i64 = 20;

/// About eight requests a second.
fn arrivals() -> Vec<Timestamp> {
    let mut random = fastrand::Rng::with_seed(7);
    let time = |_| Timestamp::from_millisecond(START * 1000 + random.i64(0..STEP * STEPS * 1000)).expect("a time");
    let mut times = Vec::from_iter((0..2400).map(time));
    times.sort();
    times
}

fn each_request(header: &str, format: &str) -> String {
    arrivals().iter().fold(header.into(), |text, time| format!("{text}{}\n", time.strftime(format)))
}

/// Each step's first second, and its requests.
fn counts() -> impl Iterator<Item = (i64, f64)> {
    let arrivals = arrivals();
    (0..STEPS).map(move |step| {
        let count = arrivals.iter().filter(|time| (time.as_second() - START) / STEP == step).count();
        (START + step * STEP, count as f64)
    })
}

#[test]
fn every_export_gives_the_result_of_the_exact_times_and_says_how_it_was_read() {
    let exact = json(FLAGS, Some(&each_request("timestamp\n", "%FT%T%.3fZ")));
    let rate = |count: f64| count / STEP as f64;
    let date = |second| Timestamp::from_second(second).unwrap().strftime("%F %T");
    let by_step = String::from_iter(counts().map(|(second, count)| format!("{second},{count}\n")));
    let rates = String::from_iter(counts().map(|(second, count)| format!("{},{:.2}\n", date(second), rate(count))));
    let samples = Vec::from_iter(counts().map(|(second, count)| json!([second, rate(count).to_string()])));
    let matrix = json!({"resultType": "matrix", "result": [{"metric": {"job": "store"}, "values": samples}]});
    let log = r#"2001:db8::1 - - [%d/%b/%Y:%T +0000] "GET /?a[0]=1 HTTP/1.1" 200 5 "-" "Mozilla/5.0 (X11, Linux)""#;
    let (one, within_step) = ("one request, which arrives at random within 1s", "arrive at random within 15s");
    for (flags, export, reading) in [
        ("", each_request("timestamp,status\n", "%FT%TZ,200"), one),
        ("", each_request("", log), one),
        ("", format!("timestamp,requests\n{by_step}"), within_step),
        (" --values rate", format!("\"Time\",\"store\"\n{rates}"), "requests a second"),
        (" --values rate", json!({"status": "success", "data": matrix}).to_string(), "requests a second"),
    ] {
        let run = simulate(&format!("{FLAGS}{flags} --output json"), Some(&export)).unwrap();
        assert!(run.stderr.contains(reading) && run.stderr.contains("takes 200ms"), "{export:.80}: {}", run.stderr);
        assert!(run.stderr.contains("the median of 11 draws"), "{}", run.stderr);
        let result: serde_json::Value = serde_json::from_str(&run.results).unwrap();
        let error = |key| (number(&result[key]) / number(&exact[key]) - 1.0).abs();
        assert!(error("requests") < 0.001 && error("pod_seconds") < 0.15, "{export:.80}: {result} {exact}");
        if !flags.is_empty() {
            assert!(simulate(FLAGS, Some(&export)).unwrap_err().contains("give --values"), "{export:.80}");
        }
    }
}
