//! A page that needs no other file and runs no script.

mod chart;

use super::{
    replay::Scenario,
    stats::{PolicyStats, Stats},
    summary::{self, Summary},
    units::grouped,
};

const HEAD: &str = include_str!("report/head.html");

pub fn page(scenario: &Scenario, policies: &[PolicyStats], summaries: &[Summary], notes: &[String]) -> String {
    let workload = scenario.workload;
    let source = workload.trace.as_ref().and_then(|path| path.file_name()).map(|name| name.to_string_lossy());
    let source = escaped(source.as_deref().unwrap_or("A built-in pattern"));
    let (traffic, start, startup) = (scenario.trace.describe(), scenario.start, workload.startup_time);
    let mut page = format!("{HEAD}<p>{source}: {traffic} from {start}. A pod starts in {startup:?}.</p>\n<table>\n");

    let rows = summary::rows(summaries).into_iter().enumerate();
    page.extend(rows.map(|(index, cells)| row(if index == 0 { "th" } else { "td" }, &cells)));
    page += "</table>\n";
    page.extend(notes.iter().map(|note| format!("<p>{}</p>\n", escaped(note))));
    page += "<h2>Load against pods</h2>\n";
    page += "<p><b class=load>Requests running or queued</b> (left scale) and <b class=pods>pods</b> (right scale), \
             averaged over each slice of time. <b class=cold>Cold starts</b> are marked below. Times are in UTC.</p>\n";
    if policies.iter().any(|policy| policy.standby.is_some()) {
        page += "<p>The dashed line is <b class=standby>pods in standby</b> (right scale).</p>\n";
    }
    page += &figures(scenario, policies, |policy| &policy.total);

    let (charted, revisions) = (policies.first().map_or(&[][..], |first| &first.charted), &scenario.trace.revisions);
    if revisions.len() > 1 {
        let (shown, all) = (charted.len(), grouped(revisions.len() as u64));
        page += &format!("<h2>Revisions</h2>\n<p>{shown} of {all}, from the busiest to the quietest.</p>\n");
        for (rank, (index, stats)) in charted.iter().enumerate() {
            let (name, requests) = (escaped(&revisions[*index].name), grouped(stats.requests));
            let figures = figures(scenario, policies, |policy| &policy.charted[rank].1);
            page += &format!(
                "<details><summary>{name} <small>{requests} requests</small></summary>\n{figures}</details>\n"
            );
        }
    }
    page
}

/// One for each policy, all to the same scale.
fn figures(scenario: &Scenario, policies: &[PolicyStats], stats: impl Fn(&PolicyStats) -> &Stats) -> String {
    let scale = chart::Scale::fitting(policies.iter().map(&stats));
    let figure = |policy: &PolicyStats| {
        let (label, stats) = (escaped(&policy.label), stats(policy));
        let (cold_starts, pod_seconds) = (grouped(stats.cold_starts()), grouped(stats.pod_seconds().round() as u64));
        let mut totals = format!("{cold_starts} cold starts, {pod_seconds} pod-seconds");
        if policy.standby.is_some() {
            let (wakes, seconds) = (grouped(stats.wakes()), grouped(stats.standby_seconds().round() as u64));
            totals += &format!("; {wakes} wakes, {seconds} pod-seconds in standby");
        }
        let caption = format!("<b>{label}</b> <small>{totals}</small>");
        format!("<figure><figcaption>{caption}</figcaption>\n{}</figure>\n", chart::draw(scenario, stats, &scale))
    };
    policies.iter().map(figure).collect()
}

fn row(tag: &str, cells: &[String]) -> String {
    let cells = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escaped(cell)));
    format!("<tr>{}</tr>\n", String::from_iter(cells))
}

/// For the content of an element. No outside text goes into an attribute.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
