//! Draws load, pods and cold starts over time, as SVG.

use super::axis::{self, LEFT, SLICE_WIDTH, TOP};
use crate::simulator::{
    replay::Scenario,
    stats::{Slice, Stats},
};

const BOTTOM: f64 = 170.0;
const COLD_HEIGHT: f64 = 20.0;

/// The values at the top of a chart.
pub struct Scale {
    load: f64,
    pods: f64,
    cold_starts: f64,
}

impl Scale {
    pub fn fitting<'a>(all_stats: impl Iterator<Item = &'a Stats> + Clone) -> Self {
        let highest = |series: fn(&Stats) -> Vec<f64>| all_stats.clone().flat_map(series).fold(0.0, f64::max);
        Self {
            load: round_up(highest(load)),
            pods: round_up(highest(pods).max(highest(standby)).max(1.0)),
            cold_starts: highest(cold_starts).max(1.0),
        }
    }
}

pub fn draw(scenario: &Scenario, stats: &Stats, scale: &Scale) -> String {
    let mut svg = String::new();
    for share in [0.0, 0.5, 1.0] {
        let y = BOTTOM - share * (BOTTOM - TOP);
        let [load, pods] = [scale.load, scale.pods].map(|top| ((top * share * 1e4).round() / 1e4).to_string());
        svg.extend([axis::line("grid", y), axis::left_label("load", y, &load), axis::right_label("pods", y, &pods)]);
    }
    let (height, cold_base) = (BOTTOM - TOP, BOTTOM + 4.0 + COLD_HEIGHT);
    svg += &steps("load", &load(stats), BOTTOM, height / scale.load);
    svg += &steps("pods", &pods(stats), BOTTOM, height / scale.pods);
    if stats.standby_seconds() > 0.0 {
        svg += &steps("standby", &standby(stats), BOTTOM, height / scale.pods);
    }
    svg += &steps("cold", &cold_starts(stats), cold_base, COLD_HEIGHT / scale.cold_starts);
    axis::svg(scenario, "Load and pods over time", cold_base, &svg)
}

/// Begins and ends on the base line, so that it can be filled.
fn steps(class: &str, values: &[f64], base: f64, unit: f64) -> String {
    let heights = Vec::from_iter(values.iter().map(|value| ((base - value * unit) * 10.0).round() / 10.0));
    let runs = heights.chunk_by(|one, next| one == next).map(|run| format!("V{}h{}", run[0], run.len() * SLICE_WIDTH));
    format!("<path class=\"{class}\" d=\"M{LEFT} {base}{}V{base}\"/>", String::from_iter(runs))
}

fn load(stats: &Stats) -> Vec<f64> {
    averages(stats, |slice| slice.load)
}

fn pods(stats: &Stats) -> Vec<f64> {
    averages(stats, |slice| slice.pods)
}

fn standby(stats: &Stats) -> Vec<f64> {
    averages(stats, |slice| slice.standby)
}

fn cold_starts(stats: &Stats) -> Vec<f64> {
    stats.drawn().iter().map(|slice| slice.cold_starts as f64).collect()
}

fn averages(stats: &Stats, area: fn(&Slice) -> u128) -> Vec<f64> {
    stats.drawn().iter().map(|slice| area(slice) as f64 / stats.slice_length as f64).collect()
}

/// To a round number, of which half is one too.
fn round_up(value: f64) -> f64 {
    let value = value.max(0.001);
    let unit = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0].map(|step| step * unit).into_iter().find(|top| *top >= value).unwrap_or(10.0 * unit)
}
