//! Reads a log with a line for each request: nginx's, Apache's, Envoy's or ebb's own.

mod entry;
mod json;
mod text;

use anyhow::{Context, ensure};

use self::entry::Entry;
use super::{
    cells::quoted,
    hints::{Hints, Values},
    series::{Point, Series},
    time,
};
use crate::simulator::{
    trace::Trace,
    units::{MINUTE, SECOND, grouped},
};

/// A longer request, such as a WebSocket, counts as this long.
const MAX_DURATION: u64 = 60 * MINUTE;

/// A container's log has the server's own messages too, so the first request may be far down.
pub fn is_access_log(text: &str) -> bool {
    // A CSV file that has such lines in a column doubles their quotes.
    lines(text).any(|line| entry(line).is_some() && !line.contains("] \"\""))
}

pub fn read(text: &str, hints: &Hints, notes: &mut Vec<String>) -> anyhow::Result<Trace> {
    ensure!(
        hints.values.is_none_or(|values| values == Values::Ignore) && hints.columns.is_empty(),
        "an access log has a line for each request, so leave out --values and --column"
    );
    let (mut series, mut times) = (Series::default(), time::Reader::new(hints.time_format));
    let (mut has_names, mut skipped, mut first_skipped) = (false, 0, None);
    for (number, line) in (1..).zip(lines(text)).filter(|(_, line)| !line.trim().is_empty()) {
        let Some(Entry { time, is_end, name, total, waited }) = entry(line) else {
            skipped += 1;
            first_skipped.get_or_insert((number, line));
            continue;
        };
        let time = times.read(&time).with_context(|| format!("line {number}"))?;
        // A time in whole seconds stays so, since that shows that it was rounded.
        let unit = if time.is_multiple_of(SECOND) { SECOND } else { 1 };
        let before_end = total.filter(|_| is_end).map_or(0, |total| total.saturating_add(unit / 2) / unit * unit);
        let duration = total.map(|total| total.saturating_sub(waited).min(MAX_DURATION) as u32);
        series.add(&name, Point { time: time.saturating_sub(before_end), value: 1.0, duration })?;
        has_names |= !name.is_empty();
    }
    let whose =
        if has_names { "ebb's request log, and each Service is a revision" } else { "the access log of one revision" };
    notes.push(format!("It is {whose}. The times are {}.", times.finish()?));
    notes.extend(first_skipped.map(|(number, line)| match skipped {
        1 => format!("Line {number} is no request, and is left out: {}.", quoted(line)),
        _ => format!(
            "{} lines are no requests, and are left out. The first is line {number}: {}.",
            grouped(skipped),
            quoted(line)
        ),
    }));
    series.into_trace(Values::Ignore, false, hints, notes)
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

fn entry(line: &str) -> Option<Entry> {
    json::entry(line).or_else(|| text::entry(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_773_500_966;

    /// Each request's revision, its milliseconds from `START` less a minute, and the milliseconds that it took.
    fn requests(log: &str) -> Vec<(String, u64, Option<u32>)> {
        assert!(is_access_log(log), "{log}");
        let trace = read(log, &Hints::default(), &mut Vec::new()).unwrap();
        let start = trace.start.unwrap().as_millisecond().unsigned_abs() - (START - 60) * 1000;
        let all =
            trace.revisions.iter().flat_map(|revision| revision.batches.iter().map(move |batch| (revision, batch)));
        all.map(|(revision, batch)| {
            (revision.name.clone(), start + batch.time / 1000, batch.duration.map(|time| time / 1000))
        })
        .collect()
    }

    #[test]
    fn each_format_gives_the_arrival_and_the_duration() {
        let nginx =
            r#"::1 - - [14/Mar/2026:15:09:26 +0000] "GET /?a[0]=9.999 HTTP/1.1" 200 5 "-" "a \"b 8.888 c\" 7.777""#;
        let envoy = r#"[2026-03-14T15:09:26.250Z] "GET / HTTP/1.1" 200 -"#;
        let rest = r#"0 5 1900 1899 "-" "curl/8" "id" "shop.example.com" "10.0.0.1:80""#;
        for (line, arrival, duration) in [
            (nginx.to_owned(), 60_000, None),
            (format!("{nginx} 1.900 1.899"), 58_000, Some(1900)),
            (format!("{nginx} 1773500966.250 urt=0.001 rt=0.200"), 60_000, Some(200)),
            (format!("{nginx} 91 0.200 [default-shop-80] [] 10.0.0.1:80 5 0.199 200 id"), 60_000, Some(200)),
            (format!("[pod/nginx-1/nginx] {nginx} request_time=\"0.200\""), 60_000, Some(200)),
            (format!("{envoy} {rest}"), 60_250, Some(1900)),
            (format!("{envoy} via_upstream - \"-\" {rest} outbound|80||shop 10.0.0.2:9 - default"), 60_250, Some(1900)),
            (r#"{"start_time": "2026-03-14T15:09:26.250Z", "duration": 1900, "path": "/"}"#.into(), 60_250, Some(1900)),
            (
                r#"{"time_iso8601": "2026-03-14T15:09:26Z", "msec": "1773500966.250", "request_time": "1.900"}"#.into(),
                58_350,
                Some(1900),
            ),
            (r#"{"time_local": "14/Mar/2026:15:09:26 +0000", "status": 200}"#.into(), 60_000, None),
        ] {
            assert_eq!(requests(&line), [("revision 1".into(), arrival, duration)], "{line}");
        }
    }

    #[test]
    fn ebbs_log_is_by_service_and_leaves_out_the_wait_and_other_lines() {
        let line = |service: &str, revision: &str| {
            let request = serde_json::json!({
                "timestamp": "2026-03-14T15:09:26.250000Z", "namespace": "team", "service": service, "revision": revision,
                "queueWait": "1.500000s", "httpRequest": {"latency": "1.900000s"},
            });
            format!("[pod/ebb-proxy-1/proxy] 2026-03-14T15:09:27Z {request}\n")
        };
        let other = r#"{"timestamp": "2026-03-14T15:00:00.000000Z", "message": "listening"}"#;
        let log = format!(
            "{other}\n{}{}{}{}{{\"timest",
            line("shop", "shop-1"),
            line("shop", "shop-2"),
            line("", "lone-1"),
            line("", "")
        );
        let request = |name: &str| (name.to_owned(), 58_350, Some(400));
        assert_eq!(requests(&log), [request("team/lone-1"), request("team/shop"), request("team/shop")]);

        assert_eq!(requests(&log.replace('\n', "\r")), requests(&log));

        let mut notes = Vec::new();
        read(&log, &Hints::default(), &mut notes).unwrap();
        assert!(notes[1].starts_with("3 lines are no requests, and are left out. The first is line 1: "), "{notes:?}");
    }
}
