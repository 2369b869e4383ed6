//! One container of a build, and its log.

use std::io;

use futures::AsyncBufReadExt;
use k8s_openapi::{
    api::core::v1::{Container, Pod},
    jiff::{SignedDuration, Timestamp},
};
use kube::{Api, ResourceExt, api::LogParams};

use crate::output;

pub struct Step {
    pub pod: String,
    pub name: String,
    pub phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Waiting,
    Running,
    Ended,
    /// It has not run, and will not.
    Skipped,
}

/// How far a log has been printed: the latest time in it, and the count of lines from the first that has that time.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Cursor(Option<Timestamp>, usize);

impl Cursor {
    fn advance(&mut self, time: Timestamp) {
        if self.0 < Some(time) {
            *self = Self(Some(time), 0);
        }
        self.1 += 1;
    }
}

impl Step {
    /// In the order in which they end.
    pub fn all_of(pod: &Pod) -> Vec<Self> {
        let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
        let mut containers: Vec<_> = spec.init_containers.into_iter().flatten().chain(spec.containers).collect();
        containers.sort_by_key(|container| container.restart_policy.as_deref() == Some("Always"));
        let has_ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let step = |Container { name, .. }| {
            let mut statuses = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
            let state = statuses.find(|one| one.name == name).and_then(|one| one.state.clone()).unwrap_or_default();
            let phase = match (state.terminated, state.running) {
                (Some(end), _) if matches!(end.reason.as_deref(), Some("ContainerStatusUnknown" | "StartError")) => {
                    Phase::Skipped
                }
                (Some(_), _) => Phase::Ended,
                (None, Some(_)) if has_ended => Phase::Ended,
                (None, Some(_)) => Phase::Running,
                (None, None) if has_ended => Phase::Skipped,
                (None, None) => Phase::Waiting,
            };
            Self { pod: pod.name_any(), name, phase }
        };
        containers.into_iter().map(step).collect()
    }

    pub fn id(&self) -> (String, String) {
        (self.pod.clone(), self.name.clone())
    }

    /// Prints the lines after the cursor. The outer error is that of printing.
    pub async fn read(
        &self,
        api: &Api<Pod>,
        follow: bool,
        cursor: &mut Cursor,
        print: impl Fn(&str) -> io::Result<()>,
    ) -> io::Result<anyhow::Result<()>> {
        // The API takes whole seconds, and the time is rounded.
        let since_time = cursor.0.and_then(|time| time.checked_sub(SignedDuration::from_secs(2)).ok());
        let container = Some(self.name.clone());
        let params = LogParams { container, follow, since_time, timestamps: true, ..LogParams::default() };
        let mut log = match api.log_stream(&self.pod, &params).await {
            Ok(log) => Box::pin(log),
            Err(error) => return Ok(Err(output::plain(error))),
        };
        let mut position = Cursor::default();
        loop {
            let mut bytes = Vec::new();
            if let end @ (Ok(0) | Err(_)) = log.read_until(b'\n', &mut bytes).await {
                return Ok(end.map(drop).map_err(Into::into));
            }
            let line = String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes));
            // A kubelet that has lost the log says so in place of it.
            let Some((time, text)) = line.split_once(' ').and_then(|(time, text)| Some((time.parse().ok()?, text)))
            else {
                return Ok(Err(anyhow::anyhow!(output::one_line(&line))));
            };
            position.advance(time);
            if position > *cursor {
                print(text)?;
                *cursor = position;
            }
        }
    }
}
