//! The flags that describe the traffic and the app, whichever policy meets them.

use std::{path::PathBuf, time::Duration};

use ebb_api::quantity;
use jiff::Timestamp;

use super::{
    diagnostics::Diagnostics,
    import::{self, Hints, Values, parse_date},
    metrics::Steps,
    patterns::{self, Pattern},
    request_time::RequestTime,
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
    /// How long a request takes on an idle pod, such as 250ms or p50=200ms,p95=1s [default: the trace's, or else 1s]
    #[arg(long, value_name = "DURATION|PERCENTILES", value_parser = RequestTime::parse)]
    pub(super) request_time: Option<RequestTime>,
    /// The share of that time which is processor time, such as 40%; requests on one pod then slow each other
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    pub(super) cpu_share: Option<f64>,
    /// The cores that a pod's requests share, such as 500m or 2
    #[arg(long, value_name = "CORES", default_value = "1", value_parser = cores, requires = "cpu_share")]
    pub(super) pod_cpu: f64,
    /// The memory that a pod uses, such as 256Mi, for a policy that reads it
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    pub(super) pod_memory: Option<u64>,
    /// How long to go on after the traffic ends
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = up_to_an_hour)]
    pub(super) tail: Duration,
    /// Chooses the random times: when counted requests arrive, and how long requests take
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
                let (trace, notes) = import::read(path, &self.hints(), self.request_time.as_ref())?;
                diagnostics.note(&format!("How {} was read:", path.display()));
                notes.iter().for_each(|note| diagnostics.note(&format!("  {note}")));
                trace
            }
            None => patterns::generate(self.pattern, micros(self.length), self.seed),
        };
        diagnostics.note(&trace.describe());
        Ok(trace)
    }

    /// Whether the flags say anything of what a pod uses.
    pub(super) fn has_usage(&self) -> bool {
        self.cpu_share.is_some() || self.pod_memory.is_some()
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

pub fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    Ok(percent.ok_or("it must be from 0% to 100%, such as 40%")? / 100.0)
}

fn cores(text: &str) -> Result<f64, &'static str> {
    let cores = quantity::nanos(text).map(|nanos| nanos as f64 / 1e9);
    cores.filter(|cores| (0.001..=1024.0).contains(cores)).ok_or("it must be from 1m to 1024 cores, such as 500m or 2")
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    let bytes = quantity::nanos(text).map(quantity::whole);
    bytes.filter(|bytes| *bytes >= 1 << 10).ok_or("it must be an amount of memory, such as 256Mi")
}

fn length(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(60)..=HOUR * 24 * 7;
    parse_duration(text).filter(|length| allowed.contains(length)).ok_or("it must be a duration from 1m to 168h".into())
}

fn start(text: &str) -> Result<Timestamp, &'static str> {
    parse_date(text).map_err(|_| "it must be a time since 1970, such as 2026-03-29T00:00:00Z")
}
