//! Splits text into rows of cells, and reads the numbers in them.

use anyhow::{Context, anyhow};
use csv::{Reader, ReaderBuilder, StringRecord, Trim};

pub struct Table<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    delimiter: u8,
    pub row: StringRecord,
    /// Semicolons come from places that write decimal commas, and points between thousands.
    pub may_group_by_points: bool,
}

impl<'a> Table<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
        Self {
            text,
            reader: builder.from_reader(text.as_bytes()),
            delimiter,
            row: StringRecord::new(),
            may_group_by_points: delimiter == b';',
        }
    }

    /// A table of the rows below the present one.
    pub fn rest(&self) -> Self {
        Self::new(self.text.get(self.reader.position().byte() as usize..).unwrap_or_default(), self.delimiter)
    }

    /// Moves to the next row that has anything in it, if there is one.
    pub fn advance(&mut self) -> anyhow::Result<bool> {
        while self.reader.read_record(&mut self.row)? {
            if !self.row.as_slice().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Puts the present row's line before an error.
    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        // A row's position is the end of the row before it.
        let after_last = self.row.position().map_or(0, |position| position.byte() as usize);
        let rest = self.text.get(after_last..).unwrap_or_default().trim_start_matches(['\r', '\n']);
        anyhow!("line {}: {error:#}", line_at(self.text, self.text.len() - rest.len()))
    }
}

pub fn line_at(text: &str, offset: usize) -> usize {
    let breaks = |character| text[..offset].matches(character).count();
    breaks('\n').max(breaks('\r')) + 1
}

/// A cell as an error shows it.
pub fn quoted(cell: &str) -> String {
    format!("{:?}", &cell[..cell.floor_char_boundary(48)])
}

/// With a decimal point or a decimal comma. `1,500` may be either of two numbers, so it is none.
pub fn decimal(cell: &str) -> Option<f64> {
    let number = match cell.split_once(',') {
        None => cell.parse(),
        Some((whole, fraction)) if is_group(whole, fraction) => return None,
        Some((whole, fraction)) => format!("{whole}.{fraction}").parse(),
    };
    number.ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// Spreadsheets leave a cell empty for none.
pub fn count(cell: &str) -> anyhow::Result<u64> {
    if let Ok(count) = if cell.is_empty() { Ok(0) } else { cell.parse() } {
        return Ok(count);
    }
    let count = decimal(cell).filter(|count| !has_group_point(cell) && count.fract() == 0.0).map(|count| count as u64);
    count.with_context(|| format!("{} must be a whole number of requests, with no thousands separator", quoted(cell)))
}

/// A rate, or a counter's reading. Dashboards export a missing one as a word, and a rate with its unit.
pub fn measurement(cell: &str, unit: Option<&str>, may_group: bool) -> anyhow::Result<Option<f64>> {
    if ["", "null", "NaN", "undefined"].contains(&cell) {
        return Ok(None);
    }
    let number = unit.and_then(|unit| cell.strip_suffix(unit)).unwrap_or(cell).trim_end();
    let number = decimal(number).filter(|_| !(may_group && has_group_point(number)));
    number.map(Some).with_context(|| format!("{} must be a number, with no unit or thousands separator", quoted(cell)))
}

/// Also with a unit after it, as in `9.5 req/s`.
pub fn is_numeric(cell: &str) -> bool {
    let number = cell.split(|letter: char| letter.is_alphabetic() || letter == ' ').next().unwrap_or_default();
    let unit = &cell[number.len()..];
    decimal(cell).is_some()
        || (number.replace(',', "").parse::<f64>().is_ok() && !unit.contains(|letter: char| letter.is_ascii_digit()))
}

pub fn has_group_point(cell: &str) -> bool {
    cell.split_once('.').is_some_and(|(whole, fraction)| is_group(whole, fraction))
}

/// Whether the mark between these may be a thousands separator.
fn is_group(before: &str, after: &str) -> bool {
    after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0')
}
