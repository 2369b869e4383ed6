//! All that a search found, and the sentences and tables that the terminal and the page have in common.

use std::iter::once;

use ebb_api::Entries;

use super::{
    evaluator::Evaluation,
    figures::Figures,
    goal::{Goal, Measure},
    options::Options,
    trials::{Skipped, Trial},
};
use crate::simulator::{
    diagnostics::printable,
    units::{SECOND, counted, format_duration, grouped},
};

/// How many causes of skipped trials are told, and how many rows the table of the trade-off has.
const MAX_CAUSES: usize = 3;
const MAX_TRADE_OFFS: usize = 8;

pub struct Outcome<'a> {
    pub options: &'a Options,
    pub label: String,
    pub annotations: String,
    pub start: Entries,
    pub searched: PartResult,
    pub unseen: PartResult,
    pub trials: Vec<Trial>,
    pub skipped: Vec<Skipped>,
    pub winner: Trial,
    pub edge: Option<Entries>,
    pub is_interrupted: bool,
}

pub struct PartResult {
    pub name: &'static str,
    pub length: u64,
    pub requests: u64,
    /// With this part's share of each count.
    pub goals: Vec<Goal>,
    pub start: Evaluation,
    /// Absent if the check was interrupted.
    pub winner: Option<Evaluation>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Met,
    MissedOnUnseen,
    NotFound,
    Unchecked,
}

impl PartResult {
    pub fn is_met_by(&self, figures: &Figures) -> bool {
        self.goals.iter().all(|goal| figures.meets(goal))
    }

    pub fn limit(&self, measure: Measure) -> Option<f64> {
        Some(self.goals.iter().find(|goal| goal.measure == measure)?.most(self.requests as f64))
    }

    fn misses(&self, figures: &Figures) -> String {
        let miss = |goal: &Goal| {
            let [value, most] = [figures.value(goal.measure), goal.most(figures.requests())];
            format!("{} is {}, above {}", goal.measure, goal.measure.spell(value), goal.measure.spell(most))
        };
        Vec::from_iter(self.goals.iter().filter(|goal| !figures.meets(goal)).map(miss)).join("; ")
    }

    fn describe(&self, which: &str) -> String {
        let length = format_duration(self.length.next_multiple_of(SECOND));
        let rate = self.requests as f64 * 60.0 * SECOND as f64 / self.length.max(1) as f64;
        let rate = if rate < 10.0 { format!("{rate:.2}") } else { grouped(rate.round() as u64) };
        format!(
            "The {} part is the {which} {length}, with {} requests ({rate} a minute).",
            self.name,
            grouped(self.requests)
        )
    }
}

impl Outcome<'_> {
    pub fn verdict(&self) -> Verdict {
        match &self.unseen.winner {
            _ if !self.winner.score.meets_goals() => Verdict::NotFound,
            Some(Ok(figures)) if self.unseen.is_met_by(figures) => Verdict::Met,
            Some(_) => Verdict::MissedOnUnseen,
            None => Verdict::Unchecked,
        }
    }

    /// Written as an error is, since all but one are.
    pub fn conclusion(&self) -> String {
        match (self.verdict(), &self.unseen.winner) {
            (Verdict::Met, _) => "the winner meets the goal on both parts".into(),
            (Verdict::NotFound, _) => format!(
                "no trial meets the goal. In the closest, {}. Loosen the goal, or widen the search with --vary or --trials",
                self.searched.misses(&self.winner.figures)
            ),
            (_, Some(Ok(figures))) => format!(
                "the winner misses the goal on the unseen part: {}. Tune on a longer trace, or for a stricter goal",
                self.unseen.misses(figures)
            ),
            (_, Some(Err(cause))) => format!("the winner fails on the unseen part: {cause}"),
            (_, None) => "the winner was not checked on the unseen part, because of the interruption".into(),
        }
    }

    pub fn title(&self) -> String {
        let goals = Vec::from_iter(self.options.goal.iter().map(Goal::to_string)).join(" and ");
        let count = self.trials.len() + self.skipped.iter().map(|skipped| skipped.count).sum::<usize>();
        let trials = counted(count as u64, "trial");
        let end = if self.is_interrupted { " until the interruption" } else { "" };
        format!("{}: the least {} within {goals}, in {trials}{end}", printable(&self.label), self.options.minimize)
    }

    pub fn winner_name(&self) -> &'static str {
        if self.winner.score.meets_goals() { "winner" } else { "closest" }
    }

    /// They explain the table of the parts. A note may have several lines.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = vec![self.searched.describe("first"), self.unseen.describe("last")];
        let all = self.trials.iter().map(|trial| &trial.figures).chain(&self.searched.start);
        notes.push(match all.into_iter().any(|figures| figures.mean(|period| period.standby_seconds) > 0.0) {
            true => format!(
                "The cost is in pod-seconds. A paused pod counts as {:.0}% of one (--paused-cost), and a stopped pod as \
                 {:.0}% (--stopped-cost).",
                self.options.paused_cost * 100.0,
                self.options.stopped_cost * 100.0
            ),
            false => "The cost is in pod-seconds.".into(),
        });
        if let Some(cause) = [&self.searched, &self.unseen].iter().find_map(|part| part.start.as_ref().err()) {
            notes.push(format!("With the starting settings, {cause}"));
        }
        notes.extend(describe_skipped(&self.skipped));
        let (measure, winner) = (self.options.minimize, &self.winner);
        let is_less = |trial: &&Trial| trial.figures.value(measure) < winner.figures.value(measure);
        let passed_over = self.trials.iter().filter(|trial| trial.score.meets_goals()).filter(is_less);
        if let Some(least) = passed_over.map(|trial| trial.figures.value(measure)).min_by(f64::total_cmp) {
            notes.push(format!(
                "A trial with {measure} {} meets the goal too, but with less room.",
                measure.spell(least)
            ));
        }
        notes.extend(
            self.edge.iter().map(|edge| format!("The winner is near an edge: {} misses the goal.", words(edge))),
        );
        if winner.varied.is_empty() {
            notes.push("No trial did better than the starting settings.".into());
        }
        notes
    }

    /// The headings, and for each part its goals, the starting settings and the winner.
    pub fn part_rows(&self) -> Vec<Vec<String>> {
        let measures = self.options.measures();
        let row = |part: &str, name: &str, cells: Vec<String>, last: &str| {
            [vec![part.to_owned(), name.to_owned()], cells, vec![last.to_owned()]].concat()
        };
        let mut rows = vec![row("PART", "", measures.iter().map(heading).collect(), "GOAL")];
        for part in [&self.searched, &self.unseen] {
            let limit = |measure: &Measure| part.limit(*measure).map(|most| measure.spell(most)).unwrap_or_default();
            rows.push(row(part.name, "goal", measures.iter().map(limit).collect(), ""));
            let start = part.start.as_ref().ok();
            let winner = part.winner.as_ref().and_then(|winner| winner.as_ref().ok());
            for (name, figures, base) in [("start", start, None), (self.winner_name(), winner, start)] {
                let Some(figures) = figures else { continue };
                let cell = |measure: &Measure| {
                    let (value, base) = (figures.value(*measure), base.map_or(0.0, |base| base.value(*measure)));
                    let is_compared = matches!(measure, Measure::Cost | Measure::ColdStarts) && base > 0.0;
                    measure.spell(value)
                        + &if is_compared { format!(" ({:.2}×)", value / base) } else { String::new() }
                };
                let met = if part.is_met_by(figures) { "met" } else { "missed" };
                rows.push(row("", name, measures.iter().map(cell).collect(), met));
            }
        }
        rows
    }

    /// The measure that is minimized, and that of the first goal.
    pub fn axes(&self) -> [Measure; 2] {
        let measures = self.options.measures();
        [measures[0], measures[1]]
    }

    /// The trials that no other beats in both of those, from the least of the first. All meet the other goals, if any does.
    pub fn frontier(&self) -> Vec<&Trial> {
        let axes = self.axes();
        let other_goals = Vec::from_iter(self.searched.goals.iter().filter(|goal| !axes.contains(&goal.measure)));
        let meets_others = |trial: &&Trial| other_goals.iter().all(|goal| trial.figures.meets(goal));
        let mut trials = Vec::from_iter(once(&self.winner).chain(&self.trials));
        if trials.iter().any(meets_others) {
            trials.retain(meets_others);
        }
        let at = |trial: &Trial, axis: usize| trial.figures.value(axes[axis]);
        trials.sort_by(|one, other| at(one, 0).total_cmp(&at(other, 0)).then(at(one, 1).total_cmp(&at(other, 1))));
        trials.dedup_by(|next, kept| at(next, 1) >= at(kept, 1));
        trials
    }

    /// The headings, and an even choice from the frontier, with the winner.
    pub fn trade_off_rows(&self) -> Vec<Vec<String>> {
        let (axes, frontier) = (self.axes(), self.frontier());
        let count = frontier.len().min(MAX_TRADE_OFFS - 1);
        let chosen = (0..count).map(|row| frontier[row * (frontier.len() - 1) / (count - 1).max(1)]);
        let mut chosen =
            Vec::from_iter(chosen.filter(|trial| trial.varied != self.winner.varied).chain([&self.winner]));
        chosen.sort_by(|one, other| one.figures.value(axes[0]).total_cmp(&other.figures.value(axes[0])));
        let row = |trial: &Trial| {
            let met = if trial.score.meets_goals() { "met" } else { "missed" };
            let met = if trial.varied == self.winner.varied { self.winner_name() } else { met };
            let [first, second] = axes.map(|measure| measure.spell(trial.figures.value(measure)));
            vec![first, second, met.into(), words(&trial.varied)]
        };
        let headings = vec![heading(&axes[0]), heading(&axes[1]), "GOAL".into(), "SETTINGS".into()];
        once(headings).chain(chosen.into_iter().map(row)).collect()
    }
}

/// The commonest causes.
pub fn describe_skipped(skipped: &[Skipped]) -> Vec<String> {
    let trials = |count: usize| counted(count as u64, "trial");
    let describe = |skipped: &Skipped| {
        format!("Skipped {}, such as {}: {}", trials(skipped.count), words(&skipped.varied), skipped.cause)
    };
    let more: usize = skipped.iter().skip(MAX_CAUSES).map(|skipped| skipped.count).sum();
    let more = (more > 0).then(|| format!("Skipped {} for other causes.", trials(more)));
    skipped.iter().take(MAX_CAUSES).map(describe).chain(more).collect()
}

/// As `--set` takes them.
pub fn words(settings: &Entries) -> String {
    let words = Vec::from_iter(settings.iter().map(|(name, value)| format!("{name}={value}")));
    if words.is_empty() { "the starting settings".into() } else { printable(&words.join(" ")) }
}

fn heading(measure: &Measure) -> String {
    measure.to_string().replace('-', " ").to_uppercase()
}
