//! The results of all runs.

use ebb_client::output;
use ebb_rollout::Stage;
use serde::Serialize;

use super::model::Run;
use crate::simulator::units::{SECOND, format_duration, grouped};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    runs: u64,
    finished: u64,
    rolled_back: u64,
    /// At the end, the new revision had all traffic and could still be rolled back.
    watching: u64,
    unfinished: u64,
    /// These have a value for each run.
    seconds: Vec<u64>,
    new_requests: Vec<u64>,
    new_failures: Vec<u64>,
    longest_wait_seconds: Vec<u64>,
    /// Of the first run, each with its second.
    pub messages: Vec<(u64, String)>,
}

impl Summary {
    pub fn new(first: &Run) -> Self {
        let mut summary = Self { messages: first.messages.clone(), ..Self::default() };
        summary.add(first);
        summary
    }

    pub fn add(&mut self, run: &Run) {
        self.runs += 1;
        *match run.rollout.stage {
            Stage::Finished => &mut self.finished,
            Stage::RolledBack => &mut self.rolled_back,
            Stage::Watching => &mut self.watching,
            Stage::Moving => &mut self.unfinished,
        } += 1;
        self.seconds.push(run.seconds.len() as u64);
        self.new_requests.push(run.new_requests);
        self.new_failures.push(run.seconds.iter().map(|second| u64::from(second.failures[1])).sum());
        self.longest_wait_seconds.push(run.longest_wait);
    }

    /// As in `200 runs: 199 finished (99.5%), 1 rolled back (0.5%).`
    pub fn outcomes(&self) -> String {
        let counts = [
            (self.finished, "finished"),
            (self.rolled_back, "rolled back"),
            (self.watching, "still watching"),
            (self.unfinished, "unfinished"),
        ];
        let parts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| match self.runs {
            1 => what.into(),
            runs => format!("{} {what} ({:.1}%)", grouped(count), 100.0 * count as f64 / runs as f64),
        });
        let runs = if self.runs == 1 { "Result".into() } else { format!("{} runs", grouped(self.runs)) };
        format!("{runs}: {}.", Vec::from_iter(parts).join(", "))
    }

    /// With a row of headings.
    pub fn figures(&self) -> Vec<[String; 3]> {
        let row = |name: &str, values: &[u64], format: fn(u64) -> String| {
            let mut sorted = values.to_vec();
            sorted.sort_unstable();
            [name.into(), format(sorted[sorted.len() / 2]), format(sorted[sorted.len() - 1])]
        };
        vec![
            ["", "MEDIAN", "MOST"].map(String::from),
            row("Time", &self.seconds, format_seconds),
            row("Requests to the new revision", &self.new_requests, grouped),
            row("Of those, failed", &self.new_failures, grouped),
            row("Longest wait for a pod", &self.longest_wait_seconds, format_seconds),
        ]
    }

    pub fn timeline(&self) -> Vec<[String; 2]> {
        self.messages.iter().map(|(second, message)| [format_seconds(*second), message.clone()]).collect()
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::from_iter((self.runs > 1).then(|| "The first run:".to_owned()));
        lines.extend(output::table(&self.timeline()));
        lines.extend([String::new(), self.outcomes()]);
        lines.extend(output::table(&self.figures()));
        lines.join("\n")
    }
}

pub fn format_seconds(seconds: u64) -> String {
    format_duration(seconds * SECOND)
}
