//! Traffic to replay, and how a file becomes it.

mod access_log;
mod cells;
mod header;
mod prometheus;
mod rows;
mod series;
mod spacing;
#[cfg(test)]
mod tests;
mod time;

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

pub use self::{series::Values, time::parse_date};
use crate::{MINUTE, Options, SECOND, micros, summary::grouped};

const MAX_BYTES: u64 = 128 << 20;
const MAX_REQUESTS: u64 = 20_000_000;
const MAX_REVISIONS: usize = 50_000;
const MAX_DAYS: u64 = 31;

#[derive(Debug, PartialEq)]
pub struct Trace {
    /// Absent if the times are not dates.
    pub start: Option<Timestamp>,
    pub length: u64,
    /// Sorted by their traffic, since a place here chooses random times, which no row's place or name should change.
    pub revisions: Vec<Revision>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision {
    pub batches: Vec<Batch>,
    pub name: String,
}

/// Requests that arrive at random times from `time` until `spread` later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Batch {
    pub time: u64,
    pub spread: u64,
    pub requests: u32,
    pub duration: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub arrival: u64,
    pub duration: u64,
}

/// What the file does not say about itself.
#[derive(Default)]
struct Hints<'a> {
    time_format: Option<&'a str>,
    interval: Option<u64>,
    values: Option<Values>,
    columns: &'a [String],
}

/// Also returns sentences that say how the file was read.
pub fn read(path: &Path, options: &Options) -> anyhow::Result<(Trace, Vec<String>)> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let mut bytes = Vec::new();
    // A pipe has no size to ask for.
    let mut size = file.metadata().with_context(unreadable)?.len();
    if size <= MAX_BYTES {
        size = file.take(MAX_BYTES + 1).read_to_end(&mut bytes).with_context(unreadable)? as u64;
    }
    ensure!(size <= MAX_BYTES, "{} is over the limit of {} MiB for a trace", path.display(), MAX_BYTES >> 20);

    let hints = Hints {
        time_format: options.time_format.as_deref(),
        interval: options.interval.map(micros),
        values: options.values,
        columns: &options.column,
    };
    let (trace, mut notes) = parse(&bytes, &hints).map_err(|error| anyhow!("{}: {error:#}", path.display()))?;
    let batches = || trace.revisions.iter().flat_map(|revision| &revision.batches);
    notes.push(match options.request_time {
        Some(time) => format!("Each request takes {time:?}."),
        None if batches().all(|batch| batch.duration.is_none()) => "Each request takes 1s (--request-time).".into(),
        None if batches().all(|batch| batch.duration.is_some()) => "Each request takes its row's duration_ms.".into(),
        None => "Each request takes its row's duration_ms, or 1s where that is empty.".into(),
    });
    Ok((trace, notes))
}

fn parse(bytes: &[u8], hints: &Hints) -> anyhow::Result<(Trace, Vec<String>)> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let line = cells::line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default());
        anyhow::bail!("line {line}: this is not UTF-8; save the file as CSV in that encoding");
    }
    let mut notes = Vec::new();
    let trace = if text.trim_start().starts_with('{') {
        prometheus::read(&text, hints, &mut notes)?
    } else if access_log::is_one(&text) {
        access_log::read(&text, hints, &mut notes)?
    } else {
        let (table, layout) = header::find(&text)?;
        rows::read(table, &layout, hints, &mut notes)?
    };
    ensure!(!trace.revisions.is_empty(), "there are no rows below the header");
    let days = trace.length.div_ceil(24 * 60 * MINUTE);
    ensure!(days <= MAX_DAYS, "it spans {} days, and the limit is {MAX_DAYS}", grouped(days));
    Ok((trace, notes))
}

/// As in `1m 30s`.
fn spelt(micros: u64) -> String {
    format!("{:#}", SignedDuration::from_micros(micros.cast_signed()))
}

impl Trace {
    pub fn new(start: Option<Timestamp>, length: u64, mut revisions: Vec<Revision>) -> Self {
        revisions.iter_mut().for_each(|revision| revision.batches.sort_unstable());
        revisions.sort_unstable();
        for (index, revision) in revisions.iter_mut().enumerate().filter(|(_, revision)| revision.name.is_empty()) {
            revision.name = format!("revision {}", index + 1);
        }
        Self { start, length, revisions }
    }

    pub fn describe(&self) -> String {
        let counted = |count, noun| format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" });
        let requests = counted(self.revisions.iter().map(Revision::count).sum(), "request");
        let length = spelt(self.length.next_multiple_of(SECOND));
        format!("{requests} to {} in {length}", counted(self.revisions.len() as u64, "revision"))
    }
}

impl Revision {
    pub fn by_minute(name: String, counts: impl IntoIterator<Item = u32>) -> Self {
        let batch = |(minute, requests)| Batch { time: minute * MINUTE, spread: MINUTE, requests, duration: None };
        Self { name, batches: (0..).zip(counts).filter(|(_, requests)| *requests > 0).map(batch).collect() }
    }

    pub fn count(&self) -> u64 {
        self.batches.iter().map(|batch| u64::from(batch.requests)).sum()
    }

    /// In order of arrival. `duration` overrides the trace's.
    pub fn requests(&self, random: &mut Rng, duration: Option<u64>) -> Vec<Request> {
        let mut requests = Vec::with_capacity(self.count() as usize);
        for batch in &self.batches {
            let duration = duration.or(batch.duration.map(Into::into)).unwrap_or(SECOND);
            // A microsecond, unless the spread is over an hour.
            let tick = batch.spread.div_ceil(u32::MAX.into()).max(1);
            let ticks = (batch.spread / tick).max(1) as u32;
            let arrivals = (0..batch.requests).map(|_| batch.time + tick * u64::from(random.u32(..ticks)));
            requests.extend(arrivals.map(|arrival| Request { arrival, duration }));
        }
        requests.sort_unstable();
        requests
    }
}
