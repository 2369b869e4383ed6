//! Results go to standard output, as text or JSON. Progress and warnings go to standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(print(serde_json::to_string_pretty(value)?)?)
}

pub fn print_stderr(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A command's outcome as its user should see it.
pub fn finish(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    match outcome {
        // As after `| head`.
        Err(error) if error.downcast_ref().is_some_and(is_closed) => Ok(()),
        outcome => outcome.map_err(plain),
    }
}

fn is_closed(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// A message can quote what a container printed, which must not steer the terminal.
pub fn one_line(text: &str) -> String {
    text.split(char::is_control).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The API's own words, without those of the client library.
pub fn plain(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => anyhow::anyhow!("{}", status.message),
        _ => error,
    }
}

/// Rows with their columns aligned. A column that is empty in every row is left out.
pub fn table<const N: usize>(rows: &[[String; N]]) -> impl Iterator<Item = String> {
    let widths: [_; N] =
        std::array::from_fn(|index| rows.iter().map(|row| row[index].chars().count()).max().unwrap_or(0));
    rows.iter().map(move |row| {
        let cells = row.iter().zip(widths).filter(|(_, width)| *width > 0);
        let cells = cells.map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    })
}
