//! Draws percentiles of the latency against the target over time, as SVG.

use std::time::Duration;

use super::axis::{self, LEFT, SLICE_WIDTH, TOP};
use crate::simulator::{
    latency::Latencies,
    replay::Scenario,
    stats::{SLICES, Stats},
    target::Target,
    units::SECOND,
};

const BOTTOM: f64 = 150.0;
const MISSED_HEIGHT: f64 = 6.0;
const MAX_GRID_LINES: usize = 8;

/// A percentile needs many requests, so it is taken over several slices, which last this long if they can.
const SHORTEST_STEP: u64 = 10 * SECOND;
const SLICES_IN_A_STEP: [u64; 8] = [4, 6, 8, 10, 12, 16, 20, 24];

/// One policy's percentiles, in milliseconds.
pub struct Curves {
    target: Option<Target>,
    slices_in_a_step: usize,
    /// In the order of [`percents`]. `None` for a step in which no request ended.
    steps: Vec<Option<[f64; 3]>>,
}

/// Logarithmic, since a cold start may take a hundred times the usual latency.
pub struct Scale {
    /// Where the grid has a line, from the bottom of the chart to its top.
    lines: Vec<f64>,
}

/// The middle one is the target's, and is drawn in bold.
pub fn percents(target: Option<Target>) -> [f64; 3] {
    match target.map_or(95.0, |target| target.percent) {
        percent if percent == 50.0 => [95.0, percent, 99.0],
        percent if percent == 99.0 => [50.0, percent, 95.0],
        percent => [50.0, percent, 99.0],
    }
}

pub fn slices_in_a_step(stats: &Stats) -> u64 {
    let [.., most] = SLICES_IN_A_STEP;
    SLICES_IN_A_STEP.into_iter().find(|slices| slices * stats.slice_length >= SHORTEST_STEP).unwrap_or(most)
}

impl Curves {
    pub fn of(stats: &Stats, target: Option<Target>) -> Self {
        let slices_in_a_step = slices_in_a_step(stats) as usize;
        let mut steps = vec![Latencies::default(); SLICES as usize / slices_in_a_step];
        for (index, slice) in stats.slices.iter().enumerate() {
            // The last step also has the requests that ended after the trace.
            steps[index.min(SLICES as usize - 1) / slices_in_a_step].add(&slice.latencies);
        }
        let step = |mut step: Latencies| (!step.is_empty()).then(|| percents(target).map(|at| step.percentile_ms(at)));
        Self { target, slices_in_a_step, steps: steps.into_iter().map(step).collect() }
    }

    pub fn draw(&self, scenario: &Scenario, scale: &Scale) -> String {
        let mut svg = String::new();
        for &ms in &scale.lines {
            let time = format!("{:?}", Duration::from_micros((ms * 1000.0).round() as u64));
            svg += &(axis::line("grid", scale.y(ms)) + &axis::left_label("scale", scale.y(ms), &time));
        }
        for (class, index) in [("low", 0), ("high", 2), ("judged", 1)] {
            svg += &self.path(class, |step| Some(scale.y(step[index])));
        }
        if let Some(target) = self.target {
            let y = scale.y(target.time_ms());
            svg += &(axis::line("target", y) + &axis::right_label("target", y, "target"));
            svg += &self.path("missed", |[_, judged, _]| (judged > target.time_ms()).then_some(BOTTOM + MISSED_HEIGHT));
        }
        axis::svg(scenario, "Latency over time", BOTTOM + 2.0 * MISSED_HEIGHT, &svg)
    }

    /// Has a gap wherever there is no height.
    fn path(&self, class: &str, height: impl Fn([f64; 3]) -> Option<f64>) -> String {
        let heights = Vec::from_iter(self.steps.iter().map(|step| step.and_then(&height)));
        let (mut path, mut x, mut is_joined) = (String::new(), LEFT, false);
        for run in heights.chunk_by(|one, next| one == next) {
            let width = run.len() * self.slices_in_a_step * SLICE_WIDTH;
            path.extend(run[0].map(|y| if is_joined { format!("V{y}h{width}") } else { format!("M{x} {y}h{width}") }));
            (x, is_joined) = (x + width, run[0].is_some());
        }
        format!("<path class=\"{class}\" d=\"{path}\"/>")
    }
}

impl Scale {
    pub fn fitting(all: &[Curves]) -> Self {
        let times = all.iter().flat_map(|curves| {
            curves.steps.iter().flatten().flatten().copied().chain(curves.target.map(|target| target.time_ms()))
        });
        let times = times.filter(|ms| ms.is_finite()).map(|ms| ms.max(0.1));
        let (least, most) = (times.clone().reduce(f64::min).unwrap_or(1.0), times.fold(1.0, f64::max));
        let lines = |factors: &[f64]| {
            let round = (-2..=8).flat_map(|power| factors.iter().map(move |factor| factor * 10_f64.powi(power)));
            let round = Vec::from_iter(round);
            // No curve lies on the top line but that of failed requests.
            round[round.partition_point(|ms| *ms < least) - 1..=round.partition_point(|ms| *ms <= most)].to_vec()
        };
        let fine = lines(&[1.0, 2.0, 5.0]);
        Self { lines: if fine.len() <= MAX_GRID_LINES { fine } else { lines(&[1.0]) } }
    }

    fn y(&self, ms: f64) -> f64 {
        let (least, most) = (self.lines[0], self.lines[self.lines.len() - 1]);
        let share = (ms.clamp(least, most) / least).ln() / (most / least).ln();
        ((BOTTOM - share * (BOTTOM - TOP)) * 10.0).round() / 10.0
    }
}
