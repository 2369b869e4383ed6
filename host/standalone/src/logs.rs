//! The latest output of each container, in memory.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use ebb_kube::Key;
use futures::{
    StreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use kube::api::LogParams;
use parking_lot::Mutex;
use tokio::sync::watch;

const MAX_LOG_BYTES: usize = 256 << 10;
/// A longer line is split.
const MAX_LINE_BYTES: usize = 16 << 10;
/// The bytes of memory that a line takes besides its text.
const LINE_OVERHEAD: usize = 48;

#[derive(Default)]
pub struct LogStore(Mutex<HashMap<Key, Runs>>);

/// The runs of a pod's containers, by name, the latest last.
type Runs = Vec<(String, Arc<Log>)>;

/// The output of one run of a container.
#[derive(Default)]
pub struct Log(watch::Sender<Lines>);

#[derive(Default)]
struct Lines {
    complete: VecDeque<(Timestamp, Box<[u8]>)>,
    /// The number of old lines that have been dropped.
    dropped: usize,
    bytes: usize,
    unfinished: Vec<u8>,
    has_ended: bool,
}

impl Lines {
    fn finish_line(&mut self) {
        let line: Box<[u8]> = std::mem::take(&mut self.unfinished).into();
        self.bytes += line.len() + LINE_OVERHEAD;
        self.complete.push_back((Timestamp::now(), line));
        while self.bytes > MAX_LOG_BYTES
            && let Some((_, oldest)) = self.complete.pop_front()
        {
            self.bytes -= oldest.len() + LINE_OVERHEAD;
            self.dropped += 1;
        }
    }
}

impl Log {
    pub fn write(&self, bytes: &[u8]) {
        self.0.send_modify(|lines| {
            for piece in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(MAX_LINE_BYTES)) {
                lines.unfinished.extend(piece);
                if piece.ends_with(b"\n") || lines.unfinished.len() >= MAX_LINE_BYTES {
                    lines.finish_line();
                }
            }
        });
    }

    pub fn end(&self) {
        self.0.send_modify(|lines| {
            if !lines.unfinished.is_empty() {
                lines.finish_line();
            }
            lines.has_ended = true;
        });
    }

    /// The end of the log: as much as a kubelet puts in a termination message.
    pub fn tail(&self) -> String {
        let lines = self.0.borrow();
        let last = lines.complete.iter().skip(lines.complete.len().saturating_sub(80));
        let text: Vec<u8> = last.flat_map(|(_, line)| line.iter().copied()).collect();
        String::from_utf8_lossy(&text[text.len().saturating_sub(2048)..]).into()
    }

    fn stream(&self, params: &LogParams) -> BoxStream<'static, Bytes> {
        let count = |limit: Option<i64>| limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
        let recent = params
            .since_seconds
            .and_then(|seconds| Timestamp::from_second(Timestamp::now().as_second().checked_sub(seconds)?).ok());
        let (since, has_timestamps, follows) = (params.since_time.or(recent), params.timestamps, params.follow);
        let mut lines = self.0.subscribe();
        lines.mark_changed();
        let first = {
            let lines = lines.borrow();
            lines.dropped + lines.complete.len().saturating_sub(count(params.tail_lines))
        };
        let batches = stream::unfold(Some((lines, first)), move |state| async move {
            let (mut receiver, next) = state?;
            receiver.changed().await.ok()?;
            let (mut batch, lines) = (Vec::new(), receiver.borrow_and_update());
            let unsent = lines.complete.iter().enumerate().skip(next.saturating_sub(lines.dropped));
            for (index, (time, line)) in unsent.filter(|(_, (time, _))| Some(*time) >= since) {
                // The rest of a line that was split has no time of its own.
                if has_timestamps && index.checked_sub(1).is_none_or(|before| lines.complete[before].1.ends_with(b"\n"))
                {
                    batch.extend(format!("{time:.9} ").bytes());
                }
                batch.extend(line);
            }
            let (next, continues) = (lines.dropped + lines.complete.len(), follows && !lines.has_ended);
            drop(lines);
            Some((batch, continues.then_some((receiver, next))))
        });
        let limited = batches.scan(count(params.limit_bytes), |bytes_left, mut batch| {
            let is_within_limit = *bytes_left > 0;
            batch.truncate(*bytes_left);
            *bytes_left -= batch.len();
            ready(is_within_limit.then(|| Bytes::from(batch)))
        });
        limited.filter(|batch| ready(!batch.is_empty())).boxed()
    }
}

impl LogStore {
    /// The log of the container's previous run is kept too, for `kubectl logs --previous`.
    pub fn start_run(&self, pod: &Key, container: &str) -> Arc<Log> {
        let (log, mut pods) = (Arc::<Log>::default(), self.0.lock());
        let runs = pods.entry(pod.clone()).or_default();
        let matching: Vec<_> = (0..runs.len()).filter(|index| runs[*index].0 == container).collect();
        if let [oldest, _] = matching[..] {
            runs.remove(oldest);
        }
        runs.push((container.into(), log.clone()));
        log
    }

    pub fn remove(&self, pod: &Key) {
        self.0.lock().remove(pod);
    }

    /// The error is a sentence for the user.
    pub fn read(&self, pod: &Key, params: &LogParams) -> Result<BoxStream<'static, Bytes>, String> {
        let pods = self.0.lock();
        let runs = pods.get(pod).ok_or_else(|| format!("pod {:?} is waiting to start", pod.name))?;
        let container = params.container.as_ref().or(runs.last().map(|(name, _)| name)).map_or("", String::as_str);
        let matching: Vec<_> = runs.iter().filter(|(name, _)| name == container).map(|(_, log)| log).collect();
        match (&matching[..], params.previous) {
            ([.., log], false) | ([log, _], true) => Ok(log.stream(params)),
            ([log], true) if log.0.borrow().has_ended => Ok(log.stream(params)),
            ([], _) => Err(format!("pod {:?} has started no container {container:?}", pod.name)),
            _ => Err(format!("container {container:?} in pod {:?} has no previous run", pod.name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn text(log: &Log, params: LogParams) -> String {
        String::from_utf8(log.stream(&params).collect::<Vec<_>>().await.concat()).unwrap()
    }

    #[tokio::test]
    async fn only_the_latest_lines_are_kept() {
        let log = Log::default();
        (0..100_000).for_each(|number| log.write(format!("line {number}\n").as_bytes()));
        log.write(b"half");
        log.write(b" a line");
        log.end();
        let all = text(&log, LogParams { follow: true, ..LogParams::default() }).await;
        assert!(all.len() < MAX_LOG_BYTES && all.starts_with("line 9"));
        let tail = LogParams { tail_lines: Some(2), ..LogParams::default() };
        assert_eq!(text(&log, tail.clone()).await, "line 99999\nhalf a line");
        assert_eq!(text(&log, LogParams { limit_bytes: Some(6), ..tail }).await, "line 9");
    }
}
