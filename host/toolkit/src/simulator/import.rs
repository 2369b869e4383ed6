//! Reads a trace from a file, in whichever format it is.

mod access_log;
mod cells;
mod header;
mod hints;
mod limits;
mod prometheus;
mod rows;
mod series;
mod spacing;
#[cfg(test)]
mod tests;
mod time;

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};

use self::limits::{MAX_BYTES, MAX_DAYS};
pub use self::{
    hints::{Hints, Values},
    time::parse_date,
};
use super::{
    request_time::RequestTime,
    trace::Trace,
    units::{MINUTE, grouped},
};

/// Also returns sentences that say how the file was read.
pub fn read(path: &Path, hints: &Hints, request_time: Option<&RequestTime>) -> anyhow::Result<(Trace, Vec<String>)> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let mut bytes = Vec::new();
    // A pipe has no size to ask for.
    let mut size = file.metadata().with_context(unreadable)?.len();
    if size <= MAX_BYTES {
        size = file.take(MAX_BYTES + 1).read_to_end(&mut bytes).with_context(unreadable)? as u64;
    }
    ensure!(size <= MAX_BYTES, "{} is over the limit of {} MiB for a trace", path.display(), MAX_BYTES >> 20);

    let (trace, mut notes) = parse(&bytes, hints).map_err(|error| anyhow!("{}: {error:#}", path.display()))?;
    let batches = || trace.revisions.iter().flat_map(|revision| &revision.batches);
    notes.push(match request_time {
        Some(time) => format!("Each request takes {time}."),
        None if batches().all(|batch| batch.duration.is_none()) => "Each request takes 1s (--request-time).".into(),
        None if batches().all(|batch| batch.duration.is_some()) => {
            "Each request takes the time that its row gives.".into()
        }
        None => "Each request takes the time that its row gives, or else 1s.".into(),
    });
    Ok((trace, notes))
}

fn parse(bytes: &[u8], hints: &Hints) -> anyhow::Result<(Trace, Vec<String>)> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let line = cells::line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default());
        anyhow::bail!(
            "line {line}: this is not UTF-8; unpack the file if it is compressed, or save it in that encoding"
        );
    }
    ensure!(!text.trim().is_empty(), "it is empty");
    let mut notes = Vec::new();
    let trace = if access_log::is_access_log(&text) {
        access_log::read(&text, hints, &mut notes)?
    } else if text.trim_start().starts_with('{') {
        prometheus::read(&text, hints, &mut notes)?
    } else {
        let (table, layout) = header::find(&text)?;
        rows::read(table, &layout, hints, &mut notes)?
    };
    ensure!(!trace.revisions.is_empty(), "there are no rows below the header");
    let days = trace.length.div_ceil(24 * 60 * MINUTE);
    ensure!(days <= MAX_DAYS, "it spans {} days, and the limit is {MAX_DAYS}", grouped(days));
    Ok((trace, notes))
}
