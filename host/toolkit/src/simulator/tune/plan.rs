//! The steps of a search: the starting settings, the trials, and the check of the winner.
//!
//! The winner is chosen before it is replayed on the unseen part, and nothing is chosen after that.

use std::io;

use anyhow::{Context, bail, ensure};
use ebb_policy::bundled;
use ebb_sandbox::Sandbox;
use tokio_util::sync::CancellationToken;

use super::{
    annotations,
    evaluator::{Evaluation, Evaluator, Part},
    goal::{Goal, Limit, Measure},
    options::Options,
    outcome::{Outcome, PartResult, describe_skipped},
    ranges,
    split::Split,
    trials::{Results, Trials},
};
use crate::simulator::{
    candidate::{compile, label_and_source},
    diagnostics::Diagnostics,
    replay::Scenario,
    trace::{Revision, Trace},
};

/// Starts to listen for the next Ctrl-C.
pub type Interruption<'a> = &'a dyn Fn() -> io::Result<CancellationToken>;

const TOO_EARLY: &str = "interrupted before any trial had finished";

/// The first Ctrl-C ends the search, and the second the check of the best so far.
struct Stop<'a> {
    interruption: Interruption<'a>,
    token: CancellationToken,
    has_come: bool,
}

impl Stop<'_> {
    /// After the first Ctrl-C, listens for the second.
    fn renew(&mut self, diagnostics: &mut Diagnostics) -> io::Result<()> {
        if self.token.is_cancelled() && !self.has_come {
            (self.token, self.has_come) = ((self.interruption)()?, true);
            diagnostics.note("Interrupted. Checking the best so far; Ctrl-C skips that.");
        }
        Ok(())
    }
}

pub fn carry_out<'a>(
    options: &'a Options,
    trace: &Trace,
    sandbox: &Sandbox,
    interruption: Interruption,
    diagnostics: &mut Diagnostics,
) -> anyhow::Result<Outcome<'a>> {
    let (label, source) = label_and_source(&options.policy);
    let kpa = compile(sandbox, "kpa")?;
    let policy = if source == "kpa" { kpa.clone() } else { compile(sandbox, source)? };
    let evaluator = Evaluator { options, label, policy };
    let names = evaluator.parameter_names();
    let start = ranges::starting_settings(options, names.iter().any(|name| name == "p95"));

    let scenario = Scenario::new(&options.workload, trace, kpa.clone());
    let split = Split::new(trace, scenario.length, options.unseen)?;
    let mut first_part = Scenario::new(&options.workload, &split.searched, kpa);
    first_part.length = split.searched.length;
    let is_bundled = bundled::component(source).is_some();
    let (searched, unseen) = (Part::new(&first_part, 0, is_bundled), Part::new(&scenario, split.slice, is_bundled));
    // What is wrong with the ranges does not depend on the starting settings' figures, which can take long.
    if ranges::parameters(options, source, &split.searched, None)?.is_empty() {
        bail!("{}", ask_for_ranges(label, &names));
    }

    let stop = interruption()?;
    let mut replay_start = |name: &str, part: &Part| {
        let what = format!("The starting settings on the {name} part");
        evaluator.run_one(&what, part, &start, &stop, diagnostics).context(TOO_EARLY)
    };
    let (start_searched, start_unseen) = (replay_start("searched", &searched)?, replay_start("unseen", &unseen)?);
    let [searched_goals, unseen_goals] = share_out(options, &split, [&start_searched, &start_unseen]);

    let start_figures = start_searched.as_ref().ok();
    let parameters = ranges::parameters(options, source, &split.searched, start_figures)?;
    diagnostics.note("The search varies:");
    for parameter in &parameters {
        diagnostics.note(&format!(
            "  --vary {}={} ({} values)",
            parameter.name,
            parameter.written,
            parameter.values.len()
        ));
    }
    if searched.draws() > 1 {
        diagnostics.note(&format!(
            "The trace is short, so each trial is the mean of {} draws of its times.",
            searched.draws()
        ));
    }
    let (parameters, goals) = (&parameters, &searched_goals);
    let trials = Trials { evaluator: &evaluator, part: &searched, parameters, goals, start: &start, start_figures };
    let mut stop = Stop { interruption, token: stop, has_come: false };
    let results = match is_bundled {
        true => trials.run(&stop.token, diagnostics),
        false => search_with_shared_instances(&trials, &Part::new(&first_part, 0, true), &mut stop, diagnostics)?,
    };
    stop.renew(diagnostics)?;
    ensure!(results.winner.is_some() || !stop.has_come, TOO_EARLY);
    let winner = results.winner.with_context(|| {
        format!("{label} could run none of the trials\n{}", describe_skipped(&results.skipped).join("\n"))
    })?;
    let settings = trials.settings(&winner.varied);
    let checked = evaluator.run_one("The winner on the unseen part", &unseen, &settings, &stop.token, diagnostics);

    let requests = |trace: &Trace| trace.revisions.iter().map(Revision::count).sum::<u64>();
    let class = if is_bundled { source.into() } else { annotations::plugin_name(label) };
    Ok(Outcome {
        options,
        label: label.into(),
        annotations: annotations::yaml(&class, &settings),
        searched: PartResult {
            name: "searched",
            length: split.searched.length,
            requests: requests(&split.searched),
            goals: searched_goals,
            start: start_searched,
            winner: Some(Ok(winner.figures.clone())),
        },
        unseen: PartResult {
            name: "unseen",
            length: trace.length.saturating_sub(split.searched.length),
            requests: requests(trace) - requests(&split.searched),
            goals: unseen_goals,
            start: start_unseen,
            winner: checked,
        },
        start,
        trials: results.trials,
        skipped: results.skipped,
        winner,
        edge: results.edge,
        is_interrupted: stop.has_come,
    })
}

/// Calls that share an instance are many times quicker, but wrong for a policy that keeps something in a global variable.
/// So the winner is replayed with a fresh instance for each call, and if that differs, the search is repeated that way.
fn search_with_shared_instances(
    exact: &Trials,
    shared: &Part,
    stop: &mut Stop,
    diagnostics: &mut Diagnostics,
) -> io::Result<Results> {
    let mut results = Trials { part: shared, ..*exact }.run(&stop.token, diagnostics);
    stop.renew(diagnostics)?;
    if let Some(winner) = results.winner.take() {
        let (what, settings) = ("The winner on the searched part", exact.settings(&winner.varied));
        let again = exact.evaluator.run_one(what, exact.part, &settings, &stop.token, diagnostics);
        if again.as_ref().is_none_or(|again| again.as_ref() == Ok(&winner.figures)) {
            return Ok(Results { winner: Some(winner), ..results });
        }
        diagnostics.note(&format!(
            "{} decides otherwise when its calls share an instance, so it keeps something outside its state. The \
             search needs a fresh instance for each call, which is slower.",
            exact.evaluator.label
        ));
        results.winner = again.and_then(Result::ok).map(|figures| exact.trial(winner.varied, figures));
    }
    Ok(if stop.has_come { results } else { exact.run(&stop.token, diagnostics) })
}

/// The goals of the searched part and of the unseen part, given how the starting settings do on each.
fn share_out(options: &Options, split: &Split, start: [&Evaluation; 2]) -> [Vec<Goal>; 2] {
    let at_start = |measure| start.map(|figures| figures.as_ref().ok().map(|figures| figures.value(measure)));
    let share = |goal: &Goal| match (goal.measure, at_start(Measure::Cost)) {
        (Measure::Cost, [Some(first), Some(last)]) if first + last > 0.0 => first / (first + last),
        (Measure::Failed, _) => split.request_share,
        _ => split.time_share,
    };
    let mut goals = Vec::from_iter(options.goal.iter().map(|goal| goal.share_out(share(goal))));
    // Failing a request is the cheapest way to serve it, and a percentile or a count of cold starts may not notice.
    if options.minimize != Measure::Failed && options.goal.iter().all(|goal| goal.measure != Measure::Failed) {
        let no_more =
            |failed: Option<f64>| Goal { measure: Measure::Failed, limit: Limit::Count(failed.unwrap_or(0.0)) };
        goals.push(at_start(Measure::Failed).map(no_more));
    }
    [0, 1].map(|part| goals.iter().map(|both| both[part]).collect())
}

fn ask_for_ranges(label: &str, names: &[String]) -> String {
    let known = if names.is_empty() { String::new() } else { format!(". It has {}", names.join(", ")) };
    format!(
        "say which parameters of {label} to search, each with a range or a list, as in --vary NAME=1..20, NAME=0.5..2, \
         NAME=10s..5m or NAME=one,other{known}"
    )
}
