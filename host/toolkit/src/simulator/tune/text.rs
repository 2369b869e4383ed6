//! The results for a terminal.

use super::{
    outcome::{Outcome, Verdict},
    plot::{Kind, Plot},
};
use crate::simulator::summary::aligned;

const WIDTH: usize = 60;
const HEIGHT: usize = 12;

pub fn results(outcome: &Outcome) -> String {
    let mut sections = vec![
        outcome.title(),
        draw(&Plot::of(outcome), outcome.winner_name()),
        aligned(&outcome.trade_off_rows()),
        aligned(&outcome.part_rows()),
        outcome.notes().join("\n"),
    ];
    let introduction = match outcome.verdict() {
        Verdict::Met => "The winner meets the goal on both parts. Add this to the Service's manifest:",
        Verdict::MissedOnUnseen => {
            "The winner misses the goal on the unseen part. Its settings, in a Service's manifest:"
        }
        Verdict::Unchecked => "The winner is not checked on the unseen part. Its settings, in a Service's manifest:",
        Verdict::NotFound => return sections.join("\n\n"),
    };
    sections.extend([introduction.into(), outcome.annotations.trim_end().into()]);
    sections.join("\n\n")
}

fn draw(plot: &Plot, winner_name: &str) -> String {
    let column = |place: f64| (place * WIDTH as f64).round() as usize;
    let row = |place: f64| HEIGHT - (place * HEIGHT as f64).round() as usize;
    let mut cells = [[' '; WIDTH + 1]; HEIGHT + 1];
    if let Some(goal) = plot.goal {
        cells[row(goal)].fill('-');
    }
    for mark in &plot.marks {
        cells[row(mark.place[1])][column(mark.place[0])] = match mark.kind {
            Kind::Missed => '.',
            Kind::Met => 'o',
            Kind::Start => 'S',
            Kind::Winner => '#',
        };
    }

    let [across, up] = &plot.axes;
    let labels = up.labels();
    let indent = labels.iter().map(|(_, label)| label.len()).max().unwrap_or(0);
    let mut lines = vec![format!("{:>indent$}", up.measure.to_string())];
    lines.extend(cells.iter().enumerate().map(|(index, cells)| {
        let label = labels.iter().find(|(place, _)| row(*place) == index).map_or("", |(_, label)| label);
        format!("{label:>indent$} |{}", String::from_iter(cells).trim_end())
    }));
    let (mut line, mut below) = (['-'; WIDTH + 1], String::new());
    for (place, label) in across.labels() {
        line[column(place)] = '+';
        let start = (indent + 2 + column(place)).saturating_sub(label.len() / 2);
        if below.is_empty() || below.len() < start {
            below = format!("{below:start$}{label}");
        }
    }
    lines.extend([format!("{:indent$} +{} {}", "", String::from_iter(line), across.measure), below]);
    lines.push(format!("{}: # {winner_name}, S start, o met, . missed, --- the goal", plot.describe()));
    lines.join("\n")
}
