//! Traffic to replay.

use fastrand::Rng;
use jiff::Timestamp;

use super::units::{MINUTE, SECOND, counted, format_duration};

#[derive(Debug, PartialEq)]
pub struct Trace {
    /// Absent if the times are not dates.
    pub start: Option<Timestamp>,
    pub length: u64,
    /// Sorted by traffic. A revision's index seeds its random times, which must not depend on the rows' order or names.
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
        let requests = counted(self.revisions.iter().map(Revision::count).sum(), "request");
        let length = format_duration(self.length.next_multiple_of(SECOND));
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
