//! The command line.

use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use ebb_api::Entries;

use super::{
    goal::{Goal, Measure},
    parameter::{Parameter, short_name},
};
use crate::simulator::{
    options::Format,
    workload::{Workload, share},
};

#[derive(clap::Args)]
#[group(id = "tune")]
pub struct Options {
    /// A bundled policy's name or a component's file. NAME=FILE gives the name of the file's Plugin.
    pub(super) policy: String,
    /// What to keep to: p95=2s or another percentile, cold-starts=10, failed=0.1%, or cost=5000 in pod-seconds
    #[arg(long, required = true, value_name = "MEASURE=LIMIT", value_parser = Goal::parse)]
    pub(super) goal: Vec<Goal>,
    /// What to make as small as the goals allow: cost, cold-starts, failed, or a percentile such as p99
    #[arg(long, alias = "minimise", value_name = "MEASURE", default_value = "cost", value_parser = Measure::parse)]
    pub(super) minimize: Measure,
    /// A parameter to search, with a range such as window=6s..5m or a list such as metric=concurrency,rps [default:
    /// the main ones of a bundled policy]
    #[arg(long, value_name = "NAME=VALUES", value_parser = Parameter::parse)]
    pub(super) vary: Vec<Parameter>,
    /// A starting setting, as the annotation autoscaling.ebb.dev/NAME would be. It stays unless --vary names it.
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub(super) set: Vec<(String, String)>,
    /// Sets a key of the policy's configuration, as its Plugin would
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub(super) config: Vec<(String, String)>,
    /// Sets the operator's standby, standby-for or max-standby-for
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub(super) config_autoscaler: Vec<(String, String)>,
    /// The most choices of settings to try
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub(super) trials: u16,
    /// The share at the end of the trace that the search does not see, from 10% to 50%
    #[arg(long, value_name = "PERCENT", default_value = "30%", value_parser = unseen_share)]
    pub(super) unseen: f64,
    /// What a paused pod costs, as a share of a running one
    #[arg(long, value_name = "PERCENT", default_value = "50%", value_parser = share)]
    pub(super) paused_cost: f64,
    /// What a stopped pod costs, as a share of a running one
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = share)]
    pub(super) stopped_cost: f64,
    /// How to print the results
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    pub(super) output: Format,
    /// Also writes a page that plots the trials
    #[arg(long, value_name = "FILE.html")]
    pub(super) report: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Traffic and the app")]
    pub(super) workload: Workload,
}

impl Options {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        for (index, goal) in self.goal.iter().enumerate() {
            let measure = goal.measure;
            ensure!(self.goal[..index].iter().all(|other| other.measure != measure), "{measure} has two goals");
        }
        if self.goal.iter().all(|goal| goal.measure == self.minimize) {
            let other = if self.minimize == Measure::Cost { "cold-starts or --minimize p99" } else { "cost" };
            bail!("{} is both the only goal and what is minimized; give --minimize {other}", self.minimize);
        }
        let has_cost = self.goal.iter().any(|goal| goal.measure == Measure::Cost) || self.minimize == Measure::Cost;
        ensure!(has_cost, "nothing limits the cost; add --goal cost=POD-SECONDS, or leave out --minimize");
        let is_repeated = |name: &&String| self.vary.iter().filter(|other| other.name == **name).count() > 1;
        let repeated = self.vary.iter().map(|parameter| &parameter.name).find(is_repeated);
        repeated.map_or(Ok(()), |name| Err(anyhow!("--vary names {name} twice")))
    }

    /// The columns of the results. The first two are the axes of the plot.
    pub(super) fn measures(&self) -> Vec<Measure> {
        let goals = self.goal.iter().map(|goal| goal.measure);
        let mut measures = vec![self.minimize];
        for measure in goals.chain([Measure::Cost, Measure::Latency(95.0), Measure::ColdStarts, Measure::Failed]) {
            if !measures.contains(&measure) {
                measures.push(measure);
            }
        }
        measures
    }
}

pub fn entries(assignments: &[(String, String)]) -> Entries {
    assignments.iter().cloned().collect()
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it must be NAME=VALUE")?;
    if let Some((_, bare)) = name.split_once(':') {
        return Err(format!("only one policy is tuned, so write {bare}={value}"));
    }
    Ok((short_name(name)?, value.into()))
}

fn unseen_share(text: &str) -> Result<f64, &'static str> {
    share(text).ok().filter(|share| (0.1..=0.5).contains(share)).ok_or("it must be a percentage from 10% to 50%")
}
