//! Reads the rows below the header.

use anyhow::{Context, bail, ensure};
use csv::StringRecord;

use super::{
    cells::{self, Table, quoted},
    header::{Columns, Layout, describes_one_request, names_traffic},
    hints::{Hints, Values},
    limits::{check_requests, check_room},
    series::{GIVE_VALUES, Point, Series},
    time,
};
use crate::simulator::{
    trace::{Revision, Trace},
    units::MINUTE,
};

const MAX_DURATION_MS: f64 = 3_600_000.0;

pub fn read(table: Table, layout: &Layout, hints: &Hints, notes: &mut Vec<String>) -> anyhow::Result<Trace> {
    match layout {
        Layout::Minutes { name, minutes } => {
            let fits = hints.values.is_none_or(|values| values == Values::Count)
                && hints.interval.is_none_or(|interval| interval == MINUTE)
                && hints.columns.is_empty();
            ensure!(
                fits,
                "its columns are counts for each minute, which --values, --interval and --column cannot change"
            );
            let (first, last) = (&table.row[minutes[0]], &table.row[minutes[minutes.len() - 1]]);
            notes.push(format!(
                "The columns from {} to {} are the requests in each minute.",
                quoted(first),
                quoted(last)
            ));
            let named = name.map(|name| format!(", named in {}", listed(&table.row, &[name])));
            notes.push(format!("Each row is a revision{}.", named.unwrap_or_default()));
            by_minute(table, *name, minutes)
        }
        Layout::Times(columns) => by_time(table, columns, hints, notes),
    }
}

/// `read` returns how much of the limit on requests its row takes.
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
            check_requests(requests)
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
        ensure!(!row.iter().any(is_total), "a row of totals would count each request twice; remove it");
        check_room(revisions.len())?;
        let count = |&index: &usize| count(&row[index]).with_context(|| format!("column {}", quoted(&header[index])));
        let revision = Revision::by_minute(name.into(), minutes.iter().map(count).collect::<anyhow::Result<Vec<_>>>()?);
        let requests = revision.count();
        revisions.push(revision);
        Ok(requests)
    })?;
    Ok(Trace::new(None, minutes.len() as u64 * MINUTE, revisions))
}

fn by_time(table: Table, columns: &Columns, hints: &Hints, notes: &mut Vec<String>) -> anyhow::Result<Trace> {
    let (header, may_group) = (table.row.clone(), table.may_group_by_points);
    let numeric = numeric_columns(&table, columns)?;
    let (chosen, values) = choose(&header, columns, &numeric, hints)?;
    let mut series = Series::default();
    let mut times = time::Reader::new(hints.time_format).counting_minutes(columns.counts_minutes);
    each_row(table, |row| {
        let time = match columns.date {
            Some(date) => times.read(&format!("{} {}", &row[date], &row[columns.time]))?,
            None => times.read(&row[columns.time])?,
        };
        let duration = columns.duration.map(|index| &row[index]).filter(|cell| !cell.is_empty());
        let duration = duration.map(|cell| self::duration(cell, may_group)).transpose()?;
        let name = columns.name.map_or("", |index| &row[index]);
        ensure!(!is_total(name), "a row of totals would count each request twice; remove it");
        if chosen.is_empty() {
            series.add(name, Point { time, value: 1.0, duration })?;
        }
        for &index in &chosen {
            let value = value(&row[index], values, hints, may_group);
            let Some(value) = value.with_context(|| format!("column {}", quoted(&header[index])))? else { continue };
            let name = if chosen.len() > 1 { &header[index] } else { name };
            series.add(name, Point { time, value, duration })?;
        }
        Ok(chosen.len().max(1) as u64)
    })?;

    let time_columns = Vec::from_iter(columns.date.into_iter().chain([columns.time]));
    notes.push(format!("The times are in {}: {}.", listed(&header, &time_columns), times.finish()?));
    if chosen.is_empty() && hints.values.is_none() && !numeric.is_empty() {
        let (spacing, all) = (series.spacing(), listed(&header, &numeric));
        ensure!(
            !spacing.looks_sampled(),
            "the rows come at regular times, so {all} may hold counts or rates; {GIVE_VALUES}"
        );
        let is_log = spacing.is_dense() || numeric.iter().all(|index| describes_one_request(&header[*index]));
        ensure!(is_log, "{all} may hold counts or rates; {GIVE_VALUES}");
    }
    notes.extend(columns.name.map(|name| format!("The revisions are named in {}.", listed(&header, &[name]))));
    if !chosen.is_empty() {
        let each = if chosen.len() > 1 { ", one for each revision" } else { "" };
        notes.push(format!("The numbers are in {}{each}.", listed(&header, &chosen)));
    }
    let unused = Vec::from_iter(other_columns(&header, columns).filter(|index| !chosen.contains(index)));
    notes.extend((!unused.is_empty()).then(|| format!("Nothing is read from {}.", listed(&header, &unused))));
    series.into_trace(values, columns.is_recording, hints, notes)
}

/// The columns that are neither the time, the revision nor the duration.
fn other_columns(header: &StringRecord, columns: &Columns) -> impl Iterator<Item = usize> {
    let known = [columns.date, Some(columns.time), columns.name, columns.duration];
    (0..header.len()).filter(move |index| !known.contains(&Some(*index)) && !header[*index].is_empty())
}

/// The other columns that have a number in any row.
fn numeric_columns(table: &Table, columns: &Columns) -> anyhow::Result<Vec<usize>> {
    let (mut undecided, mut numeric) = (Vec::from_iter(other_columns(&table.row, columns)), Vec::new());
    let mut below = table.rest();
    while !undecided.is_empty() && below.advance()? {
        let has_number =
            |index: &mut usize| below.row != table.row && below.row.get(*index).is_some_and(cells::is_numeric);
        numeric.extend(undecided.extract_if(.., has_number));
    }
    numeric.sort_unstable();
    Ok(numeric)
}

/// The columns that hold the traffic, and what their numbers are. With none, each row is a request.
fn choose(
    header: &StringRecord,
    columns: &Columns,
    numeric: &[usize],
    hints: &Hints,
) -> anyhow::Result<(Vec<usize>, Values)> {
    let find = |name: &String| {
        let found = other_columns(header, columns).find(|index| header[*index].eq_ignore_ascii_case(name));
        let all = || listed(header, &Vec::from_iter(0..header.len()));
        found.with_context(|| format!("--column {name:?} must be one of {}, and not the time or the revision", all()))
    };
    let mut chosen = match (hints.values, columns.requests) {
        (Some(Values::Ignore), _) => {
            ensure!(hints.columns.is_empty(), "--values ignore reads no column, so leave out --column");
            return Ok((Vec::new(), Values::Ignore));
        }
        _ if !hints.columns.is_empty() => hints.columns.iter().map(find).collect::<anyhow::Result<_>>()?,
        (_, Some((index, _))) => {
            let candidates = Vec::from_iter(numeric.iter().copied().filter(|index| names_traffic(&header[*index])));
            ensure!(
                candidates.len() < 2,
                "{} may each hold the traffic; choose one with --column",
                listed(header, &candidates)
            );
            vec![index]
        }
        (Some(_), None) => numeric.to_vec(),
        (None, None) => return Ok((Vec::new(), Values::Ignore)),
    };
    chosen.sort_unstable();
    chosen.dedup();
    ensure!(!chosen.is_empty(), "no column but the time has numbers for --values to describe");
    if chosen.len() > 1 {
        let all = listed(header, &chosen);
        ensure!(columns.name.is_none(), "the rows name their revisions, so --column must choose one of {all}");
        let has_total = chosen.iter().any(|index| is_total(&header[*index]));
        ensure!(!has_total, "a column of totals would count each request twice; choose among {all} with --column");
    }
    let named = columns.requests.filter(|(index, _)| chosen == [*index]).and_then(|(_, values)| values);
    let unclear = || format!("{} may hold counts or rates; {GIVE_VALUES}", listed(header, &chosen));
    let values = hints.values.or(named).with_context(unclear)?;
    Ok((chosen, values))
}

/// `None` where nothing was measured.
fn value(cell: &str, values: Values, hints: &Hints, may_group: bool) -> anyhow::Result<Option<f64>> {
    match values {
        Values::Count if hints.values.is_none() => match cells::count(cell) {
            Ok(count) => Ok(Some(count as f64)),
            Err(error) => bail!("{error}; if this is a rate or an estimate, give --values rate or --values count"),
        },
        Values::Rate => cells::measurement(cell, Some("req/s"), may_group),
        Values::RatePerMinute => cells::measurement(cell, Some("req/min"), may_group),
        // Prometheus' `increase` gives fractions, but in a count `1.500` may as well be a whole number.
        _ => cells::measurement(cell, None, true),
    }
}

fn is_total(cell: &str) -> bool {
    matches!(cell, "Total" | "TOTAL" | "Totals" | "Grand Total" | "Sum")
}

/// As in `the columns "a", "b"`.
fn listed(header: &StringRecord, columns: &[usize]) -> String {
    const SHOWN: usize = 8;
    let names = Vec::from_iter(columns.iter().take(SHOWN).map(|index| quoted(&header[*index]))).join(", ");
    match columns.len() {
        1 => format!("the column {names}"),
        count if count > SHOWN => format!("the columns {names} and {} more", count - SHOWN),
        _ => format!("the columns {names}"),
    }
}

/// A count too large for the type is over the trace's limit anyway.
fn count(cell: &str) -> anyhow::Result<u32> {
    Ok(cells::count(cell)?.try_into().unwrap_or(u32::MAX))
}

fn duration(cell: &str, may_group: bool) -> anyhow::Result<u32> {
    let is_ambiguous = may_group && cells::has_group_point(cell);
    let duration = cells::decimal(cell).filter(|duration| !is_ambiguous && *duration <= MAX_DURATION_MS);
    let fault = || format!("{} must be a number of milliseconds up to an hour's, such as 1500 or 1.5", quoted(cell));
    Ok((duration.with_context(fault)? * 1000.0).round() as u32)
}
