//! Makes the trials of one search on the searched part, shows their progress, and picks the winner.

use std::time::Instant;

use ebb_api::Entries;
use tokio_util::sync::CancellationToken;

use super::{
    evaluator::{Evaluator, Part},
    figures::Figures,
    goal::Goal,
    parameter::Parameter,
    score::Score,
    search::{self, Point},
};
use crate::simulator::{
    diagnostics::Diagnostics,
    units::{SECOND, format_duration},
};

/// A parameter stays in the winner only if leaving it out makes the score worse by this factor.
const LEAST_GAIN: f64 = 1.01;

#[derive(Clone)]
pub struct Trial {
    /// What differs from the starting settings.
    pub varied: Entries,
    pub figures: Figures,
    pub score: Score,
}

/// Settings that the policy refused or failed with.
pub struct Skipped {
    pub count: usize,
    /// Those of the first such trial.
    pub varied: Entries,
    pub cause: String,
}

#[derive(Default)]
pub struct Results {
    pub trials: Vec<Trial>,
    pub skipped: Vec<Skipped>,
    /// Absent if no trial ran to its end. It varies nothing if none beat the starting settings.
    pub winner: Option<Trial>,
    /// One small step from the winner, these miss the goal.
    pub edge: Option<Entries>,
}

pub struct Trials<'a> {
    pub evaluator: &'a Evaluator<'a>,
    pub part: &'a Part<'a>,
    pub parameters: &'a [Parameter],
    pub goals: &'a [Goal],
    pub start: &'a Entries,
    pub start_figures: Option<&'a Figures>,
}

/// A search under way.
struct Run<'a, 'b> {
    plan: &'a Trials<'a>,
    stop: &'a CancellationToken,
    diagnostics: &'a mut Diagnostics<'b>,
    began: Instant,
    expected: usize,
    /// In the order in which they were made, with a gap for each that was skipped.
    made: Vec<Option<Trial>>,
    skipped: Vec<Skipped>,
}

impl Trials<'_> {
    pub fn run(&self, stop: &CancellationToken, diagnostics: &mut Diagnostics) -> Results {
        let options = self.evaluator.options;
        let sizes = Vec::from_iter(self.parameters.iter().map(|parameter| parameter.values.len()));
        let (limit, combinations) = (usize::from(options.trials), search::combinations(&sizes));
        let for_leaving_out = if sizes.len() > 1 && combinations > limit { sizes.len().min(limit / 10) } else { 0 };
        let (began, expected) = (Instant::now(), limit.min(combinations));
        let mut run = Run { plan: self, stop, diagnostics, began, expected, made: Vec::new(), skipped: Vec::new() };

        let found = search::run(&sizes, limit - for_leaving_out, options.workload.seed, |points| {
            let scores = run.make(Vec::from_iter(points.iter().map(|point| self.values_at(point))));
            let finished = points.into_iter().zip(scores).filter_map(|(point, trial)| Some((point, trial?)));
            finished.map(|(point, trial)| (point, trial.map(|trial| trial.score))).collect()
        });
        let mut winner = found.as_ref().and_then(|found| run.made[found.winner].clone());
        let mut edge = found.and_then(|found| run.made[found.edge?].clone()).map(|trial| trial.varied);
        if let Some(winner) = &mut winner {
            edge.iter_mut().for_each(|edge| edge.retain(|name, value| winner.varied.get(name) != Some(value)));
            for parameter in self.parameters.iter().rev().take(for_leaving_out) {
                run.leave_out_if_useless(winner, &parameter.name);
            }
            if let Some(start) = self.start_figures.map(|figures| self.trial(Entries::new(), figures.clone()))
                && start.score.compare(&winner.score).is_le()
            {
                (*winner, edge) = (start, None);
            }
        }
        run.skipped.sort_by_key(|skipped| usize::MAX - skipped.count);
        Results { trials: run.made.into_iter().flatten().collect(), skipped: run.skipped, winner, edge }
    }

    pub fn settings(&self, varied: &Entries) -> Entries {
        self.start.clone().into_iter().chain(varied.clone()).collect()
    }

    pub fn trial(&self, varied: Entries, figures: Figures) -> Trial {
        let score = Score::of(&figures, self.goals, self.evaluator.options.minimize, self.start_figures);
        Trial { varied, figures, score }
    }

    fn values_at(&self, point: &Point) -> Entries {
        let value =
            |(parameter, index): (&Parameter, &usize)| (parameter.name.clone(), parameter.values[*index].clone());
        self.parameters.iter().zip(point).map(value).collect()
    }
}

impl Run<'_, '_> {
    /// For each choice: nothing if it was interrupted, and otherwise the trial, unless it was skipped.
    fn make(&mut self, choices: Vec<Entries>) -> Vec<Option<Option<Trial>>> {
        let plan = self.plan;
        let settings = Vec::from_iter(choices.iter().map(|varied| plan.settings(varied)));
        let best = self.describe_best();
        let evaluations = plan.evaluator.run(plan.part, &settings, self.stop, |done| {
            let (done, expected) = (self.made.len() as f64 + done, self.expected);
            let left = self.began.elapsed().as_secs_f64() * (expected as f64 - done) / done;
            let left = if done < 0.2 { String::new() } else { format!(", about {} left", rough_duration(left)) };
            self.diagnostics.progress(&format!("{} of {expected} trials{left}{best}", done as usize));
        });
        let record = |(varied, evaluation): (Entries, Option<_>)| {
            let trial = match evaluation? {
                Ok(figures) => Some(plan.trial(varied, figures)),
                Err(cause) => {
                    self.skip(varied, cause);
                    None
                }
            };
            self.made.push(trial.clone());
            Some(trial)
        };
        choices.into_iter().zip(evaluations).map(record).collect()
    }

    /// Causes that differ only in their numbers, such as a value or a time, are counted as one.
    fn skip(&mut self, varied: Entries, cause: String) {
        let kind = |cause: &str| {
            let before_value = cause.split(", not ").next().unwrap_or(cause);
            before_value.replace(|letter: char| letter.is_ascii_digit() || letter == '.', "")
        };
        match self.skipped.iter_mut().find(|skipped| kind(&skipped.cause) == kind(&cause)) {
            Some(skipped) => skipped.count += 1,
            None => self.skipped.push(Skipped { count: 1, varied, cause }),
        }
    }

    /// A parameter that does no good on this trace has an arbitrary value, which may do harm on other traffic.
    fn leave_out_if_useless(&mut self, winner: &mut Trial, name: &str) {
        let mut varied = winner.varied.clone();
        varied.remove(name);
        if self.plan.evaluator.configure(&self.plan.settings(&varied)).is_ok()
            && let Some(Some(Some(trial))) = self.make(vec![varied]).pop()
            && trial.score.excess <= winner.score.excess
            && trial.score.value <= winner.score.value * LEAST_GAIN
        {
            *winner = trial;
        }
    }

    fn describe_best(&self) -> String {
        let measure = self.plan.evaluator.options.minimize;
        match self.made.iter().flatten().min_by(|one, other| one.score.compare(&other.score)) {
            Some(best) if best.score.meets_goals() => {
                format!("; best so far: {measure} {}", measure.spell(best.figures.value(measure)))
            }
            Some(_) => "; none meets the goal yet".into(),
            None => String::new(),
        }
    }
}

fn rough_duration(seconds: f64) -> String {
    let unit = if seconds > 120.0 { 60 } else { 1 };
    format_duration((seconds.ceil() as u64).clamp(1, 1 << 32).next_multiple_of(unit) * SECOND)
}
