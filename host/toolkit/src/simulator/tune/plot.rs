//! Where each trial goes in the plot of the trade-off, for the terminal and the page alike.

use super::{
    figures::Figures,
    goal::Measure,
    outcome::{Outcome, words},
};

/// An axis ends at no more than this many times the value of the winner, the start or the goal.
const MAX_ZOOM_OUT: f64 = 3.0;

pub struct Plot {
    /// Across, and up.
    pub axes: [Axis; 2],
    /// A later one is drawn over an earlier.
    pub marks: Vec<Mark>,
    pub frontier: Vec<[f64; 2]>,
    /// The height of the goal.
    pub goal: Option<f64>,
    /// How many trials lie beyond the axes.
    pub beyond: usize,
}

pub struct Axis {
    pub measure: Measure,
    low: f64,
    step: f64,
    steps: u32,
}

pub struct Mark {
    pub kind: Kind,
    /// From 0 to 1 on each axis.
    pub place: [f64; 2],
    pub caption: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Missed,
    Met,
    Start,
    Winner,
}

impl Plot {
    pub fn of(outcome: &Outcome) -> Self {
        let (measures, frontier, start) = (outcome.axes(), outcome.frontier(), outcome.searched.start.as_ref().ok());
        let axes = measures.map(|measure| {
            let chief = start.into_iter().chain([&outcome.winner.figures]).map(|figures| figures.value(measure));
            let chief = Vec::from_iter(chief.chain(outcome.searched.limit(measure)).filter(|value| value.is_finite()));
            let most = chief.iter().copied().fold(1.0, f64::max) * MAX_ZOOM_OUT;
            let values = frontier.iter().map(|trial| trial.figures.value(measure).min(most));
            Axis::fitting(measure, &Vec::from_iter(values.chain(chief)))
        });
        let place = |figures: &Figures| {
            Some([axes[0].place(figures.value(measures[0]))?, axes[1].place(figures.value(measures[1]))?])
        };
        let mark = |kind, figures: &Figures, settings: String| {
            let [first, second] =
                measures.map(|measure| format!("{measure} {}", measure.spell(figures.value(measure))));
            Some(Mark { kind, place: place(figures)?, caption: format!("{first}, {second}: {settings}") })
        };
        let mut marks = Vec::from_iter(outcome.trials.iter().filter_map(|trial| {
            mark(if trial.score.meets_goals() { Kind::Met } else { Kind::Missed }, &trial.figures, words(&trial.varied))
        }));
        let beyond = outcome.trials.len() - marks.len();
        marks.extend(start.and_then(|start| mark(Kind::Start, start, words(&Default::default()))));
        marks.extend(mark(Kind::Winner, &outcome.winner.figures, words(&outcome.winner.varied)));
        marks.sort_by_key(|mark| mark.kind);
        let frontier = frontier.iter().filter_map(|trial| place(&trial.figures)).collect();
        let goal = outcome.searched.limit(measures[1]).and_then(|limit| axes[1].place(limit));
        Self { axes, marks, frontier, goal, beyond }
    }

    pub fn describe(&self) -> String {
        let beyond = if self.beyond > 0 { format!(", with {} off the plot", self.beyond) } else { String::new() };
        format!("The trials on the searched part{beyond}")
    }
}

impl Axis {
    /// Has a few steps of a round size.
    fn fitting(measure: Measure, values: &[f64]) -> Self {
        let high = values.iter().copied().fold(0.0, f64::max);
        let low = values.iter().copied().fold(high, f64::min);
        let least_step = ((high - low).max(high / 10.0) / 4.0).max(1.0);
        let unit = 10_f64.powf(least_step.log10().floor());
        let step = [unit, 2.0 * unit, 5.0 * unit].into_iter().find(|step| *step >= least_step).unwrap_or(10.0 * unit);
        let low = (low / step).floor() * step;
        Self { measure, low, step, steps: (((high - low) / step).ceil() as u32).max(1) }
    }

    fn place(&self, value: f64) -> Option<f64> {
        Some((value - self.low) / (self.step * f64::from(self.steps))).filter(|place| (0.0..=1.0).contains(place))
    }

    /// Each with its place.
    pub fn labels(&self) -> Vec<(f64, String)> {
        let label = |step: u32| {
            (f64::from(step) / f64::from(self.steps), self.measure.spell(self.low + self.step * f64::from(step)))
        };
        (0..=self.steps).map(label).collect()
    }
}
