//! `ebb plugin simulate-rollout` runs a strategy against a model of two revisions, on a virtual clock.
//!
//! The strategy is the real component, called and bounded by the controller's code.

mod model;
mod options;
mod page;
mod pods;
mod summary;

use std::{fs, io, io::Write};

use anyhow::{Context, ensure};
use ebb_api::rollout::PARAMETER_PREFIX;
use ebb_rollout::bundled::STRATEGIES;
use ebb_sandbox::{
    Limits, Sandbox,
    rollout::{Settings, Strategy},
};

pub use self::options::Options;
use self::summary::Summary;
use super::options::{Assignment, Format};
use crate::component::{Component, bundled, echo_prints};

/// `cache_dir` keeps compiled code from one run to the next.
pub fn run(options: &Options, cache_dir: Option<ebb_sandbox::CacheDir>) -> anyhow::Result<()> {
    run_into(options, &Sandbox::new(cache_dir)?, &mut io::stdout())
}

/// Like [`run`], with the results going elsewhere than to standard output.
pub fn run_into(options: &Options, sandbox: &Sandbox, results: &mut dyn Write) -> anyhow::Result<()> {
    let path = &options.strategy;
    let names = Vec::from_iter(STRATEGIES.iter().map(|strategy| strategy.name)).join(", ");
    let component = Component::read(path).with_context(|| format!("the bundled strategies are {names}"))?;
    let loaded = Strategy::load(sandbox, &component, Limits::POLICY);
    let mut strategy = loaded.with_context(|| path.display().to_string())?;
    if !path.is_file() && path.to_str().and_then(bundled).is_some() {
        strategy = strategy.sharing_an_instance();
    }
    let entries = |assignments: &[Assignment], prefix: &str| {
        let entry = |it: &Assignment| (format!("{prefix}{}", it.name.trim_start_matches(prefix)), it.value.clone());
        Vec::from_iter(ebb_api::Entries::from_iter(assignments.iter().map(entry)))
    };
    let settings =
        Settings { parameters: entries(&options.set, PARAMETER_PREFIX), configuration: entries(&options.config, "") };
    let faults = echo_prints(|| strategy.configure(&settings))?;
    ensure!(faults.is_empty(), "the strategy refuses its settings: {}", ebb_policy::describe_faults(&faults));

    let first = echo_prints(|| model::simulate(options, &strategy, &settings, options.seed))?;
    let mut summary = Summary::new(&first);
    for seed in (1..options.runs).map(|run| options.seed.wrapping_add(run.into())) {
        summary.add(&model::simulate(options, &strategy, &settings, seed)?);
    }
    if let Some(path) = &options.report {
        let page = page::page(options, &first, &summary);
        fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let text = match options.output {
        Format::Text => summary.text(),
        Format::Json => serde_json::to_string_pretty(&summary)?,
    };
    Ok(writeln!(results, "{text}")?)
}
