//! What the charts have in common: their size, and the time along the bottom.

use crate::simulator::{replay::Scenario, stats::SLICES, units::MINUTE};

pub const LEFT: usize = 50;
pub const SLICE_WIDTH: usize = 2;
const WIDTH: usize = SLICES as usize * SLICE_WIDTH;
pub const RIGHT: usize = LEFT + WIDTH;
pub const TOP: f64 = 10.0;

/// A chart with the times written below `bottom`.
pub fn svg(scenario: &Scenario, label: &str, bottom: f64, content: &str) -> String {
    let format = match scenario.length / MINUTE {
        ..30 => "%H:%M:%S",
        30..=1440 => "%H:%M",
        _ => "%b %d %H:%M",
    };
    svg_with_times(
        |sixth| scenario.clock(scenario.length * sixth / 6).strftime(format).to_string(),
        label,
        bottom,
        content,
    )
}

/// `time` gives the text for each sixth of the width, from 0 to 6.
pub fn svg_with_times(time: impl Fn(u64) -> String, label: &str, bottom: f64, content: &str) -> String {
    let times = String::from_iter((0..=6).map(|sixth| {
        let x = LEFT + WIDTH * sixth / 6;
        format!("<text x=\"{x}\" y=\"{}\" text-anchor=\"middle\">{}</text>", bottom + 16.0, time(sixth as u64))
    }));
    let (width, height) = (RIGHT + LEFT, bottom + 20.0);
    format!("<svg viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{label}\">{times}{content}</svg>")
}

pub fn line(class: &str, y: f64) -> String {
    format!("<path class=\"{class}\" d=\"M{LEFT} {y}H{RIGHT}\"/>")
}

pub fn left_label(class: &str, y: f64, text: &str) -> String {
    format!("<text class=\"{class}\" x=\"{}\" y=\"{}\" text-anchor=\"end\">{text}</text>", LEFT - 6, y + 4.0)
}

pub fn right_label(class: &str, y: f64, text: &str) -> String {
    format!("<text class=\"{class}\" x=\"{}\" y=\"{}\">{text}</text>", RIGHT + 6, y + 4.0)
}
