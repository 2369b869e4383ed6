//! Finds the header among title rows, and learns the delimiter and the columns from it.

use anyhow::{bail, ensure};
use csv::StringRecord;

use super::{cells::Table, hints::Values, time::parse_date};

const MAX_TITLE_ROWS: usize = 50;

// Each column's names, as `simplified` leaves them, the likeliest first.
const TIME: &[&str] = &["timestamp", "datetime", "time", "ts", "arrival", "arrivaltime", "starttime", "date", "minute"];
const NAME: &[&str] = &["revision", "hashfunction", "function", "service", "name"];
const COUNT: &[&str] = &["requests", "count", "calls", "invocations", "requestcount"];
const RATE: &[&str] = &["rps", "qps", "requestspersecond", "requestspersec", "requestssec", "reqsec"];
const RATE_PER_MINUTE: &[&str] = &["rpm", "requestsperminute", "requestspermin", "requestsmin", "reqmin"];
/// These are about traffic, but do not say in what unit. `req/s` and `reqs` are simplified alike.
const UNCLEAR: &[&str] = &["value", "rate", "requestrate", "throughput", "reqs", "requestss", "hits"];
const DURATION: &[&str] = &["durationms"];
/// How a column's name ends if the column describes a single request in a log.
const OF_ONE_REQUEST: &[&str] = &[
    "status", "code", "bytes", "size", "length", "tokens", "latency", "duration", "elapsed", "time", "ms", "id", "port",
];

pub enum Layout {
    /// A row for each revision.
    Minutes { name: Option<usize>, minutes: Vec<usize> },
    /// A row for each request, or for each count or rate of them.
    Times(Columns),
}

pub struct Columns {
    /// Only where the day stands apart from the time.
    pub date: Option<usize>,
    pub time: usize,
    pub name: Option<usize>,
    /// The column with the traffic, and what its name says that the numbers are.
    pub requests: Option<(usize, Option<Values>)>,
    pub duration: Option<usize>,
    /// Whether the time's column is called `minute`.
    pub counts_minutes: bool,
    /// Whether the header is the one that `ebb plugin record` writes.
    pub is_recording: bool,
}

/// Returns the table with the header as its present row.
pub fn find(text: &str) -> anyhow::Result<(Table<'_>, Layout)> {
    for delimiter in [b',', b';', b'\t', b'|'] {
        let mut table = Table::new(text, delimiter);
        for _ in 0..MAX_TITLE_ROWS {
            if !table.advance()? {
                break;
            }
            if let Some(layout) = layout(&table.row).map_err(|error| table.locate(error))? {
                return Ok((table, layout));
            }
        }
    }
    bail!(
        "none of the first {MAX_TITLE_ROWS} rows is a header with a column called timestamp, \
         or with one for each minute (minute_1, minute_2, … or 1, 2, …); nor is this an access log, or JSON that \
         begins with {{"
    )
}

fn layout(row: &StringRecord) -> anyhow::Result<Option<Layout>> {
    let names = Vec::from_iter(row.iter().map(simplified));
    let column = |known: &[&str]| -> anyhow::Result<_> {
        let Some(name) = known.iter().find(|known| names.iter().any(|name| name == *known)) else { return Ok(None) };
        ensure!(names.iter().filter(|other| other == name).count() == 1, "two columns are called {name}");
        Ok(names.iter().position(|other| other == name))
    };

    let number = |name: &str| ["minute", "min", ""].iter().find_map(|prefix| name.strip_prefix(prefix)?.parse().ok());
    let mut numbered: Vec<(u32, usize)> =
        names.iter().enumerate().filter_map(|(index, name)| Some((number(name)?, index))).collect();
    numbered.sort_unstable();
    let is_spelt_out = numbered.iter().any(|(_, index)| names[*index].starts_with("min"));
    match numbered.windows(2).find(|pair| pair[1].0 - pair[0].0 != 1) {
        Some(pair) if is_spelt_out => {
            bail!("the minutes must count up by one, but {} follows {}", pair[1].0, pair[0].0)
        }
        // Beside a time, numbers name series, such as the status codes 200 and 201.
        None if is_spelt_out || (numbered.len() > 1 && (numbered[0].0 <= 1 || column(TIME)?.is_none())) => {
            let minutes = Vec::from_iter(numbered.into_iter().map(|(_, index)| index));
            let other = (0..names.len()).find(|index| !minutes.contains(index));
            return Ok(Some(Layout::Minutes { name: column(NAME)?.or(other), minutes }));
        }
        _ => {}
    }

    // A title such as `Date,2026-01-31` is no header.
    let Some(time) = column(TIME)?.filter(|_| row.iter().all(|cell| parse_date(cell).is_err())) else {
        return Ok(None);
    };
    let date = column(&["date"])?.filter(|_| names[time] == "time");
    let mut requests = None;
    for (known, values) in [
        (COUNT, Some(Values::Count)),
        (RATE, Some(Values::Rate)),
        (RATE_PER_MINUTE, Some(Values::RatePerMinute)),
        (UNCLEAR, None),
    ] {
        if requests.is_none() {
            requests = column(known)?.map(|index| (index, values));
        }
    }
    Ok(Some(Layout::Times(Columns {
        date,
        time,
        name: column(NAME)?,
        requests,
        duration: column(DURATION)?,
        counts_minutes: names[time] == "minute",
        is_recording: names.iter().filter(|name| !name.is_empty()).eq([
            "revision",
            "timestamp",
            "requests",
            "durationms",
        ]),
    })))
}

pub fn names_traffic(name: &str) -> bool {
    [COUNT, RATE, RATE_PER_MINUTE].concat().contains(&simplified(name).as_str())
}

pub fn describes_one_request(name: &str) -> bool {
    OF_ONE_REQUEST.iter().any(|end| simplified(name).ends_with(end))
}

/// Sets aside case, spaces and punctuation, and a note that times are in UTC.
fn simplified(name: &str) -> String {
    let letters = String::from_iter(name.chars().filter(|character| character.is_alphanumeric())).to_lowercase();
    letters.trim_end_matches("utc").into()
}
