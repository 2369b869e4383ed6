//! `ebb plugin tune` searches a policy's settings on the first part of a trace, and checks the winner on the rest.
//! `docs/tuning.md` describes it for users, and `plan.rs` has the steps.

mod annotations;
mod evaluator;
mod feasibility;
mod figures;
mod goal;
mod json;
mod options;
mod outcome;
mod page;
mod parameter;
mod plan;
mod plot;
mod ranges;
mod score;
mod search;
mod split;
mod text;
mod trials;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, ensure};
use ebb_sandbox::{CacheDir, Sandbox};

use self::outcome::Verdict;
pub use self::{options::Options, plan::Interruption};
use super::{diagnostics::Diagnostics, options::Format};

/// Prints the results, and fails unless the winner meets the goal on both parts.
pub fn run(options: &Options, cache_dir: Option<CacheDir>, interruption: Interruption) -> anyhow::Result<()> {
    run_with(options, &Sandbox::new(cache_dir)?, interruption, &mut io::stdout(), &mut Diagnostics::standard_error())
}

/// Like [`run`], with the results going elsewhere than to standard output. `terminal` stands for standard error.
pub fn run_into(
    options: &Options,
    sandbox: &Sandbox,
    interruption: Interruption,
    results: &mut dyn Write,
    terminal: &mut dyn Write,
) -> anyhow::Result<()> {
    run_with(options, sandbox, interruption, results, &mut Diagnostics::new(Box::new(terminal), true))
}

fn run_with(
    options: &Options,
    sandbox: &Sandbox,
    interruption: Interruption,
    results: &mut dyn Write,
    diagnostics: &mut Diagnostics,
) -> anyhow::Result<()> {
    options.check()?;
    let trace = options.workload.load_trace(diagnostics)?;
    feasibility::check(options, &trace)?;
    let unwritable = |path: &Path| format!("cannot write {}", path.display());
    if let Some(path) = &options.report {
        File::options().create(true).append(true).open(path).with_context(|| unwritable(path))?;
    }

    let outcome = plan::carry_out(options, &trace, sandbox, interruption, diagnostics);
    // This ends the line of progress.
    diagnostics.note("");
    let outcome = outcome?;
    let printed = match options.output {
        Format::Text => writeln!(results, "{}", text::results(&outcome)),
        Format::Json => writeln!(results, "{:#}", json::results(&outcome)),
    };
    if let Some(path) = &options.report {
        let name = options.workload.trace.as_ref().and_then(|path| path.file_name()).map(|name| name.to_string_lossy());
        let traffic = format!("{}: {}", name.as_deref().unwrap_or("A built-in pattern"), trace.describe());
        fs::write(path, page::results(&outcome, &traffic)).with_context(|| unwritable(path))?;
    }
    ensure!(outcome.verdict() == Verdict::Met, "{}", outcome.conclusion());
    Ok(printed?)
}
