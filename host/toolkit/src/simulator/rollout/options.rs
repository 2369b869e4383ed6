//! The command line.

use std::{path::PathBuf, time::Duration};

use crate::simulator::{
    options::{Assignment, Format},
    request_time::RequestTime,
    units::parse_duration,
};

const MAX_RATE: f64 = 10_000.0;
const MAX_DURATION: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ebb plugin simulate-rollout canary --rate 1000 --new-errors 33% --report canary.html\n  ebb plugin simulate-rollout canary --old-errors 5% --runs 1000\n  ebb plugin simulate-rollout replace --pods 3 --room 3"
)]
pub struct Options {
    /// A bundled strategy's name, or a component's file
    pub(super) strategy: PathBuf,
    /// Requests a second, which come at random times
    #[arg(long, value_name = "N", default_value = "100", value_parser = rate)]
    pub(super) rate: f64,
    /// The share of its requests that the old revision fails
    #[arg(long, value_name = "N%", default_value = "0%", value_parser = fraction)]
    pub(super) old_errors: f64,
    /// The same for the new revision [default: as the old one]
    #[arg(long, value_name = "N%", value_parser = fraction)]
    pub(super) new_errors: Option<f64>,
    /// How long the old revision takes for a request: a duration, or percentiles
    #[arg(long, value_name = "TIME", default_value = "p50=50ms,p95=150ms", value_parser = RequestTime::parse)]
    pub(super) old_time: RequestTime,
    /// The same for the new revision [default: as the old one]
    #[arg(long, value_name = "TIME", value_parser = RequestTime::parse)]
    pub(super) new_time: Option<RequestTime>,
    /// The new revision's pods crash as they start
    #[arg(long)]
    pub(super) new_crashes: bool,
    /// The pods that each revision wants
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub(super) pods: u32,
    /// The pods that fit, of both revisions together [default: any number]
    #[arg(long, value_name = "N")]
    pub(super) room: Option<u32>,
    /// How long a pod takes to become ready
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    pub(super) startup_time: Duration,
    /// When to stop a rollout that has not ended
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = duration)]
    pub(super) duration: Duration,
    /// Sets a parameter, as the annotation rollout.ebb.dev/NAME would
    #[arg(long, value_name = "NAME=VALUE", value_parser = Assignment::parse)]
    pub(super) set: Vec<Assignment>,
    /// Sets a key of the strategy's configuration, as its Plugin would
    #[arg(long, value_name = "KEY=VALUE", value_parser = Assignment::parse)]
    pub(super) config: Vec<Assignment>,
    /// How many rollouts to run, each with the next seed
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub(super) runs: u32,
    /// The seed of the first run
    #[arg(long, value_name = "N", default_value = "1")]
    pub(super) seed: u64,
    /// How to print the results
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    pub(super) output: Format,
    /// Also writes a page that draws the first run's shares, failures and pods
    #[arg(long, value_name = "FILE.html")]
    pub(super) report: Option<PathBuf>,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.0..=MAX_RATE).contains(rate)).ok_or("it must be a number from 0 to 10000")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or("it must be from 0% to 100%, with the sign")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).filter(|time| *time <= MAX_DURATION).ok_or("it must be a duration of up to 720h, such as 90s")
}
