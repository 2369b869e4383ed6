//! Turns numbers at points in time, from a file of any format, into batches of requests.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::{
    hints::{Hints, Values},
    limits::{check_requests, check_room},
    spacing::Spacing,
    time::FIRST_DATE,
};
use crate::simulator::{
    trace::{Batch, Revision, Trace},
    units::{MINUTE, SECOND, format_duration},
};

pub const GIVE_VALUES: &str = "give --values count (requests in each row's interval), rate (requests a second), \
    rate-per-minute, counter (a running total) or ignore (each row is one request)";

#[derive(Clone, Copy)]
pub struct Point {
    pub time: u64,
    pub value: f64,
    pub duration: Option<u32>,
}

/// The points of each revision.
#[derive(Default)]
pub struct Series(BTreeMap<String, Vec<Point>>);

impl Series {
    pub fn add(&mut self, revision: &str, point: Point) -> anyhow::Result<()> {
        match self.0.get_mut(revision) {
            Some(points) => points.push(point),
            None => {
                check_room(self.0.len())?;
                self.0.insert(revision.into(), vec![point]);
            }
        }
        Ok(())
    }

    /// Also sorts the points.
    pub fn spacing(&mut self) -> Spacing {
        let order = |point: &Point| (point.time, point.duration, point.value.to_bits());
        self.0.values_mut().for_each(|points| points.sort_unstable_by_key(order));
        Spacing::of(self.0.values().map(|points| points.iter().map(|point| point.time)))
    }

    pub fn into_trace(
        mut self,
        values: Values,
        is_recording: bool,
        hints: &Hints,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Trace> {
        let spacing = self.spacing();
        if values == Values::Count && hints.values.is_none() && !is_recording {
            let rising = self.0.values().filter(|points| keeps_rising(points)).count();
            ensure!(
                rising == 0 || rising * 2 < self.0.len(),
                "the requests keep rising, so they may be a running total; give --values counter or --values count"
            );
        }
        if values != Values::Ignore && hints.values.is_none() && !is_recording {
            let is_repeat = |pair: &[Point]| (pair[0].time, pair[0].duration) == (pair[1].time, pair[1].duration);
            ensure!(
                !self.0.values().any(|points| points.windows(2).any(is_repeat)),
                "a revision has several rows at one time; give --values count or --values rate to add them up, or \
                 remove those that two exports share; running totals need a revision for each series"
            );
        }
        let is_silent = self.0.values().flatten().all(|point| point.value == 0.0);
        let interval = match hints.interval {
            Some(interval) => interval,
            None if values == Values::Ignore => spacing.precision()?,
            None if values == Values::Counter => 0,
            None if is_recording => spacing.step_of_recording()?,
            None if is_silent => spacing.step().unwrap_or(SECOND),
            None => spacing.step()?,
        };
        let share = match values {
            Values::Rate => interval as f64 / SECOND as f64,
            Values::RatePerMinute => interval as f64 / MINUTE as f64,
            Values::Count | Values::Counter | Values::Ignore => 1.0,
        };
        ensure!(share > 0.0, "a rate must last for some time; give an --interval above 0s");
        notes.push(describe(values, interval));

        let times = || self.0.values().flatten().map(|point| point.time);
        let first = times().min().unwrap_or(0) / SECOND * SECOND;
        // A counter's last reading only ends the interval before it.
        let beyond_last = if values == Values::Counter { 1 } else { interval.max(1) };
        let length = times().max().unwrap_or(0) - first + beyond_last;
        let (mut revisions, mut requests) = (Vec::new(), 0);
        for (name, points) in self.0 {
            let spans = match values {
                Values::Counter => increases(&points).with_context(|| format!("the counter {name:?}"))?,
                _ => {
                    points.into_iter().map(|point| (Point { value: point.value * share, ..point }, interval)).collect()
                }
            };
            // Fractions carry over, so that a rate below one request a row is not lost.
            let (mut exact, mut given) = (0.0, 0_u64);
            let batches = spans.into_iter().map(|(Point { time, value, duration }, spread)| {
                exact += value;
                let due = exact.round() as u64 - given;
                given += due;
                Batch { time: time - first, spread, requests: due.try_into().unwrap_or(u32::MAX), duration }
            });
            revisions.push(Revision { name, batches: batches.collect() });
            requests = given.saturating_add(requests);
            check_requests(requests)?;
        }
        let start = Timestamp::from_microsecond(first.cast_signed()).ok().filter(|_| first >= FIRST_DATE);
        Ok(Trace::new(start, length.next_multiple_of(SECOND), revisions))
    }
}

/// Like a counter, which falls only when its process restarts.
fn keeps_rising(points: &[Point]) -> bool {
    let steps = || points.windows(2).map(|pair| pair[1].value - pair[0].value);
    let (rises, falls) = (steps().filter(|step| *step > 0.0).count(), steps().filter(|step| *step < 0.0).count());
    rises >= 3 && falls * 10 <= rises
}

/// What a counter gained from each reading to the next, and in how long. After a fall it has counted from zero.
fn increases(points: &[Point]) -> anyhow::Result<Vec<(Point, u64)>> {
    let increase = |pair: &[Point]| {
        let (before, after) = (pair[0], pair[1]);
        ensure!(before.time < after.time, "it has two readings at one time; give each series a name of its own");
        let value = if after.value < before.value { after.value } else { after.value - before.value };
        Ok((Point { value, ..before }, after.time - before.time))
    };
    points.windows(2).map(increase).collect()
}

fn describe(values: Values, interval: u64) -> String {
    let when = match interval {
        0 => "at exactly the row's time".into(),
        _ => format!("at random within {} from the row's time", format_duration(interval)),
    };
    match values {
        Values::Ignore => format!("Each row is one request, which arrives {when} (--interval)."),
        Values::Count => format!("Each number is a count of requests (--values), which arrive {when} (--interval)."),
        Values::Rate => format!("Each number is requests a second (--values), which arrive {when} (--interval)."),
        Values::RatePerMinute => {
            format!("Each number is requests a minute (--values), which arrive {when} (--interval).")
        }
        Values::Counter => {
            "Each number is a running total, whose increase arrives at random until the next row.".into()
        }
    }
}
