//! Traffic to replay, and how a file becomes it.

mod cells;
mod header;
mod rows;
#[cfg(test)]
mod tests;
mod time;

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

pub use self::time::parse_date;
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
    pub spread: u32,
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
}

pub fn read(path: &Path, options: &Options) -> anyhow::Result<Trace> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let mut bytes = Vec::new();
    // A pipe has no size to ask for.
    let mut size = file.metadata().with_context(unreadable)?.len();
    if size <= MAX_BYTES {
        size = file.take(MAX_BYTES + 1).read_to_end(&mut bytes).with_context(unreadable)? as u64;
    }
    ensure!(size <= MAX_BYTES, "{} is over the limit of {} MiB for a trace", path.display(), MAX_BYTES >> 20);

    let hints = Hints { time_format: options.time_format.as_deref(), interval: options.interval.map(micros) };
    parse(&bytes, &hints).map_err(|error| anyhow!("{}: {error:#}", path.display()))
}

fn parse(bytes: &[u8], hints: &Hints) -> anyhow::Result<Trace> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let line = cells::line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default());
        anyhow::bail!("line {line}: this is not UTF-8; save the file as CSV in that encoding");
    }
    let (table, layout) = header::find(&text)?;
    let trace = rows::read(table, &layout, hints)?;
    ensure!(!trace.revisions.is_empty(), "there are no rows below the header");
    let days = trace.length.div_ceil(24 * 60 * MINUTE);
    ensure!(days <= MAX_DAYS, "it spans {} days, and the limit is {MAX_DAYS}", grouped(days));
    Ok(trace)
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
        let length = SignedDuration::from_secs(self.length.div_ceil(SECOND).cast_signed());
        format!("{requests} to {} in {length:#}", counted(self.revisions.len() as u64, "revision"))
    }
}

impl Revision {
    pub fn by_minute(name: String, counts: impl IntoIterator<Item = u32>) -> Self {
        let batch =
            |(minute, requests)| Batch { time: minute * MINUTE, spread: MINUTE as u32, requests, duration: None };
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
            let arrivals = (0..batch.requests).map(|_| batch.time + u64::from(random.u32(..batch.spread.max(1))));
            requests.extend(arrivals.map(|arrival| Request { arrival, duration }));
        }
        requests.sort_unstable();
        requests
    }
}
