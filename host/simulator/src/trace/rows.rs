//! Reads the rows below the header.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use csv::StringRecord;
use jiff::Timestamp;

use super::{
    Batch, Hints, MAX_REQUESTS, MAX_REVISIONS, Revision, Trace,
    cells::{self, Table, quoted},
    header::{Columns, Layout},
    time::{self, FIRST_DATE},
};
use crate::{MINUTE, SECOND, summary::grouped};

const MAX_DURATION_MS: f64 = 3_600_000.0;

pub fn read(table: Table, layout: &Layout, hints: &Hints) -> anyhow::Result<Trace> {
    match layout {
        Layout::Minutes { name, minutes } => by_minute(table, *name, minutes),
        Layout::Times(columns) => by_time(table, columns, hints),
    }
}

/// `read` returns the number of requests in its row.
fn each_row(mut table: Table, mut read: impl FnMut(&StringRecord) -> anyhow::Result<u64>) -> anyhow::Result<()> {
    let header = table.row.clone();
    let width = |row: &StringRecord| row.len() - row.iter().rev().take_while(|cell| cell.is_empty()).count();
    let (mut requests, columns) = (0_u64, width(&header));
    while table.advance()? {
        let row = &table.row;
        // Files that were joined repeat the header.
        if *row == header {
            continue;
        }
        let mut check = || {
            let fits = row.len() >= columns && width(row) <= header.len();
            ensure!(fits, "the header has {columns} cells, and this row has {}", row.len());
            requests = requests.saturating_add(read(row)?);
            ensure!(requests <= MAX_REQUESTS, "the trace passes the limit of {} requests", grouped(MAX_REQUESTS));
            Ok(())
        };
        check().map_err(|error| table.locate(error))?;
    }
    Ok(())
}

fn by_minute(table: Table, name: Option<usize>, minutes: &[usize]) -> anyhow::Result<Trace> {
    let header = table.row.clone();
    let mut revisions = Vec::new();
    each_row(table, |row| {
        let name = name.and_then(|name| row.get(name)).unwrap_or_default();
        let is_total = row.iter().any(|cell| matches!(cell, "Total" | "TOTAL" | "Totals" | "Grand Total" | "Sum"));
        ensure!(!is_total, "a row of totals would count each request twice; remove it");
        check_room(revisions.len())?;
        let count = |&index: &usize| count(&row[index]).with_context(|| format!("column {}", quoted(&header[index])));
        let revision = Revision::by_minute(name.into(), minutes.iter().map(count).collect::<anyhow::Result<Vec<_>>>()?);
        let requests = revision.count();
        revisions.push(revision);
        Ok(requests)
    })?;
    Ok(Trace::new(None, minutes.len() as u64 * MINUTE, revisions))
}

fn by_time(table: Table, columns: &Columns, hints: &Hints) -> anyhow::Result<Trace> {
    let mut revisions: HashMap<String, Vec<Batch>> = HashMap::new();
    let (mut times, may_group) = (time::Reader::new(hints.time_format), table.may_group_by_points);
    each_row(table, |row| {
        let time = match columns.date {
            Some(date) => times.read(&format!("{} {}", &row[date], &row[columns.time]))?,
            None => times.read(&row[columns.time])?,
        };
        let requests = columns.requests.map_or(Ok(1), |index| count(&row[index]))?;
        let duration = columns
            .duration
            .map(|index| &row[index])
            .filter(|cell| !cell.is_empty())
            .map(|cell| duration(cell, may_group));
        let batch = Batch { time, spread: 0, requests, duration: duration.transpose()? };
        let name = columns.name.map_or("", |index| &row[index]);
        match revisions.get_mut(name) {
            Some(batches) => batches.push(batch),
            None => {
                check_room(revisions.len())?;
                revisions.insert(name.into(), vec![batch]);
            }
        }
        Ok(requests.into())
    })?;
    times.finish()?;

    let times = || revisions.values().flatten().map(|batch| batch.time);
    let spread = match columns.requests {
        None => 0,
        // A recording, which has durations, is by the second even if its requests come on the minute.
        Some(_) if columns.duration.is_none() && times().all(|time| time % MINUTE == 0) => {
            hints.interval.unwrap_or(MINUTE)
        }
        Some(_) => hints.interval.unwrap_or(SECOND),
    };
    let first = times().min().unwrap_or(0) / SECOND * SECOND;
    let length = (times().max().unwrap_or(0) - first + spread.max(1)).next_multiple_of(SECOND);
    for batch in revisions.values_mut().flatten() {
        *batch = Batch { time: batch.time - first, spread: spread as u32, ..*batch };
    }
    let start = Timestamp::from_microsecond(first.cast_signed()).ok().filter(|_| first >= FIRST_DATE);
    Ok(Trace::new(start, length, revisions.into_iter().map(|(name, batches)| Revision { name, batches }).collect()))
}

fn check_room(revisions: usize) -> anyhow::Result<()> {
    ensure!(revisions < MAX_REVISIONS, "the trace passes the limit of {} revisions", grouped(MAX_REVISIONS as u64));
    Ok(())
}

/// One too large for the type is over the trace's limit either way.
fn count(cell: &str) -> anyhow::Result<u32> {
    Ok(cells::count(cell)?.try_into().unwrap_or(u32::MAX))
}

fn duration(cell: &str, may_group: bool) -> anyhow::Result<u32> {
    let is_ambiguous = may_group && cells::has_group_point(cell);
    let duration = cells::decimal(cell).filter(|duration| !is_ambiguous && *duration <= MAX_DURATION_MS);
    let fault = || format!("{} must be a number of milliseconds up to an hour's, such as 1500 or 1.5", quoted(cell));
    Ok((duration.with_context(fault)? * 1000.0).round() as u32)
}
