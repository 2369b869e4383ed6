//! The figures for each policy, as JSON or as a table.

use ebb_api::standby::Mode;
use serde::Serialize;

use super::{diagnostics::printable, stats::PolicyStats, units::grouped};

const HEADINGS: [&str; 9] =
    ["POLICY", "COLD STARTS", "POD-SECONDS", "WAIT P50", "P90", "P99", "P99.9", "MAX", "FAILED"];

/// They follow the pod-seconds, in a table in which some policy has standby.
const STANDBY_HEADINGS: [&str; 2] = ["WAKES", "STANDBY POD-SECONDS"];
const STANDBY_COLUMN: usize = 3;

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

impl Summary {
    pub fn of(PolicyStats { label, standby, total, .. }: &PolicyStats) -> Self {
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
            calls: total.calls,
        }
    }
}

/// The headings, and then a row for each policy.
pub fn rows(summaries: &[Summary]) -> Vec<Vec<String>> {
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
        let wait = |wait_ms: f64| format!("{} ms", grouped(wait_ms.round() as u64));
        let Waits { p50, p90, p99, p999, max } = summary.wait_ms;
        [
            printable(&summary.policy),
            compared(|summary| summary.cold_starts as f64),
            compared(|summary| summary.pod_seconds),
            wait(p50),
            wait(p90),
            wait(p99),
            wait(p999),
            wait(max),
            grouped(summary.failed),
        ]
    })
}

pub fn table(summaries: &[Summary]) -> String {
    let rows = rows(summaries);
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        String::from_iter(cells).trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
