//! Progress and notes, which go to standard error.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use anyhow::anyhow;

/// Where a line cannot be rewritten, progress takes a new one this often.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

const ERASE_LINE: &str = "\r\x1b[K";

pub struct Diagnostics<'a> {
    stream: Box<dyn Write + 'a>,
    is_terminal: bool,
    last_line: Instant,
}

impl<'a> Diagnostics<'a> {
    pub fn new(stream: Box<dyn Write + 'a>, is_terminal: bool) -> Self {
        Self { stream, is_terminal, last_line: Instant::now() }
    }

    pub fn standard_error() -> Self {
        Self::new(Box::new(io::stderr()), io::stderr().is_terminal())
    }

    /// Ignores a failed write, which is no reason to stop the simulation.
    pub fn note(&mut self, line: &str) {
        let _ = writeln!(self.stream, "{}{}", if self.is_terminal { ERASE_LINE } else { "" }, printable(line));
        self.last_line = Instant::now();
    }

    pub fn progress(&mut self, line: &str) {
        if self.is_terminal {
            let _ = write!(self.stream, "{ERASE_LINE}{}", printable(line));
        } else if self.last_line.elapsed() >= LOG_INTERVAL {
            self.note(line);
        }
    }
}

/// Text from a trace or a policy must not hold control sequences for the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A policy's failure, with what it printed during that call.
pub fn with_printed(failure: String, printed: &str) -> anyhow::Error {
    let lines = String::from_iter(printed.trim().lines().map(|line| format!("\n  {}", printable(line))));
    anyhow!("{}{}{lines}", printable(&failure), if lines.is_empty() { "" } else { "\nIt printed:" })
}
