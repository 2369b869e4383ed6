//! Writes the revisions' lines on a thread of its own, so that a full pipe stalls no request.

use std::{
    collections::HashMap,
    io::{self, Write},
    sync::Arc,
    thread,
};

use parking_lot::{Condvar, Mutex};

/// A revision that prints faster than the log takes it loses lines past this. Its siblings lose none.
const MAX_WAITING_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct LogWriter {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By the prefix of the lines.
    waiting: HashMap<Vec<u8>, Waiting>,
    is_writing: bool,
}

#[derive(Default)]
struct Waiting {
    lines: Vec<u8>,
    dropped: usize,
}

impl LogWriter {
    pub fn start(mut output: impl Write + Send + 'static) -> io::Result<Arc<Self>> {
        let writer = Arc::new(Self::default());
        let shared = writer.clone();
        thread::Builder::new().name("log".into()).spawn(move || {
            loop {
                for (prefix, Waiting { mut lines, dropped }) in shared.take() {
                    if dropped > 0 {
                        lines.extend(prefix);
                        lines.extend(format!("ebb: dropped {dropped} lines that came too fast for the log\n").bytes());
                    }
                    // There is nowhere to report that the log is broken.
                    let _ = output.write_all(&lines);
                }
            }
        })?;
        Ok(writer)
    }

    pub fn write(&self, line: &[u8]) {
        let prefix = line.split_inclusive(|byte| *byte == b' ').next().unwrap_or_default();
        let mut state = self.state.lock();
        let waiting = state.waiting.entry(prefix.into()).or_default();
        match waiting.lines.len() < MAX_WAITING_BYTES {
            true => waiting.lines.extend(line),
            false => waiting.dropped += 1,
        }
        self.changed.notify_all();
    }

    /// Blocks until all that has come is written.
    pub fn flush(&self) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.is_writing || !state.waiting.is_empty());
    }

    fn take(&self) -> HashMap<Vec<u8>, Waiting> {
        let mut state = self.state.lock();
        state.is_writing = false;
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.waiting.is_empty());
        state.is_writing = true;
        std::mem::take(&mut state.waiting)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn revision_that_floods_a_full_pipe_loses_only_its_own_lines_and_is_told() {
        let (output, pipe) = io::pipe().unwrap();
        let (writer, noise) = (LogWriter::start(pipe).unwrap(), format!("[noisy/1] {}\n", "x".repeat(1 << 10)));
        let count = 3 * MAX_WAITING_BYTES / noise.len();
        (0..count).for_each(|_| writer.write(noise.as_bytes()));
        writer.write(b"[quiet/1] hello\n");

        let (mut lines, mut printed, mut dropped, mut has_quiet) = (BufReader::new(output).lines(), 0, 0, false);
        while printed + dropped < count || !has_quiet {
            let line = lines.next().unwrap().unwrap();
            match line.strip_prefix("[noisy/1] ebb: dropped ") {
                Some(rest) => dropped += rest.split(' ').next().unwrap().parse::<usize>().unwrap(),
                None if line == "[quiet/1] hello" => has_quiet = true,
                None => printed += usize::from(line == noise.trim_end()),
            }
        }
        assert!(dropped > 0 && printed + dropped == count, "{printed} + {dropped}");
    }
}
