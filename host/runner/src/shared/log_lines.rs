//! Cuts a revision's output into lines, and marks each as that revision's.

use std::{sync::Arc, time::Duration};

use ebb_api::wasm::runner::log_prefix;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::config::LogSink;

/// A longer line is split. With its prefix, it stays below the 16 KiB at which container runtimes split lines.
const MAX_LINE_BYTES: usize = 15 << 10;

/// How long the start of a line waits for its end.
const FLUSH_DELAY: Duration = Duration::from_secs(1);

struct Lines {
    prefix: String,
    sink: LogSink,
    unfinished: Mutex<Unfinished>,
}

#[derive(Default)]
struct Unfinished {
    text: Vec<u8>,
    is_flush_due: bool,
    /// Whether `text` began after the flush was scheduled.
    is_new: bool,
}

pub fn with_prefix(service: &str, revision: &str, sink: LogSink) -> LogSink {
    let lines = Arc::new(Lines { prefix: log_prefix(service, revision), sink, unfinished: Mutex::default() });
    let timers = Handle::current();
    Arc::new(move |bytes| {
        if lines.write(bytes) {
            timers.spawn(lines.clone().flush_later());
        }
    })
}

impl Lines {
    /// Returns whether the caller must schedule a flush.
    fn write(&self, bytes: &[u8]) -> bool {
        let mut unfinished = self.unfinished.lock();
        for mut piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            while !piece.is_empty() {
                let (now, later) = piece.split_at(piece.len().min(MAX_LINE_BYTES - unfinished.text.len()));
                unfinished.is_new |= unfinished.text.is_empty();
                unfinished.text.extend(now);
                if now.ends_with(b"\n") || unfinished.text.len() == MAX_LINE_BYTES {
                    self.finish_line(&mut unfinished);
                }
                piece = later;
            }
        }
        !unfinished.text.is_empty() && !std::mem::replace(&mut unfinished.is_flush_due, true)
    }

    async fn flush_later(self: Arc<Self>) {
        while std::mem::take(&mut self.unfinished.lock().is_new) {
            tokio::time::sleep(FLUSH_DELAY).await;
        }
        let mut unfinished = self.unfinished.lock();
        unfinished.is_flush_due = false;
        if !unfinished.text.is_empty() {
            self.finish_line(&mut unfinished);
        }
    }

    fn finish_line(&self, unfinished: &mut Unfinished) {
        let text = std::mem::take(&mut unfinished.text);
        (self.sink)(&[self.prefix.as_bytes(), text.strip_suffix(b"\n").unwrap_or(&text), b"\n"].concat());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn every_line_has_the_prefix_and_an_unfinished_one_comes_later() {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let written = lines.clone();
        let log =
            with_prefix("a", "a-1", Arc::new(move |line| written.lock().push(String::from_utf8(line.into()).unwrap())));
        log(b"one\n[b/b-1] two");
        log(b" and more\n\nthree");
        assert_eq!(*lines.lock(), ["[a/a-1] one\n", "[a/a-1] [b/b-1] two and more\n", "[a/a-1] \n"]);

        tokio::time::sleep(2 * FLUSH_DELAY).await;
        assert_eq!(std::mem::take(&mut *lines.lock())[3..], ["[a/a-1] three\n"]);

        log(format!("{}\n", "x".repeat(MAX_LINE_BYTES + 1)).as_bytes());
        assert_eq!(*lines.lock(), [format!("[a/a-1] {}\n", "x".repeat(MAX_LINE_BYTES)), "[a/a-1] x\n".into()]);
    }
}
