//! One Service's lines in the logs of its namespace's shared runners.

use std::{
    collections::{HashMap, HashSet},
    io,
    pin::pin,
    time::Duration,
};

use ebb_api::{pod::Pod, wasm::runner};
use futures::{AsyncBufReadExt, StreamExt, future::join_all, stream::FuturesUnordered};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
    runtime::{WatchStreamExt, watcher},
};

use super::line::Line;
use crate::output::{self, Format};

/// A runner outlasts a stream of its log, which ends when the container restarts or the connection does.
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

pub struct RunnerLogs<'a> {
    api: Api<Pod>,
    logs: Api<core::Pod>,
    service: &'a str,
    format: Format,
    /// By a pod's uid, how far [`Self::read`] has come.
    cursors: HashMap<String, Cursor>,
}

/// How far a log has been read. The API resumes a log only at a whole second, so it repeats some lines.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The time of the last line, of any Service.
    time: Option<Timestamp>,
    /// How many lines have had that time.
    count: usize,
}

impl Cursor {
    fn advance(&mut self, time: Timestamp) {
        *self = Self { time: Some(time), count: if self.time == Some(time) { self.count + 1 } else { 1 } };
    }

    /// Tells, for each line of a resumed log in turn, whether it has been read before.
    fn repeats(self) -> impl FnMut(Timestamp) -> bool {
        let mut left = self.count;
        move |time| {
            let is_repeat = left > 0 && Some(time) <= self.time;
            left = if is_repeat { left - usize::from(Some(time) == self.time) } else { 0 };
            is_repeat
        }
    }
}

impl<'a> RunnerLogs<'a> {
    pub fn new(logs: &Api<core::Pod>, service: &'a str, format: Format) -> Self {
        let api = Api::default_namespaced(logs.clone().into_client());
        Self { api, logs: logs.clone(), service, format, cursors: HashMap::new() }
    }

    /// The last `tail` lines that the runners have now, the oldest first.
    pub async fn read(&mut self, tail: Option<u32>) -> anyhow::Result<Vec<Line>> {
        let pods = self.api.list(&ListParams::default().labels(runner::SELECTOR)).await?;
        let reads = pods.iter().filter(|pod| has_started(pod)).map(async |pod| {
            let (mut cursor, mut lines) = (Cursor::default(), Vec::new());
            let keep = |time, line| {
                lines.push((time, line));
                Ok(())
            };
            if let Some(error) = self.stream(&pod.name_any(), &mut cursor, false, keep).await? {
                warn(&pod.name_any(), error);
            }
            io::Result::Ok((pod.id().to_owned(), cursor, lines))
        });
        let mut all = Vec::new();
        for read in join_all(reads).await {
            let (uid, cursor, lines) = read?;
            self.cursors.insert(uid, cursor);
            all.extend(lines);
        }
        all.sort_by_key(|(time, _)| *time);
        let older = tail.map_or(0, |tail| all.len().saturating_sub(tail as usize));
        Ok(all.into_iter().skip(older).map(|(_, line)| line).collect())
    }

    /// Prints every line that [`Self::read`] has not seen, from new runners too. Fails only if it cannot print.
    pub async fn follow(&self) -> io::Result<()> {
        let changes = watcher(self.api.clone(), watcher::Config::default().labels(runner::SELECTOR));
        let mut changes = pin!(changes.default_backoff().applied_objects());
        let (mut seen, mut copies) = (HashSet::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                Some(change) = changes.next() => {
                    if let Ok(pod) = change
                        && has_started(&pod)
                        && seen.insert(pod.id().to_owned())
                    {
                        copies.push(self.follow_pod(pod));
                    }
                }
                Some(copied) = copies.next() => copied?,
            }
        }
    }

    /// Returns once the pod is gone, or has ended for good.
    async fn follow_pod(&self, pod: Pod) -> io::Result<()> {
        let (name, mut cursor) = (pod.name_any(), self.cursors.get(pod.id()).copied().unwrap_or_default());
        let mut was_failing = false;
        loop {
            let error = self.stream(&name, &mut cursor, true, |_, line| line.print(self.format, true)).await?;
            tokio::time::sleep(RECONNECT_DELAY).await;
            let now = self.api.get_opt(&name).await;
            if now.is_ok_and(|now| now.is_none_or(|now| now.id() != pod.id() || now.has_ended())) {
                return Ok(());
            }
            let is_first_failure = !std::mem::replace(&mut was_failing, error.is_some());
            error.filter(|_| is_first_failure).into_iter().for_each(|error| warn(&name, error));
        }
    }

    /// Gives `take` each of the Service's lines after `cursor`. Returns the error of a log that cannot be opened.
    async fn stream(
        &self,
        pod: &str,
        cursor: &mut Cursor,
        follow: bool,
        mut take: impl FnMut(Timestamp, Line) -> io::Result<()>,
    ) -> io::Result<Option<kube::Error>> {
        let (container, since_time) = (Some(runner::CONTAINER.into()), cursor.time);
        let params = LogParams { container, follow, since_time, timestamps: true, ..LogParams::default() };
        let mut log = match self.logs.log_stream(pod, &params).await {
            Ok(log) => Box::pin(log),
            Err(error) => return Ok(Some(error)),
        };
        let (mut bytes, mut is_repeat) = (Vec::new(), cursor.repeats());
        // A runner writes whole lines, so one with no end has been cut off, and comes again.
        while log.read_until(b'\n', &mut bytes).await.is_ok() && bytes.pop() == Some(b'\n') {
            if let Some((time, rest)) = String::from_utf8_lossy(&bytes).split_once(' ')
                && let Ok(time) = time.parse()
                && !is_repeat(time)
            {
                cursor.advance(time);
                if let Some((_, revision, text)) = runner::parse_log_line(rest).filter(|line| line.0 == self.service) {
                    take(
                        time,
                        Line { pod: pod.into(), revision: revision.into(), text: text.into(), is_shared: true },
                    )?;
                }
            }
            bytes.clear();
        }
        Ok(None)
    }
}

fn has_started(pod: &Pod) -> bool {
    let containers = pod.status.container_statuses.iter().filter(|container| container.name == runner::CONTAINER);
    let mut states = containers.flat_map(|container| [&container.state, &container.last_state]);
    states.any(|state| state.running.is_some() || state.terminated.is_some())
}

fn warn(pod: &str, error: kube::Error) {
    output::print_stderr(format_args!("warning: {pod}: {}", output::plain(error)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resumed_log_repeats_no_line_and_skips_none() {
        let time = |milliseconds: &i64| Timestamp::from_millisecond(*milliseconds).unwrap();
        for (read, resumed, new) in [
            (&[][..], &[1100, 1200][..], &[1100, 1200][..]),
            (&[900, 1100, 1700], &[1100, 1700, 1800], &[1800]),
            (&[1100, 1700, 1700], &[1100, 1700, 1700, 1700, 1800], &[1700, 1800]),
            // The log has been rotated, and then the clock is set back.
            (&[1100, 1700], &[1800, 1600], &[1800, 1600]),
        ] {
            let mut cursor = Cursor::default();
            read.iter().for_each(|line| cursor.advance(time(line)));
            let mut is_repeat = cursor.repeats();
            assert_eq!(Vec::from_iter(resumed.iter().copied().filter(|line| !is_repeat(time(line)))), new);
        }
    }
}
