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

const KEPT_BYTES: usize = 256 << 10;
/// A longer line is split.
const MAX_LINE_BYTES: usize = 16 << 10;
/// What a line costs beyond its text.
const LINE_OVERHEAD: usize = 48;

#[derive(Default)]
pub struct Logs(Mutex<HashMap<Key, Runs>>);

/// The runs of a pod's containers, by name, the latest last.
type Runs = Vec<(String, Arc<Log>)>;

/// The output of one run of a container.
#[derive(Default)]
pub struct Log(watch::Sender<Lines>);

#[derive(Default)]
struct Lines {
    whole: VecDeque<(Timestamp, Box<[u8]>)>,
    /// How many are no longer kept.
    dropped: usize,
    bytes: usize,
    unfinished: Vec<u8>,
    has_ended: bool,
}

impl Lines {
    fn finish_line(&mut self) {
        let line: Box<[u8]> = std::mem::take(&mut self.unfinished).into();
        self.bytes += line.len() + LINE_OVERHEAD;
        self.whole.push_back((Timestamp::now(), line));
        while self.bytes > KEPT_BYTES
            && let Some((_, oldest)) = self.whole.pop_front()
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

    /// As much as a kubelet puts in a termination message.
    pub fn last_words(&self) -> String {
        let lines = self.0.borrow();
        let last = lines.whole.iter().skip(lines.whole.len().saturating_sub(80));
        let text: Vec<u8> = last.flat_map(|(_, line)| line.iter().copied()).collect();
        String::from_utf8_lossy(&text[text.len().saturating_sub(2048)..]).into()
    }

    fn stream(&self, choice: &LogParams) -> BoxStream<'static, Bytes> {
        let count = |limit: Option<i64>| limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
        let recent = choice
            .since_seconds
            .and_then(|seconds| Timestamp::from_second(Timestamp::now().as_second().checked_sub(seconds)?).ok());
        let (since, is_stamped, follows) = (choice.since_time.or(recent), choice.timestamps, choice.follow);
        let mut lines = self.0.subscribe();
        lines.mark_changed();
        let first = {
            let lines = lines.borrow();
            lines.dropped + lines.whole.len().saturating_sub(count(choice.tail_lines))
        };
        let batches = stream::unfold(Some((lines, first)), move |state| async move {
            let (mut receiver, next) = state?;
            receiver.changed().await.ok()?;
            let (mut batch, lines) = (Vec::new(), receiver.borrow_and_update());
            let fresh = lines.whole.iter().enumerate().skip(next.saturating_sub(lines.dropped));
            for (index, (time, line)) in fresh.filter(|(_, (time, _))| Some(*time) >= since) {
                // The rest of a line that was split has no time of its own.
                if is_stamped && index.checked_sub(1).is_none_or(|before| lines.whole[before].1.ends_with(b"\n")) {
                    batch.extend(format!("{time:.9} ").bytes());
                }
                batch.extend(line);
            }
            let (next, goes_on) = (lines.dropped + lines.whole.len(), follows && !lines.has_ended);
            drop(lines);
            Some((batch, goes_on.then_some((receiver, next))))
        });
        let limited = batches.scan(count(choice.limit_bytes), |room, mut batch| {
            let had_room = *room > 0;
            batch.truncate(*room);
            *room -= batch.len();
            ready(had_room.then(|| Bytes::from(batch)))
        });
        limited.filter(|batch| ready(!batch.is_empty())).boxed()
    }
}

impl Logs {
    /// Keeps the container's run before this one too.
    pub fn begin(&self, pod: &Key, container: &str) -> Arc<Log> {
        let (log, mut pods) = (Arc::<Log>::default(), self.0.lock());
        let runs = pods.entry(pod.clone()).or_default();
        let own: Vec<_> = (0..runs.len()).filter(|index| runs[*index].0 == container).collect();
        if let [oldest, _] = own[..] {
            runs.remove(oldest);
        }
        runs.push((container.into(), log.clone()));
        log
    }

    pub fn forget(&self, pod: &Key) {
        self.0.lock().remove(pod);
    }

    pub fn read(&self, pod: &Key, choice: &LogParams) -> Result<BoxStream<'static, Bytes>, String> {
        let pods = self.0.lock();
        let runs = pods.get(pod).ok_or_else(|| format!("pod {:?} is waiting to start", pod.name))?;
        let container = choice.container.as_ref().or(runs.last().map(|(name, _)| name)).map_or("", String::as_str);
        let own: Vec<_> = runs.iter().filter(|(name, _)| name == container).map(|(_, log)| log).collect();
        match (&own[..], choice.previous) {
            ([.., log], false) | ([log, _], true) => Ok(log.stream(choice)),
            ([log], true) if log.0.borrow().has_ended => Ok(log.stream(choice)),
            ([], _) => Err(format!("pod {:?} has started no container {container:?}", pod.name)),
            _ => Err(format!("container {container:?} in pod {:?} has no previous run", pod.name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn text(log: &Log, choice: LogParams) -> String {
        String::from_utf8(log.stream(&choice).collect::<Vec<_>>().await.concat()).unwrap()
    }

    #[tokio::test]
    async fn only_the_latest_lines_are_kept() {
        let log = Log::default();
        (0..100_000).for_each(|number| log.write(format!("line {number}\n").as_bytes()));
        log.write(b"half");
        log.write(b" a line");
        log.end();
        let all = text(&log, LogParams { follow: true, ..LogParams::default() }).await;
        assert!(all.len() < KEPT_BYTES && all.starts_with("line 9"));
        let tail = LogParams { tail_lines: Some(2), ..LogParams::default() };
        assert_eq!(text(&log, tail.clone()).await, "line 99999\nhalf a line");
        assert_eq!(text(&log, LogParams { limit_bytes: Some(6), ..tail }).await, "line 9");
    }
}
