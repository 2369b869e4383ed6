//! Reads the access log of nginx, Apache or Envoy, in its default format.

use anyhow::{Context, ensure};

use super::{
    cells::quoted,
    hints::{Hints, Values},
    series::{Point, Series},
    time,
};
use crate::simulator::trace::Trace;

pub fn is_access_log(text: &str) -> bool {
    lines(text).next().and_then(|(_, line)| time_in(line)).is_some_and(|time| time.contains(':'))
}

pub fn read(text: &str, hints: &Hints, notes: &mut Vec<String>) -> anyhow::Result<Trace> {
    ensure!(
        hints.values.is_none_or(|values| values == Values::Ignore) && hints.columns.is_empty(),
        "an access log has a line for each request, so leave out --values and --column"
    );
    let (mut series, mut times) = (Series::default(), time::Reader::new(hints.time_format));
    for (number, line) in lines(text) {
        let time = time_in(line).with_context(|| format!("{} has no [time] before a \"request\"", quoted(line)));
        let time = time.and_then(|time| times.read(time)).with_context(|| format!("line {number}"))?;
        series.add("", Point { time, value: 1.0, duration: None })?;
    }
    notes.push(format!("It is the access log of one revision. The times are in brackets: {}.", times.finish()?));
    series.into_trace(Values::Ignore, false, hints, notes)
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty())
}

fn time_in(line: &str) -> Option<&str> {
    Some(line.split_once("] \"")?.0.rsplit_once('[')?.1)
}
