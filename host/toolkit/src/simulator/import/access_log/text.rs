//! Reads a line that has `[time] "request"`, as nginx, Apache and Envoy write by default.

use std::iter;

use super::entry::{Entry, micros};

pub fn entry(line: &str) -> Option<Entry> {
    let split = line.find("] \"")?;
    let time = line[..split].rsplit_once('[').map(|(_, time)| time).filter(|time| time.contains(':'))?;
    let fields = Vec::from_iter(fields(&line[split + 2..]).skip(1));
    // Envoy's is the time of the arrival, as in 2026-01-31T09:30:00.000Z. The others spell the month.
    Some(if time.ends_with('Z') {
        Entry { time: time.into(), total: envoy_duration(&fields), ..Entry::default() }
    } else {
        Entry { time: time.into(), is_end: true, total: nginx_duration(&fields), ..Entry::default() }
    })
}

/// Splits at the spaces outside quotes.
fn fields(mut rest: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let (mut is_quoted, mut is_escaped) = (false, false);
        rest = rest.trim_start();
        let length = rest.find(|character| {
            is_quoted ^= character == '"' && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            character == ' ' && !is_quoted
        });
        let field;
        (field, rest) = rest.split_at(length.unwrap_or(rest.len()));
        Some(field).filter(|field| !field.is_empty())
    })
}

/// In Envoy's default format and in Istio's, two sizes, the duration and the upstream's time come before the headers.
fn envoy_duration(fields: &[&str]) -> Option<u64> {
    let is_whole = |field: &&str| field.parse::<u64>().is_ok();
    let found = fields.windows(5).find(|five| five[..3].iter().all(is_whole) && five[4].starts_with('"'))?;
    micros(found[2], 1e3)
}

/// `$request_time` has its name before it, or else is the first number with three decimals that is no Unix time.
fn nginx_duration(fields: &[&str]) -> Option<u64> {
    let named = fields.iter().find_map(|field| field.strip_prefix("rt=").or(field.strip_prefix("request_time=")));
    let is_duration =
        |field: &&str| field.split_once('.').is_some_and(|(whole, part)| whole.len() <= 6 && part.len() == 3);
    match named {
        Some(seconds) => micros(seconds.trim_matches('"'), 1e6),
        None => fields.iter().copied().filter(is_duration).find_map(|seconds| micros(seconds, 1e6)),
    }
}
