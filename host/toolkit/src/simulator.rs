//! `ebb plugin simulate` replays traffic through scaling policies on a virtual clock.
//! `docs/simulation.md` describes it for users.
//!
//! The policy is the real component, called and bounded by the controller's code. The pods and the proxy are a model.

mod candidate;
mod diagnostics;
mod import;
mod latency;
mod median;
mod metrics;
mod options;
mod parallel;
mod patterns;
mod replay;
mod report;
mod request_time;
pub mod rollout;
mod standby;
mod stats;
mod summary;
mod target;
mod trace;
pub mod tune;
mod units;
mod workload;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::Context;
use ebb_sandbox::Sandbox;

pub use self::options::Options;
use self::{diagnostics::Diagnostics, options::Format, replay::Scenario, summary::Summary};

/// Simulates each policy and prints the results. `cache_dir` keeps compiled code from one run to the next.
pub fn run(options: Options, cache_dir: Option<ebb_sandbox::CacheDir>) -> anyhow::Result<()> {
    run_with(&options, &Sandbox::new(cache_dir)?, &mut io::stdout(), &mut Diagnostics::standard_error())
}

/// Like [`run`], with the results and the notes going elsewhere than to the standard streams.
pub fn run_into(
    options: &Options,
    sandbox: &Sandbox,
    results: &mut dyn Write,
    notes: &mut dyn Write,
) -> anyhow::Result<()> {
    run_with(options, sandbox, results, &mut Diagnostics::new(Box::new(notes), false))
}

fn run_with(
    options: &Options,
    sandbox: &Sandbox,
    results: &mut dyn Write,
    diagnostics: &mut Diagnostics,
) -> anyhow::Result<()> {
    let trace = options.workload.load_trace(diagnostics)?;
    let (candidates, kpa) = candidate::load(options, sandbox)?;
    let standby_notes = Vec::from_iter(candidates.iter().filter_map(candidate::Candidate::describe_standby));
    standby_notes.iter().for_each(|note| diagnostics.note(note));
    let scenario = Scenario::new(&options.workload, &trace, kpa);

    // Whatever can fail early should fail before the first policy's long run.
    candidates.iter().try_for_each(|candidate| replay::check_first_call(&scenario, candidate))?;
    let unwritable = |path: &Path| format!("cannot write {}", path.display());
    if let Some(path) = &options.report {
        File::options().create(true).append(true).open(path).with_context(|| unwritable(path))?;
    }

    let policies = candidates.iter().map(|candidate| median::replay(&scenario, candidate, diagnostics));
    let policies = policies.collect::<anyhow::Result<Vec<_>>>()?;
    let summaries = Vec::from_iter(policies.iter().map(Summary::of));
    if let Some(path) = &options.report {
        fs::write(path, report::page(&scenario, &policies, &summaries, &standby_notes))
            .with_context(|| unwritable(path))?;
    }
    let text = match (options.output, &summaries[..]) {
        (Format::Text, _) => summary::text(&summaries),
        (Format::Json, [only]) => serde_json::to_string_pretty(only)?,
        (Format::Json, all) => serde_json::to_string_pretty(all)?,
    };
    Ok(writeln!(results, "{text}")?)
}
