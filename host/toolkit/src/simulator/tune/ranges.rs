//! The parameters and the ranges to search where the user gives none.

use anyhow::{Context, anyhow, ensure};
use ebb_api::{
    Entries,
    standby::{DURATION, MODE},
};
use ebb_policy::bundled;

use super::{
    figures::Figures,
    goal::{Limit, Measure},
    options::{Options, entries},
    parameter::Parameter,
};
use crate::simulator::{trace::Trace, units::SECOND};

/// A name and its range, and whether it is searched without being asked for.
type Known = (&'static str, String, bool);

/// The user's settings. A policy that has the parameter `p95` gets the goal's time by default.
pub fn starting_settings(options: &Options, has_p95: bool) -> Entries {
    let mut settings = entries(&options.set);
    if let Some((_, time)) = latency_goal(options).filter(|_| has_p95)
        && !entries(&options.config).contains_key("p95")
    {
        settings.entry("p95".into()).or_insert(milliseconds(time));
    }
    settings
}

/// `searched` is the part that the search sees, and `start` how the starting settings do on it. It is empty for a
/// policy of which nothing is known.
pub fn parameters(
    options: &Options,
    source: &str,
    searched: &Trace,
    start: Option<&Figures>,
) -> anyhow::Result<Vec<Parameter>> {
    let (known, set) = (known(options, source, searched, start), entries(&options.set));
    let parse = |(name, range, _): &Known| Parameter::parse(&format!("{name}={range}")).map_err(|error| anyhow!(error));
    if options.vary.is_empty() {
        let usual = Vec::from_iter(known.iter().filter(|(_, _, is_usual)| *is_usual));
        let is_free = |known: &&&Known| !set.contains_key(known.0);
        ensure!(
            usual.is_empty() || usual.iter().any(|known| is_free(&known)),
            "--set fixes all that would be searched; name what to search with --vary, such as --vary {}",
            usual[0].0
        );
        return usual.iter().filter(is_free).map(|known| parse(known)).collect();
    }
    let complete = |parameter: &Parameter| {
        if !parameter.values.is_empty() {
            return Ok(parameter.clone());
        }
        let name = &parameter.name;
        let range = known.iter().find(|known| known.0 == name);
        parse(range.with_context(|| format!("give {name} its values, as in --vary {name}=1..10 or {name}=one,other"))?)
    };
    options.vary.iter().map(complete).collect()
}

fn known(options: &Options, source: &str, searched: &Trace, start: Option<&Figures>) -> Vec<Known> {
    let set = entries(&options.set);
    // The cost of a longer time would hardly show in the trace.
    let up_to = |low: u64, high: u64| format!("{low}s..{}s", (searched.length / SECOND / 4).clamp(low + 60, high));
    // Twice what the starting settings run on average.
    let seconds = (searched.length * searched.revisions.len() as u64) as f64 / SECOND as f64;
    let pods = start.map_or(10.0, |start| 2.0 * start.mean(|period| period.pod_seconds) / seconds).ceil().max(1.0);

    let is_like_kpa = bundled::component(source).is_some() && source != "latency";
    let has_floor = is_like_kpa && source != "predictive";
    // With a goal for cold starts alone, nothing would keep the search from overloading the pods.
    let mut measures = options.goal.iter().map(|goal| goal.measure).chain([options.minimize]);
    let is_about_load = measures.any(|measure| matches!(measure, Measure::Latency(_) | Measure::Failed));
    let has_target = options.workload.container_concurrency > 0 || set.contains_key("target");

    let mut known = Vec::new();
    if source == "latency" {
        let goal = latency_goal(options);
        let around = |time: u64| format!("{}..{}", milliseconds(time / 4), milliseconds(time * 2 + 1000));
        known.extend(goal.map(|(percent, time)| ("p95", around(time), percent != 95.0)));
        known.extend([
            ("late-percent", "0.1..5".into(), true),
            ("lookback", "1m..1h".into(), true),
            ("idle-timeout", up_to(0, 3600), true),
        ]);
    }
    if source == "predictive" {
        known.extend([("extra-cost", "0%..300%".into(), true), ("cold-start-cost", "10s..1h".into(), false)]);
    }
    if is_like_kpa {
        known.extend([
            ("target", "1..200".into(), is_about_load && !has_target),
            ("target-utilization-percentage", "10..100".into(), is_about_load && has_target),
            ("window", up_to(6, 600), is_about_load || has_floor),
            ("panic-threshold-percentage", "110..1000".into(), is_about_load),
            ("panic-window-percentage", "1..100".into(), false),
            ("scale-down-delay", up_to(0, 900), is_about_load),
            ("scale-to-zero-pod-retention-period", up_to(0, 3600), has_floor && !is_about_load),
        ]);
    }
    known.extend([
        ("min-scale", format!("0..{}", if is_about_load { pods } else { 1.0 }), has_floor && !set.contains_key(MODE)),
        (MODE, "none,stopped,paused".into(), false),
        (DURATION, up_to(60, 24 * 3600), false),
    ]);
    known
}

/// The percentage and the time of the goal for p95, or else of the first for a latency.
fn latency_goal(options: &Options) -> Option<(f64, u64)> {
    let latencies = options.goal.iter().filter_map(|goal| match (goal.measure, goal.limit) {
        (Measure::Latency(percent), Limit::Time(time)) => Some((percent, time)),
        _ => None,
    });
    latencies.min_by_key(|(percent, _)| *percent != 95.0)
}

fn milliseconds(time: u64) -> String {
    if time > 0 && time.is_multiple_of(SECOND) {
        format!("{}s", time / SECOND)
    } else {
        format!("{}ms", (time / 1000).max(1))
    }
}
