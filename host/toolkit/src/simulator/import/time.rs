//! Reads times in the spellings that programs and spreadsheets give them. One with no offset is in UTC.

use anyhow::{Context, bail, ensure};
use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    fmt::{rfc2822, strtime::BrokenDownTime},
    tz::Offset,
};

use super::cells::{decimal, quoted};
use crate::simulator::units::SECOND;

/// A smaller number of microseconds counts from the start of the trace, and not from 1970.
pub const FIRST_DATE: u64 = 100_000_000 * SECOND;

/// Spreadsheets count days from the end of 1899. These are 1970 and 2100.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 25_569.0..73_051.0;

const DAYS: [&str; 16] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%b %d, %Y",
    "%B %d, %Y",
];
const TIMES: [&str; 6] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f %z", "%H:%M:%S%.f %:z"];

pub struct Reader<'a> {
    format: Option<&'a str>,
    /// The least of the times that were bare numbers.
    least_number: f64,
    /// Whether a bare number that is too small for a date counts minutes, and not seconds.
    counts_minutes: bool,
}

impl<'a> Reader<'a> {
    pub fn new(format: Option<&'a str>) -> Self {
        Self { format, least_number: f64::INFINITY, counts_minutes: false }
    }

    pub fn counting_minutes(self, counts_minutes: bool) -> Self {
        Self { counts_minutes, ..self }
    }

    /// In microseconds.
    pub fn read(&mut self, cell: &str) -> anyhow::Result<u64> {
        let number = || decimal(cell).with_context(|| format!("{} must be a number", quoted(cell)));
        let time = match self.format {
            Some("s") => number()? * 1e6,
            Some("min") => number()? * 60e6,
            Some("ms") => number()? * 1e3,
            // A spreadsheet keeps milliseconds, and anything finer is rounding error.
            Some("days") => ((number()? - SPREADSHEET_DAYS.start) * 86_400_000.0).round() * 1e3,
            Some(format) => {
                let time =
                    BrokenDownTime::parse(format, cell).ok().and_then(|parts| instant(parts.to_date().ok()?, &parts));
                return Ok(micros(time.with_context(|| format!("{} does not fit --time-format", quoted(cell)))?));
            }
            None => {
                let Some(number) = decimal(cell) else { return parse_date(cell).map(micros) };
                let is_cut = cell.contains("E+") && cell.len() < 14;
                ensure!(!is_cut, "{} has lost digits in a spreadsheet; format the column as a number", quoted(cell));
                self.least_number = self.least_number.min(number);
                number * self.unit_of(number).0
            }
        };
        ensure!((0.0..4e15).contains(&time), "{} is not a time in this century or the last", quoted(cell));
        Ok(time.round() as u64)
    }

    /// In microseconds, and in words. A Unix time is in whichever unit gives a date in our age.
    fn unit_of(&self, number: f64) -> (f64, &'static str) {
        match number {
            _ if number < (FIRST_DATE / SECOND) as f64 && self.counts_minutes => (60e6, "minutes from the start"),
            _ if number < (FIRST_DATE / SECOND) as f64 => (1e6, "seconds from the start (--time-format)"),
            ..1e11 => (1e6, "Unix times in seconds"),
            ..1e14 => (1e3, "Unix times in milliseconds"),
            ..1e17 => (1.0, "Unix times in microseconds"),
            _ => (1e-3, "Unix times in nanoseconds"),
        }
    }

    /// Returns what the times were taken for.
    pub fn finish(self) -> anyhow::Result<String> {
        ensure!(
            self.counts_minutes || !SPREADSHEET_DAYS.contains(&self.least_number),
            "the first time, {}, may be seconds or a spreadsheet's days; give --time-format s or --time-format days",
            self.least_number
        );
        Ok(match self.format {
            Some(format) => format!("times in the format {format}"),
            None if self.least_number.is_finite() => self.unit_of(self.least_number).1.into(),
            None => "dates, which are in UTC unless they have an offset".into(),
        })
    }
}

pub fn parse_date(cell: &str) -> anyhow::Result<Timestamp> {
    let text = cell.trim_end_matches(" UTC");
    let standard = text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok());
    if let Some(time) = standard.or_else(|| Some(rfc2822::parse(cell).ok()?.timestamp())).filter(is_in_range) {
        return Ok(time);
    }
    let mut readings = DAYS.iter().filter_map(|day| local(day, text));
    match readings.next() {
        Some(time) if readings.all(|other| other == time) => Ok(time),
        Some(_) => bail!(
            "{} may have the day or the month first; give --time-format, such as '%d/%m/%Y %H:%M:%S'",
            quoted(cell)
        ),
        None => {
            bail!("{} must be a time such as 2026-01-31T09:30:00Z, or --time-format must describe it", quoted(cell))
        }
    }
}

fn local(day: &str, text: &str) -> Option<Timestamp> {
    let (parts, length) = BrokenDownTime::parse_prefix(day, text).ok()?;
    let (date, rest) = (parts.to_date().ok()?, &text[length..]);
    if rest.is_empty() {
        return instant(date, &parts);
    }
    let rest = rest.strip_prefix([' ', ',', 'T', ':'])?.trim_start();
    TIMES.iter().find_map(|time| instant(date, &BrokenDownTime::parse(time, rest).ok()?))
}

fn instant(date: Date, parts: &BrokenDownTime) -> Option<Timestamp> {
    let time = if parts.hour().is_some() { parts.to_time().ok()? } else { Time::midnight() };
    parts.offset().unwrap_or(Offset::UTC).to_timestamp(date.to_datetime(time)).ok().filter(is_in_range)
}

fn is_in_range(time: &Timestamp) -> bool {
    (0..4_000_000_000).contains(&time.as_second())
}

fn micros(time: Timestamp) -> u64 {
    time.as_microsecond().unsigned_abs()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn spellings_of_any_time_agree(second in 100_000_000..4_000_000_000_i64) {
            let time = Timestamp::from_second(second).unwrap();
            let dates = ["%Y-%m-%d %H:%M:%S", "%Y/%m/%d %H:%M:%S"].map(|format| time.strftime(format).to_string());
            let others = [time.to_string(), second.to_string(), format!("{second}000"), format!("{second}000000")];
            for cell in dates.iter().chain(&others) {
                prop_assert_eq!(Reader::new(None).read(cell).unwrap(), micros(time));
            }
        }

        #[test]
        fn any_cell_is_a_time_in_range_or_is_quoted(
            day in "((0|14|31|2026|9999|é)[-/. ](02|13|Mar|é)[-/. ](01|26|2026|-9999))?",
            rest in r"(T| |é)?(23:59:60|9:05 PM|\.5|,5|Z| \+2559| UTC|1e308|1E\+12|-1|NaN|18446744073709551616){0,2}",
            format in select(vec![None, None, Some("s"), Some("days"), Some("%d/%m/%Y"), Some("%")]),
        ) {
            let cell = format!("{day}{rest}");
            match Reader::new(format).read(&cell) {
                Ok(time) => prop_assert!(time <= 4_000_000_000 * SECOND),
                Err(error) => prop_assert!(error.to_string().starts_with(&quoted(&cell))),
            }
        }
    }
}
