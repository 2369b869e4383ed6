//! The figures for each policy, as JSON or as a table.

use ebb_api::standby::Mode;
use serde::Serialize;

use super::{
    diagnostics::printable,
    stats::PolicyStats,
    target::Minutes,
    units::{format_ms, grouped},
};

const HEADINGS: [&str; 9] =
    ["POLICY", "COLD STARTS", "POD-SECONDS", "WAIT P50", "P90", "P99", "P99.9", "MAX", "FAILED"];

/// They follow the pod-seconds, in a table in which some policy has standby.
const STANDBY_HEADINGS: [&str; 2] = ["WAKES", "STANDBY POD-SECONDS"];
const STANDBY_COLUMN: usize = 3;

const LATENCY_HEADINGS: [&str; 7] = ["POLICY", "LATENCY P50", "P90", "P95", "P99", "P99.9", "MAX"];
const TARGET_HEADINGS: [&str; 3] = ["TARGET", "MET", "MINUTES MET"];

#[derive(Serialize)]
pub struct Summary {
    policy: String,
    requests: u64,
    failed: u64,
    cold_starts: u64,
    pod_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    standby: Option<StandbySummary>,
    wait_ms: Waits,
    latency_ms: LatencySummary,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency_target: Option<TargetSummary>,
    /// How often the policy's `decide` was called.
    calls: u64,
}

#[derive(Serialize)]
struct StandbySummary {
    mode: Mode,
    wakes: u64,
    pod_seconds: f64,
}

impl StandbySummary {
    fn cells(&self) -> [String; 2] {
        let held = match self.mode {
            Mode::Paused => "memory",
            Mode::Stopped => "a pod's place",
        };
        [grouped(self.wakes), format!("{} ({held})", grouped(self.pod_seconds.round() as u64))]
    }
}

/// Over all requests that were served, most of which usually did not wait.
#[derive(Serialize)]
struct Waits {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

/// Over all requests. A failed one counts as endless, which JSON writes as `null`.
#[derive(Serialize)]
struct LatencySummary {
    p50: f64,
    p90: f64,
    p95: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

#[derive(Serialize)]
struct TargetSummary {
    #[serde(skip)]
    text: String,
    percentile: f64,
    target_ms: f64,
    /// That percentile of all requests.
    actual_ms: f64,
    met: bool,
    minutes: u64,
    minutes_met: u64,
}

impl TargetSummary {
    fn cells(&self) -> [String; 3] {
        let verdict = format!("{} ({})", if self.met { "yes" } else { "no" }, format_ms(self.actual_ms));
        [self.text.clone(), verdict, describe_minutes(Minutes { all: self.minutes, met: self.minutes_met })]
    }
}

/// The share is rounded down, so that 100% means all.
pub fn describe_minutes(Minutes { all, met }: Minutes) -> String {
    format!("{} of {} ({}%)", grouped(met), grouped(all), (met * 100).checked_div(all).unwrap_or(100))
}

impl Summary {
    pub fn of(PolicyStats { label, standby, target, total, .. }: &PolicyStats) -> Self {
        let mut waits = total.waits.clone();
        waits.sort_unstable();
        let served = total.requests - total.failed;
        let at = |thousandths: u64| {
            let slower = served - (served * thousandths).div_ceil(1000);
            waits.iter().nth_back(slower as usize).map_or(0.0, |wait| f64::from(*wait) / 1000.0)
        };
        let mut latencies = total.latencies();
        let [p50, p90, p95, p99, p999, max] =
            [50.0, 90.0, 95.0, 99.0, 99.9, 100.0].map(|percent| latencies.percentile_ms(percent));
        Self {
            policy: label.clone(),
            requests: total.requests,
            failed: total.failed,
            cold_starts: total.cold_starts(),
            pod_seconds: total.pod_seconds(),
            standby: standby.map(|mode| StandbySummary {
                mode,
                wakes: total.wakes(),
                pod_seconds: total.standby_seconds(),
            }),
            wait_ms: Waits { p50: at(500), p90: at(900), p99: at(990), p999: at(999), max: at(1000) },
            latency_ms: LatencySummary { p50, p90, p95, p99, p999, max },
            latency_target: target.map(|target| {
                let actual_ms = latencies.percentile_ms(target.percent);
                TargetSummary {
                    text: target.to_string(),
                    percentile: target.percent,
                    target_ms: target.time_ms(),
                    actual_ms,
                    met: actual_ms <= target.time_ms(),
                    minutes: total.minutes.all,
                    minutes_met: total.minutes.met,
                }
            }),
            calls: total.calls,
        }
    }
}

/// Each table has its headings, and then a row for each policy.
pub fn tables(summaries: &[Summary]) -> [Vec<Vec<String>>; 2] {
    [cost_rows(summaries), latency_rows(summaries)]
}

/// Either all policies have a target, or none.
fn latency_rows(summaries: &[Summary]) -> Vec<Vec<String>> {
    let mut headings = Vec::from(LATENCY_HEADINGS.map(String::from));
    if summaries.iter().any(|summary| summary.latency_target.is_some()) {
        headings.extend(TARGET_HEADINGS.map(String::from));
    }
    let row = |summary: &Summary| {
        let LatencySummary { p50, p90, p95, p99, p999, max } = summary.latency_ms;
        let cells = [printable(&summary.policy)].into_iter().chain([p50, p90, p95, p99, p999, max].map(format_ms));
        cells.chain(summary.latency_target.iter().flat_map(TargetSummary::cells)).collect()
    };
    [headings].into_iter().chain(summaries.iter().map(row)).collect()
}

fn cost_rows(summaries: &[Summary]) -> Vec<Vec<String>> {
    let mut rows =
        Vec::from_iter([HEADINGS.map(String::from)].into_iter().chain(common_cells(summaries)).map(Vec::from));
    if summaries.iter().any(|summary| summary.standby.is_some()) {
        let cells =
            |summary: &Summary| summary.standby.as_ref().map_or(["0", "0"].map(String::from), StandbySummary::cells);
        let added = [STANDBY_HEADINGS.map(String::from)].into_iter().chain(summaries.iter().map(cells));
        for (row, cells) in rows.iter_mut().zip(added) {
            row.splice(STANDBY_COLUMN..STANDBY_COLUMN, cells);
        }
    }
    rows
}

/// The cells under `HEADINGS`. Each policy after the first is compared with that one.
fn common_cells(summaries: &[Summary]) -> impl Iterator<Item = [String; 9]> {
    summaries.iter().enumerate().map(|(index, summary)| {
        let compared = |figure: fn(&Summary) -> f64| match (figure(summary), figure(&summaries[0])) {
            (value, first) if index > 0 && first > 0.0 => {
                format!("{} ({:.2}×)", grouped(value.round() as u64), value / first)
            }
            (value, _) => grouped(value.round() as u64),
        };
        let Waits { p50, p90, p99, p999, max } = summary.wait_ms;
        [
            printable(&summary.policy),
            compared(|summary| summary.cold_starts as f64),
            compared(|summary| summary.pod_seconds),
            format_ms(p50),
            format_ms(p90),
            format_ms(p99),
            format_ms(p999),
            format_ms(max),
            grouped(summary.failed),
        ]
    })
}

pub fn text(summaries: &[Summary]) -> String {
    tables(summaries).map(|rows| aligned(&rows)).join("\n\n")
}

pub fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        String::from_iter(cells).trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
