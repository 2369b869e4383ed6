//! The figures for each policy, as JSON or as a table.

use serde::Serialize;

use super::{diagnostics::printable, stats::PolicyStats, units::grouped};

pub const HEADINGS: [&str; 9] =
    ["POLICY", "COLD STARTS", "POD-SECONDS", "WAIT P50", "P90", "P99", "P99.9", "MAX", "FAILED"];

#[derive(Serialize)]
pub struct Summary {
    policy: String,
    requests: u64,
    failed: u64,
    cold_starts: u64,
    pod_seconds: f64,
    wait_ms: Waits,
    /// How often the policy's `decide` was called.
    calls: u64,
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

impl Summary {
    pub fn of(PolicyStats { label, total, .. }: &PolicyStats) -> Self {
        let mut waits = total.waits.clone();
        waits.sort_unstable();
        let served = total.requests - total.failed;
        let at = |thousandths: u64| {
            let slower = served - (served * thousandths).div_ceil(1000);
            waits.iter().nth_back(slower as usize).map_or(0.0, |wait| f64::from(*wait) / 1000.0)
        };
        Self {
            policy: label.clone(),
            requests: total.requests,
            failed: total.failed,
            cold_starts: total.cold_starts(),
            pod_seconds: total.pod_seconds(),
            wait_ms: Waits { p50: at(500), p90: at(900), p99: at(990), p999: at(999), max: at(1000) },
            calls: total.calls,
        }
    }
}

/// The cells under `HEADINGS`. Each policy after the first is compared with that one.
pub fn rows(summaries: &[Summary]) -> impl Iterator<Item = [String; 9]> {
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
    let rows = Vec::from_iter([HEADINGS.map(String::from)].into_iter().chain(rows(summaries)));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &[String; 9]| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        String::from_iter(cells).trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
