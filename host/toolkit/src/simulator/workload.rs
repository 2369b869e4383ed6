//! The flags that describe the traffic and the app, whichever policy meets them.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;

use super::{
    diagnostics::Diagnostics,
    import::{self, Hints, Values, parse_date},
    metrics::Steps,
    patterns::{self, Pattern},
    trace::Trace,
    units::{micros, parse_duration},
};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, clap::Args)]
pub struct Workload {
    /// A CSV file of requests, counts or rates, a web server's access log, or Prometheus' answer to a range query
    #[arg(long, value_name = "FILE", conflicts_with_all = ["pattern", "length"])]
    pub(super) trace: Option<PathBuf>,
    /// Made-up traffic, in place of a trace
    #[arg(long, default_value = "fleet")]
    pub(super) pattern: Pattern,
    /// How long the pattern lasts
    #[arg(long, value_name = "DURATION", default_value = "6h", value_parser = length)]
    pub(super) length: Duration,
    /// The results of a policy's query over time, such as 0s=0,10m=250,20m=absent
    #[arg(long, value_name = "[QUERY:]TIME=VALUE,...", value_parser = Steps::parse)]
    pub(super) metric: Vec<Steps>,
    /// The most requests that a pod takes at once; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) container_concurrency: u32,
    /// How long a pod takes to start
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = up_to_an_hour)]
    pub(super) startup_time: Duration,
    /// How long a paused app takes to wake
    #[arg(long, value_name = "DURATION", default_value = "5ms", value_parser = up_to_an_hour)]
    pub(super) paused_wake_time: Duration,
    /// How long a stopped app takes to start again [default: 200ms, or --startup-time if that is less]
    #[arg(long, value_name = "DURATION", value_parser = up_to_an_hour)]
    pub(super) stopped_wake_time: Option<Duration>,
    /// How long each request takes [default: the trace's duration_ms, or else 1s]
    #[arg(long, value_name = "DURATION", value_parser = up_to_an_hour)]
    pub(super) request_time: Option<Duration>,
    /// How long to go on after the traffic ends
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = up_to_an_hour)]
    pub(super) tail: Duration,
    /// Chooses the random times at which counted requests arrive
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(super) seed: u64,
    /// When the traffic begins [default: the trace's first time, or else 2024-01-01T00:00:00Z, a Monday]
    #[arg(long, value_name = "TIME", value_parser = start)]
    pub(super) start: Option<Timestamp>,
    /// How the trace spells its times: s, ms, min, days (a spreadsheet's), or a pattern such as '%d/%m/%Y %H:%M:%S'
    #[arg(long, value_name = "FORMAT", requires = "trace")]
    pub(super) time_format: Option<String>,
    /// The time that each row of the trace covers; 0s if its time is exact [default: from the times of the rows]
    #[arg(long, value_name = "DURATION", value_parser = up_to_a_day, requires = "trace")]
    pub(super) interval: Option<Duration>,
    /// What the numbers in the trace are [default: what the name of their column says]
    #[arg(long, value_name = "KIND", requires = "trace")]
    pub(super) values: Option<Values>,
    /// The trace's column with those numbers; each of several is a revision
    #[arg(long, value_name = "NAME", requires = "trace")]
    pub(super) column: Vec<String>,
}

impl Workload {
    /// Reads or makes up the traffic, and says what it is.
    pub(super) fn load_trace(&self, diagnostics: &mut Diagnostics) -> anyhow::Result<Trace> {
        let trace = match &self.trace {
            Some(path) => {
                let (trace, notes) = import::read(path, &self.hints(), self.request_time)?;
                diagnostics.note(&format!("How {} was read:", path.display()));
                notes.iter().for_each(|note| diagnostics.note(&format!("  {note}")));
                trace
            }
            None => patterns::generate(self.pattern, micros(self.length), self.seed),
        };
        diagnostics.note(&trace.describe());
        Ok(trace)
    }

    fn hints(&self) -> Hints<'_> {
        let (time_format, interval) = (self.time_format.as_deref(), self.interval.map(micros));
        Hints { time_format, interval, values: self.values, columns: &self.column }
    }
}

fn up_to_an_hour(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text)
        .filter(|duration| *duration <= HOUR)
        .ok_or("it must be a duration of up to 1h, such as 250ms or 2s")
}

fn up_to_a_day(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text)
        .filter(|duration| *duration <= HOUR * 24)
        .ok_or("it must be a duration of up to 24h, such as 15s")
}

fn length(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(60)..=HOUR * 24 * 7;
    parse_duration(text).filter(|length| allowed.contains(length)).ok_or("it must be a duration from 1m to 168h".into())
}

fn start(text: &str) -> Result<Timestamp, &'static str> {
    parse_date(text).map_err(|_| "it must be a time since 1970, such as 2026-03-29T00:00:00Z")
}
