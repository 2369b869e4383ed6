//! A page that needs no other file and runs no script.

pub mod axis;
mod chart;
mod percentiles;

use self::percentiles::Curves;
use super::{
    replay::Scenario,
    stats::{PolicyStats, Stats},
    summary::{self, Summary},
    units::{SECOND, counted, format_duration, format_ms, grouped},
    workload::Workload,
};

pub const HEAD: &str = include_str!("report/head.html");

pub fn page(scenario: &Scenario, policies: &[PolicyStats], summaries: &[Summary], notes: &[String]) -> String {
    let workload = scenario.workload;
    let source = workload.trace.as_ref().and_then(|path| path.file_name()).map(|name| name.to_string_lossy());
    let source = escaped(source.as_deref().unwrap_or("A built-in pattern"));
    let (traffic, start, app) = (scenario.trace.describe(), scenario.start, describe_app(workload));
    let mut page = format!("{HEAD}<p>{source}: {traffic} from {start}. {app}</p>\n");

    for rows in summary::tables(summaries) {
        let rows = rows.iter().enumerate().map(|(index, cells)| row(if index == 0 { "th" } else { "td" }, cells));
        page += &format!("<table>\n{}</table>\n", String::from_iter(rows));
    }
    page.extend(notes.iter().map(|note| format!("<p>{}</p>\n", escaped(note))));
    page += "<h2>Load, pods and latency</h2>\n";
    page += "<p><b class=load>Requests running or queued</b> (left scale) and <b class=pods>pods</b> (right scale), \
             averaged over each slice of time. <b class=cold>Cold starts</b> are marked below. Times are in UTC.</p>\n";
    if policies.iter().any(|policy| policy.standby.is_some()) {
        page += "<p>The dashed line is <b class=standby>pods in standby</b> (right scale).</p>\n";
    }
    page.extend(policies.first().map(describe_curves));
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

pub fn describe_app(workload: &Workload) -> String {
    let mut text = format!("A pod starts in {:?}.", workload.startup_time);
    if workload.container_concurrency > 0 {
        text += &format!(" Its containerConcurrency is {}.", workload.container_concurrency);
    }
    text.extend(workload.request_time.as_ref().map(|time| format!(" Each request takes {time}.")));
    text.extend(workload.cpu_share.map(|share| {
        let (percent, cores) = ((share * 1e4).round() / 100.0, workload.pod_cpu);
        let plural = if cores == 1.0 { "" } else { "s" };
        format!(" {percent}% of a request is processor time, on a pod with {cores} core{plural}.")
    }));
    text
}

/// All policies are judged by the same percentile.
fn describe_curves(policy: &PolicyStats) -> String {
    let [low, judged, high] = percentiles::percents(policy.target);
    let step = percentiles::slices_in_a_step(&policy.total) * policy.total.slice_length;
    let step = format_duration(step.next_multiple_of(if step < SECOND { 1000 } else { SECOND / 10 }));
    let target = " The dashed line is the <b class=target>target</b>, and a bar below marks where it was missed.";
    format!(
        "<p>The second chart is the latency, with the wait for a pod: <b class=low>p{low}</b>, \
         <b class=judged>p{judged}</b> and <b class=high>p{high}</b> of the requests that ended in each {step}, on a \
         logarithmic scale. Failed requests are at its top.{}</p>\n",
        if policy.target.is_some() { target } else { "" }
    )
}

/// One for each policy, all to the same scale.
fn figures(scenario: &Scenario, policies: &[PolicyStats], stats: impl Fn(&PolicyStats) -> &Stats) -> String {
    let scale = chart::Scale::fitting(policies.iter().map(&stats));
    let curves = Vec::from_iter(policies.iter().map(|policy| Curves::of(stats(policy), policy.target)));
    let latency_scale = percentiles::Scale::fitting(&curves);
    let figure = |(policy, curves): (&PolicyStats, &Curves)| {
        let (label, stats) = (escaped(&policy.label), stats(policy));
        let pod_seconds = grouped(stats.pod_seconds().round() as u64);
        let mut totals = format!("{}, {pod_seconds} pod-seconds", counted(stats.cold_starts(), "cold start"));
        if policy.standby.is_some() {
            let (wakes, seconds) = (grouped(stats.wakes()), grouped(stats.standby_seconds().round() as u64));
            totals += &format!("; {wakes} wakes, {seconds} pod-seconds in standby");
        }
        let [_, percent, _] = percentiles::percents(policy.target);
        totals += &format!("; p{percent} {}", format_ms(stats.latencies().percentile_ms(percent)));
        if let Some(target) = policy.target {
            totals += &format!("; minutes with {target} met: {}", summary::describe_minutes(stats.minutes));
        }
        let charts = chart::draw(scenario, stats, &scale) + &curves.draw(scenario, &latency_scale);
        let caption = format!("<b>{label}</b> <small>{totals}</small>");
        format!("<figure><figcaption>{caption}</figcaption>\n{charts}</figure>\n")
    };
    policies.iter().zip(&curves).map(figure).collect()
}

pub fn row(tag: &str, cells: &[String]) -> String {
    let cells = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escaped(cell)));
    format!("<tr>{}</tr>\n", String::from_iter(cells))
}

/// For the content of an element. No outside text goes into an attribute.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
