//! A page that draws one rollout. It needs no other file and runs no script.

use super::{
    model::{Run, Second},
    options::Options,
    summary::{Summary, format_seconds},
};
use crate::simulator::{
    report::{
        HEAD,
        axis::{self, LEFT, RIGHT, TOP},
        escaped, row,
    },
    stats::SLICES,
    units::counted,
};

const BOTTOM: f64 = 110.0;

/// A line's class, its name, and its value in a second.
type Series = (&'static str, &'static str, fn(&Second) -> u32);

const CHARTS: [(&str, &[Series]); 4] = [
    ("Percent of the traffic", &[("pods", "new revision", |second| second.percent.into())]),
    (
        "Failed requests a second",
        &[("low", "old revision", |second| second.failures[0]), ("pods", "new revision", |second| second.failures[1])],
    ),
    (
        "Ready pods",
        &[("low", "old revision", |second| second.ready[0]), ("pods", "new revision", |second| second.ready[1])],
    ),
    ("Requests that wait for a pod", &[("judged", "both revisions", |second| second.queued)]),
];

pub fn page(options: &Options, run: &Run, summary: &Summary) -> String {
    let Options { rate, old_errors, old_time, pods, .. } = options;
    let [old_errors, new_errors] =
        [*old_errors, options.new_errors.unwrap_or(*old_errors)].map(|it| (it * 1e4).round() / 100.0);
    let pods = counted((*pods).into(), "pod");
    let new_time = options.new_time.as_ref().unwrap_or(old_time);
    let mut page = HEAD.replace("Scaling simulation", "Rollout simulation");
    page += &format!(
        "<p>{}, at {rate} requests a second. Each revision wants {pods}. The old revision fails {old_errors}% \
         and takes {old_time}. The new one fails {new_errors}% and takes {new_time}.</p>\n<p><b>{}</b></p>\n",
        escaped(&run.rollout.strategy),
        summary.outcomes()
    );
    let rows = summary
        .figures()
        .into_iter()
        .enumerate()
        .map(|(index, cells)| row(if index == 0 { "th" } else { "td" }, &cells));
    page += &format!("<table>\n{}</table>\n<h2>The run with the seed {}</h2>\n", String::from_iter(rows), options.seed);
    page.extend(CHARTS.map(|(title, series)| chart(title, series, &run.seconds)));
    let items =
        summary.timeline().into_iter().map(|[time, message]| format!("<li><b>{time}</b> {}</li>\n", escaped(&message)));
    page + &format!("<ul>\n{}</ul>\n", String::from_iter(items))
}

/// A long run is drawn in slices, each with its highest value.
fn chart(title: &str, series: &[Series], seconds: &[Second]) -> String {
    let top = series.iter().flat_map(|(.., value)| seconds.iter().map(value)).max().unwrap_or(0).max(1);
    let slices = Vec::from_iter(seconds.chunks(seconds.len().div_ceil(SLICES as usize).max(1)));
    let mut content = String::new();
    for (y, label) in [(BOTTOM, 0), (TOP, top)] {
        content.extend([axis::line("grid", y), axis::left_label("", y, &label.to_string())]);
    }
    for (class, _, value) in series {
        let height = |slice: &[Second]| {
            BOTTOM - (BOTTOM - TOP) * f64::from(slice.iter().map(value).max().unwrap_or(0)) / f64::from(top)
        };
        let width = |slice: &[Second]| ((RIGHT - LEFT) * slice.len()) as f64 / seconds.len() as f64;
        let steps = String::from_iter(slices.iter().map(|slice| format!("V{:.1}h{:.2}", height(slice), width(slice))));
        content += &format!("<path class=\"{class}\" d=\"M{LEFT} {BOTTOM}{steps}\"/>");
    }
    let legend =
        Vec::from_iter(series.iter().map(|(class, name, _)| format!("<b class={class}>{name}</b>"))).join(", ");
    let svg = axis::svg_with_times(|sixth| format_seconds(seconds.len() as u64 * sixth / 6), title, BOTTOM, &content);
    format!("<figure><figcaption>{title}: {legend}</figcaption>\n{svg}</figure>\n")
}
