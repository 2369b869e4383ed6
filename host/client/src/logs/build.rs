//! `ebb logs --build`.

mod step;

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, bail, ensure};
use ebb_api::{
    build::{BUILD_SUCCEEDED, Order, PODS},
    serving::{Configuration, Revision, Service},
    status::{Condition, ConditionStatus, HasConditions},
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::json;
use step::{Bookmark, Phase, Step};
use tokio::time::{Instant, sleep};

use crate::output::{self, Format, one_line};

/// Between looks, while no step runs.
const PAUSE: Duration = Duration::from_millis(300);
/// Between looks, while one does.
const LONG_PAUSE: Duration = Duration::from_secs(3);
/// How long the controller may take to make a Revision of a change that has just been stored.
const CATCHING_UP: Duration = Duration::from_secs(30);
/// How often the log of a step that has ended is asked for in vain.
const ATTEMPTS: u32 = 3;

struct Source {
    revisions: Api<Revision>,
    pods: Api<Pod>,
    revision: String,
}

/// A build at one moment.
struct Sight {
    condition: Condition,
    /// Those of each pod, the oldest first.
    steps: Vec<Vec<Step>>,
    names_pods: bool,
}

#[derive(Default)]
struct Progress {
    bookmark: Bookmark,
    failures: u32,
    is_done: bool,
}

pub async fn follow(client: Client, service: &str, format: Format) -> anyhow::Result<()> {
    let revision = newest_revision(&client, service).await?;
    let source =
        Source { revisions: Api::default_namespaced(client.clone()), pods: Api::default_namespaced(client), revision };
    let (mut progress, mut said) = (HashMap::<_, Progress>::new(), String::new());
    loop {
        let sight = source.look().await?;
        let Some(step) = sight.next(|step| progress.get(&step.id()).is_some_and(|known| known.is_done)) else {
            if sight.has_ended() {
                return sight.conclude(&source.revision, !progress.is_empty());
            }
            if sight.condition.message != said && !sight.condition.message.is_empty() {
                said = sight.condition.message;
                output::remark(format_args!("{service}: building: {}", one_line(&said)));
            }
            sleep(PAUSE).await;
            continue;
        };
        let print = |line: &str| match format {
            Format::Json => output::print(json!({"pod": step.pod, "step": step.name, "line": line})),
            Format::Text if sight.steps.len() > 1 => output::print(format_args!("[{}/{}] {line}", step.pod, step.name)),
            Format::Text => output::print(format_args!("[{}] {line}", step.name)),
        };
        // Only a read that begins after the end is sure to be whole: a connection may close while a step is silent.
        let (known, is_last) =
            (progress.entry(step.id()).or_default(), step.phase == Phase::Ended || sight.has_ended());
        let read = tokio::select! {
            read = step.read(&source.pods, !is_last, &mut known.bookmark, print) => read?,
            () = source.ended(), if !is_last => continue,
        };
        match read {
            Ok(()) => known.is_done = is_last,
            Err(error) if is_last && known.failures + 1 == ATTEMPTS => {
                output::remark(format_args!("warning: no log of {} in {}: {error:#}", step.name, step.pod));
                known.is_done = true;
            }
            Err(_) => known.failures += u32::from(is_last),
        }
        if !known.is_done {
            sleep(PAUSE).await;
        }
    }
}

async fn newest_revision(client: &Client, name: &str) -> anyhow::Result<String> {
    let deadline = Instant::now() + CATCHING_UP;
    loop {
        let service = Api::<Service>::default_namespaced(client.clone()).get(name).await?;
        let configuration = Api::<Configuration>::default_namespaced(client.clone()).get_opt(name).await?;
        let newest = configuration.as_ref().and_then(|found| found.status.as_ref()?.latest.created.clone());
        let is_current = service.ready().is_some() && configuration.is_some_and(|found| found.ready().is_some());
        if (is_current && (newest.is_some() || service.has_failed())) || Instant::now() > deadline {
            return newest.with_context(|| format!("{name} has no Revision; `ebb status {name}` says why"));
        }
        sleep(PAUSE).await;
    }
}

impl Source {
    async fn look(&self) -> anyhow::Result<Sight> {
        let name = &self.revision;
        let revision = self.revisions.get_opt(name).await?.with_context(|| format!("the Revision {name} is gone"))?;
        let status = revision.common().cloned().unwrap_or_default();
        let condition = match status.find(BUILD_SUCCEEDED) {
            Some(condition) => condition.condition.clone(),
            None if Order::of(&revision).is_none() && revision.spec.build_ref.is_none() => {
                bail!("the newest Revision, {name}, has no build; leave out --build for the logs of its pods")
            }
            None => revision.ready().filter(Condition::is_false).unwrap_or_default(),
        };
        // After the Revision, so that the pods of a build that has ended are seen at their end.
        let selector = status.annotations.get(PODS).filter(|selector| !selector.is_empty());
        let mut pods = match selector {
            Some(selector) => self.pods.list(&ListParams::default().labels(selector)).await?.items,
            None => Vec::new(),
        };
        pods.sort_by_key(|pod| (pod.creation_timestamp(), pod.name_any()));
        Ok(Sight { condition, steps: pods.iter().map(Step::all_of).collect(), names_pods: selector.is_some() })
    }

    /// A container may outlast its build, as one that a mesh has added does.
    async fn ended(&self) {
        loop {
            sleep(LONG_PAUSE).await;
            let revision = self.revisions.get(&self.revision).await;
            if revision.is_ok_and(|revision| revision.condition(BUILD_SUCCEEDED).status != ConditionStatus::Unknown) {
                return;
            }
        }
    }
}

impl Sight {
    fn has_ended(&self) -> bool {
        self.condition.status != ConditionStatus::Unknown
    }

    /// A step waits for those before it in its pod, as long as they may yet start.
    fn next(&self, is_done: impl Fn(&Step) -> bool) -> Option<&Step> {
        let is_due = |step: &&Step| match step.phase {
            Phase::Skipped => false,
            Phase::Waiting => !self.has_ended(),
            Phase::Running | Phase::Ended => !is_done(step),
        };
        self.steps.iter().filter_map(|steps| steps.iter().find(is_due)).find(|step| step.phase != Phase::Waiting)
    }

    fn conclude(&self, revision: &str, has_read: bool) -> anyhow::Result<()> {
        let lack = match (has_read || !self.steps.is_empty(), self.names_pods) {
            (true, _) => None,
            (false, true) => Some("its pods are gone, and their logs with them"),
            (false, false) => Some("it names no pods whose logs to show"),
        };
        if self.condition.is_false() {
            let Condition { reason, message, .. } = &self.condition;
            let lack = lack.filter(|_| self.names_pods).map(|lack| format!(" ({lack})")).unwrap_or_default();
            bail!(
                "the build of {revision} failed{lack}: {}",
                one_line(if message.is_empty() { reason } else { message })
            );
        }
        ensure!(lack.is_none(), "the build of {revision} succeeded, but {}", lack.unwrap_or_default());
        Ok(())
    }
}
