//! The latest lines of one log.
//!
//! In a shared runner's log each revision has room of its own, so that none pushes out the lines of another.

use std::collections::{BTreeMap, HashMap, VecDeque};

use ebb_api::wasm::runner::parse_log_line;
use jiff::Timestamp;

/// For a container, or for one revision in a runner.
pub const MAX_SOURCE_BYTES: usize = 256 << 10;
/// The revisions of a runner divide this evenly, once that gives each less than [`MAX_SOURCE_BYTES`].
const MAX_RUNNER_BYTES: usize = 32 << 20;
/// A longer line is split.
const MAX_LINE_BYTES: usize = 16 << 10;
/// A line counts as this much more than its text, so that short lines cannot take much memory.
const LINE_OVERHEAD: usize = 48;

#[derive(Default)]
pub struct Lines {
    /// By number.
    pub complete: BTreeMap<u64, Line>,
    pub next_number: u64,
    pub has_ended: bool,
    /// Whether a line may begin with the name of a revision.
    is_shared: bool,
    /// By revision. All other lines are under the empty name.
    sources: HashMap<String, Source>,
    unfinished: Vec<u8>,
    /// The source of the last line, if that was split.
    split_source: Option<String>,
}

pub struct Line {
    /// The rest of a line that was split has no time of its own.
    pub is_continuation: bool,
    pub time: Timestamp,
    pub text: Box<[u8]>,
}

#[derive(Default)]
struct Source {
    numbers: VecDeque<u64>,
    bytes: usize,
}

impl Lines {
    pub fn shared() -> Self {
        Self { is_shared: true, ..Self::default() }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(MAX_LINE_BYTES)) {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() >= MAX_LINE_BYTES {
                self.finish_line();
            }
        }
    }

    pub fn end(&mut self) {
        if !self.unfinished.is_empty() {
            self.finish_line();
        }
        self.has_ended = true;
    }

    pub fn remove_revision(&mut self, name: &str) {
        for number in self.sources.remove(name).unwrap_or_default().numbers {
            self.complete.remove(&number);
        }
    }

    fn finish_line(&mut self) {
        let text: Box<[u8]> = std::mem::take(&mut self.unfinished).into();
        let is_continuation = self.split_source.is_some();
        let name = self.split_source.take().unwrap_or_else(|| self.source_of(&text).into());
        self.split_source = (!text.ends_with(b"\n")).then(|| name.clone());

        let is_new = !self.sources.contains_key(&name);
        let room = MAX_SOURCE_BYTES.min(MAX_RUNNER_BYTES / (self.sources.len() + usize::from(is_new)));
        if is_new {
            self.sources.values_mut().for_each(|source| source.trim(room, self.is_shared, &mut self.complete));
        }
        let source = self.sources.entry(name).or_default();
        source.bytes += text.len() + LINE_OVERHEAD;
        source.numbers.push_back(self.next_number);
        self.complete.insert(self.next_number, Line { is_continuation, time: Timestamp::now(), text });
        self.next_number += 1;
        source.trim(room, self.is_shared, &mut self.complete);
    }

    fn source_of<'a>(&self, line: &'a [u8]) -> &'a str {
        let start = line.utf8_chunks().next().filter(|_| self.is_shared);
        start.and_then(|start| parse_log_line(start.valid())).map_or("", |(_, revision, _)| revision)
    }
}

impl Source {
    /// Drops the oldest lines. In a runner the rest of a split line goes with its start, which names the revision.
    fn trim(&mut self, room: usize, is_shared: bool, lines: &mut BTreeMap<u64, Line>) {
        let is_orphan = |line: &Line| is_shared && line.is_continuation;
        while let Some(oldest) = self.numbers.front().copied()
            && (self.bytes > room || lines.get(&oldest).is_some_and(is_orphan))
        {
            self.numbers.pop_front();
            self.bytes -= lines.remove(&oldest).map_or(0, |line| line.text.len() + LINE_OVERHEAD);
        }
    }
}

#[cfg(test)]
mod tests {
    use ebb_api::wasm::runner::log_prefix;

    use super::*;

    fn print(lines: &mut Lines, revision: &str, text: &str) {
        lines.write(format!("{}{text}\n", log_prefix("app", revision)).as_bytes());
    }

    fn text(lines: &Lines) -> String {
        lines.complete.values().map(|line| String::from_utf8_lossy(&line.text)).collect()
    }

    #[test]
    fn a_noisy_revision_pushes_out_only_its_own_lines() {
        let mut lines = Lines::shared();
        print(&mut lines, "quiet", "rare");
        lines.write(b"the runner's own\n");
        (0..100).for_each(|_| print(&mut lines, "noisy", &"x".repeat(3 * MAX_LINE_BYTES)));
        let kept = text(&lines);
        assert!(kept.starts_with("[app/quiet] rare\nthe runner's own\n[app/noisy] x") && kept.len() < MAX_SOURCE_BYTES);
        lines.remove_revision("noisy");
        assert_eq!(text(&lines), "[app/quiet] rare\nthe runner's own\n");
    }

    #[test]
    fn many_revisions_divide_the_room() {
        let (mut lines, long) = (Lines::shared(), "x".repeat(MAX_LINE_BYTES - 100));
        for revision in 0..200 {
            (0..16).for_each(|_| print(&mut lines, &revision.to_string(), &long));
        }
        assert!(lines.complete.values().map(|line| line.text.len()).sum::<usize>() <= MAX_RUNNER_BYTES);
        assert!(lines.sources.values().all(|source| source.numbers.len() == 10));
    }

    #[test]
    fn a_container_gains_no_room_by_naming_revisions() {
        let mut lines = Lines::default();
        (0..10_000).for_each(|number| print(&mut lines, &number.to_string(), &"x".repeat(100)));
        assert!(text(&lines).len() < MAX_SOURCE_BYTES);
    }
}
