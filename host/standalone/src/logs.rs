//! The latest output of each container, in memory.

mod lines;

use std::{collections::HashMap, sync::Arc};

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

use self::lines::Lines;

#[derive(Default)]
pub struct LogStore(Mutex<HashMap<Key, Runs>>);

/// The runs of a pod's containers, by name, the latest last.
type Runs = Vec<(String, Arc<Log>)>;

/// The output of one run of a container.
#[derive(Default)]
pub struct Log(watch::Sender<Lines>);

impl Log {
    pub fn write(&self, bytes: &[u8]) {
        self.0.send_modify(|lines| lines.write(bytes));
    }

    pub fn end(&self) {
        self.0.send_modify(Lines::end);
    }

    /// The end of the log: as much as a kubelet puts in a termination message.
    pub fn tail(&self) -> String {
        let lines = self.0.borrow();
        let last = lines.complete.values().skip(lines.complete.len().saturating_sub(80));
        let text: Vec<u8> = last.flat_map(|line| line.text.iter().copied()).collect();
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
            lines.complete.keys().rev().take(count(params.tail_lines)).next_back().copied().unwrap_or(lines.next_number)
        };
        let batches = stream::unfold(Some((lines, first)), move |state| async move {
            let (mut receiver, next) = state?;
            receiver.changed().await.ok()?;
            let (mut batch, lines) = (Vec::new(), receiver.borrow_and_update());
            for (_, line) in lines.complete.range(next..).filter(|(_, line)| Some(line.time) >= since) {
                if has_timestamps && !line.is_continuation {
                    batch.extend(format!("{:.9} ", line.time).bytes());
                }
                batch.extend(&line.text);
            }
            let (next, continues) = (lines.next_number, follows && !lines.has_ended);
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
        self.add(pod, container, Log::default())
    }

    /// For a shared runner, whose lines name their revisions.
    pub fn start_shared_run(&self, pod: &Key, container: &str) -> Arc<Log> {
        self.add(pod, container, Log(watch::Sender::new(Lines::shared())))
    }

    fn add(&self, pod: &Key, container: &str, log: Log) -> Arc<Log> {
        let (log, mut pods) = (Arc::new(log), self.0.lock());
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

    /// Removes a Revision's lines from the logs of its namespace's runners.
    pub fn remove_revision(&self, revision: &Key) {
        let pods = self.0.lock();
        for (_, log) in pods.iter().filter(|(pod, _)| pod.namespace == revision.namespace).flat_map(|(_, runs)| runs) {
            log.0.send_if_modified(|lines| {
                lines.remove_revision(&revision.name);
                false
            });
        }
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
        assert!(all.len() < lines::MAX_SOURCE_BYTES && all.starts_with("line 9"));
        let tail = LogParams { tail_lines: Some(2), ..LogParams::default() };
        assert_eq!(text(&log, tail.clone()).await, "line 99999\nhalf a line");
        assert_eq!(text(&log, LogParams { limit_bytes: Some(6), ..tail }).await, "line 9");
    }
}
