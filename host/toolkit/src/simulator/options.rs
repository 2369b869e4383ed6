//! The command line.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;

use super::{
    import::{Hints, Values, parse_date},
    metrics::Steps,
    patterns::Pattern,
    units::{micros, parse_duration},
};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Options {
    /// A bundled policy's name or a component's file. LABEL=POLICY names it, to compare a policy with itself.
    #[arg(required = true, value_name = "POLICY")]
    pub(super) policies: Vec<String>,
    /// A CSV file of requests, counts or rates, a web server's access log, or Prometheus' answer to a range query
    #[arg(long, value_name = "FILE", conflicts_with_all = ["pattern", "length"])]
    pub(super) trace: Option<PathBuf>,
    /// Made-up traffic, in place of a trace
    #[arg(long, default_value = "fleet")]
    pub(super) pattern: Pattern,
    /// How long the pattern lasts
    #[arg(long, value_name = "DURATION", default_value = "6h", value_parser = length)]
    pub(super) length: Duration,
    /// Sets a parameter, as the annotation autoscaling.ebb.dev/NAME would; or ebb.dev/standby, or ebb.dev/standby-for
    #[arg(long, value_name = "[POLICY:]NAME=VALUE", value_parser = Assignment::parse)]
    pub(super) set: Vec<Assignment>,
    /// Sets a key of the policy's configuration, as its Plugin would
    #[arg(long, value_name = "[POLICY:]KEY=VALUE", value_parser = Assignment::parse)]
    pub(super) config: Vec<Assignment>,
    /// Runs each policy four times: with no standby, paused, stopped, and with min-scale 1
    #[arg(long)]
    pub(super) compare_standby: bool,
    /// Sets the operator's standby, standby-for or max-standby-for
    #[arg(long, value_name = "[POLICY:]KEY=VALUE", value_parser = Assignment::parse)]
    pub(super) config_autoscaler: Vec<Assignment>,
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
    /// How to print the results
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    pub(super) output: Format,
    /// Also writes a page that draws load against pods
    #[arg(long, value_name = "FILE.html")]
    pub(super) report: Option<PathBuf>,
}

impl Options {
    pub(super) fn hints(&self) -> Hints<'_> {
        let (time_format, interval) = (self.time_format.as_deref(), self.interval.map(micros));
        Hints { time_format, interval, values: self.values, columns: &self.column }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone)]
pub struct Assignment {
    /// For all policies if absent.
    pub policy: Option<String>,
    pub name: String,
    pub value: String,
}

impl Assignment {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (key, value) = text.split_once('=').ok_or("it must be NAME=VALUE or POLICY:NAME=VALUE")?;
        let (policy, name) = key.rsplit_once(':').map_or((None, key), |(policy, name)| (Some(policy.into()), name));
        Ok(Self { policy, name: name.into(), value: value.into() })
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
