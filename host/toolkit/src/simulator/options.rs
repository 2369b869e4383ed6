//! The command line.

use std::path::PathBuf;

use super::{target::Target, workload::Workload};

#[derive(clap::Args)]
pub struct Options {
    /// A bundled policy's name or a component's file. LABEL=POLICY names it, to compare a policy with itself.
    #[arg(required = true, value_name = "POLICY")]
    pub(super) policies: Vec<String>,
    #[command(flatten)]
    pub(super) workload: Workload,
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
    /// The latency to judge the policies by, such as p95=500ms [default: a policy's parameter p95]
    #[arg(long, value_name = "pN=DURATION", value_parser = Target::parse)]
    pub(super) latency_target: Option<Target>,
    /// How to print the results
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    pub(super) output: Format,
    /// Also writes a page that draws load, pods and latency over time
    #[arg(long, value_name = "FILE.html")]
    pub(super) report: Option<PathBuf>,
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
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (key, value) = text.split_once('=').ok_or("it must be NAME=VALUE or POLICY:NAME=VALUE")?;
        let (policy, name) = key.rsplit_once(':').map_or((None, key), |(policy, name)| (Some(policy.into()), name));
        Ok(Self { policy, name: name.into(), value: value.into() })
    }
}
