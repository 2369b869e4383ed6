//! The results as a page that needs no other file and runs no script.

use super::{
    outcome::{Outcome, Verdict},
    plot::{Kind, Plot},
};
use crate::simulator::report::{HEAD, describe_app, escaped, row};

const STYLE: &str = include_str!("page.css");

/// The edges of the plot within its picture.
const LEFT: f64 = 90.0;
const RIGHT: f64 = 1000.0;
const TOP: f64 = 35.0;
const BOTTOM: f64 = 420.0;

/// `traffic` says what was replayed.
pub fn results(outcome: &Outcome, traffic: &str) -> String {
    let paragraph = |text: &str| format!("<p class=note>{}</p>\n", escaped(text));
    let mut page = HEAD.replace("Scaling simulation", "Tuning").replace("</style>", &format!("{STYLE}</style>"));
    page += &paragraph(&format!("{}. {traffic}. {}", outcome.title(), describe_app(&outcome.options.workload)));
    let (class, conclusion) = (if outcome.verdict() == Verdict::Met { "met" } else { "cold" }, outcome.conclusion());
    let conclusion = conclusion.get(..1).unwrap_or_default().to_uppercase() + conclusion.get(1..).unwrap_or_default();
    page += &format!("<p class=note><b class={class}>{}.</b></p>\n", escaped(&conclusion));
    page += &table("parts", &outcome.part_rows());
    page += &paragraph(&outcome.notes().join("\n"));
    if outcome.verdict() != Verdict::NotFound {
        page += "<h2>Annotations</h2>\n<p>The winner's settings, as they go in the Service's manifest:</p>\n";
        page += &format!("<pre>{}</pre>\n", escaped(&outcome.annotations));
    }
    let plot = Plot::of(outcome);
    page += &format!(
        "<h2>The trade-off</h2>\n<p>{}. They <b class=met>meet the goal</b> or <b class=missed>miss it</b>. The line \
         joins those that no other beats on both axes. Point at a trial to see its settings.</p>\n",
        plot.describe()
    );
    page + &draw(&plot, outcome.winner_name()) + &table("trade-off", &outcome.trade_off_rows())
}

fn table(class: &str, rows: &[Vec<String>]) -> String {
    let rows = rows.iter().enumerate().map(|(index, cells)| row(if index == 0 { "th" } else { "td" }, cells));
    format!("<table class={class}>\n{}</table>\n", String::from_iter(rows))
}

fn draw(plot: &Plot, winner_name: &str) -> String {
    let x = |place: f64| (LEFT + place * (RIGHT - LEFT)).round();
    let y = |place: f64| (BOTTOM - place * (BOTTOM - TOP)).round();
    let text = |class: &str, x: f64, y: f64, anchor: &str, text: &str| {
        format!("<text class=\"{class}\" x=\"{x}\" y=\"{y}\" text-anchor=\"{anchor}\">{text}</text>\n")
    };
    let [across, up] = &plot.axes;
    let mut svg =
        String::from("<svg viewBox=\"0 0 1060 470\" role=\"img\" aria-label=\"The trade-off between the trials\">\n");
    for (place, label) in across.labels() {
        svg += &format!("<path class=\"grid\" d=\"M{} {TOP}V{BOTTOM}\"/>", x(place));
        svg += &text("tick", x(place), BOTTOM + 22.0, "middle", &label);
    }
    for (place, label) in up.labels() {
        svg += &format!("<path class=\"grid\" d=\"M{LEFT} {}H{RIGHT}\"/>", y(place));
        svg += &text("tick", LEFT - 12.0, y(place) + 4.0, "end", &label);
    }
    svg += &text("name", x(0.5), BOTTOM + 44.0, "middle", &across.measure.to_string());
    svg += &text("name", LEFT - 12.0, TOP - 20.0, "end", &up.measure.to_string());
    if let Some(goal) = plot.goal.map(y) {
        svg += &format!("<path class=\"cold goal\" d=\"M{LEFT} {goal}H{RIGHT}\"/>");
        svg += &text("cold", RIGHT + 12.0, goal + 4.0, "start", "goal");
    }
    let frontier = Vec::from_iter(plot.frontier.iter().map(|[across, up]| format!("{},{}", x(*across), y(*up))));
    svg += &format!("<polyline class=\"frontier\" points=\"{}\"/>\n", frontier.join(" "));
    for mark in &plot.marks {
        let (x, y) = (x(mark.place[0]), y(mark.place[1]));
        let (class, radius, name) = match mark.kind {
            Kind::Missed => ("missed trial", 4, None),
            Kind::Met => ("met trial", 4, None),
            Kind::Start => ("load", 7, Some(("start", "end", -10.0))),
            Kind::Winner => ("pods", 7, Some((winner_name, "start", 10.0))),
        };
        let caption = escaped(&mark.caption);
        svg += &format!(
            "<circle class=\"{class}\" cx=\"{x}\" cy=\"{y}\" r=\"{radius}\"><title>{caption}</title></circle>\n"
        );
        svg.extend(name.map(|(name, anchor, shift)| text(&format!("{class} name"), x + shift, y - 10.0, anchor, name)));
    }
    svg + "</svg>\n"
}
