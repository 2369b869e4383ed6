//! `ebb logs`.

mod build;
mod line;
mod runners;

use std::{collections::HashSet, pin::pin};

use ebb_api::{keys, serving::Revision};
use futures::{AsyncBufReadExt, StreamExt, future::ready, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
    runtime::{WatchStreamExt, watcher},
};

use self::{line::Line, runners::RunnerLogs};
use crate::{
    api_options::{self, ApiOptions},
    output, status,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ebb logs --follow hello\n  ebb logs --build hello")]
pub struct Options {
    /// The Service whose logs to print.
    #[arg(value_parser = api_options::name)]
    service: String,
    /// Keep printing, from new pods and revisions too.
    #[arg(short, long)]
    follow: bool,
    /// Start with only the last lines of each pod, or the Service's last lines in the shared runner.
    #[arg(long, value_name = "N")]
    tail: Option<u32>,
    /// The container [default: the one that takes requests]
    #[arg(short, long, value_name = "NAME", value_parser = api_options::name)]
    container: Option<String>,
    /// Follow the build of the newest Revision to its end, and fail if it does.
    #[arg(long, conflicts_with_all = ["tail", "container"])]
    build: bool,
    #[command(flatten)]
    api: ApiOptions,
}

/// `namespace` is given if it is not the user's default.
pub fn build_hint(service: &str, namespace: Option<&str>) -> String {
    let flag = namespace.map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
    format!("`ebb logs {service} --build{flag}` follows the build")
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let client = options.api.connect().await?;
    status::find(&client, &options.service).await?;
    if options.build {
        return build::follow(client, &options.service, options.api.output).await;
    }
    let selector = format!("{}={}", keys::SERVICE, options.service);
    let (api, revisions) =
        (Api::<Pod>::default_namespaced(client.clone()), Api::<Revision>::default_namespaced(client));
    let own = ListParams::default().labels(&selector);
    let (pods, existing) = tokio::try_join!(api.list(&own), revisions.list(&own))?;
    let started: Vec<_> = pods.iter().filter_map(|pod| Some((pod, options.started(pod)?))).collect();
    let is_shared = existing.iter().any(|revision| options.is_in_runner(revision));
    if started.is_empty() && !is_shared {
        let container = options.container.as_ref().map_or("pod".into(), |name| format!("container {name:?}"));
        let advice =
            if options.follow { "Waiting for one." } else { "Logs end with their pod; --follow waits for the next." };
        output::print_stderr(format_args!("{} runs no {container}. {advice}", options.service));
    }
    let mut runners = RunnerLogs::new(&api, &options.service, options.api.output);
    let shared = if is_shared { runners.read(options.tail).await? } else { Vec::new() };
    let sources = started.len() + HashSet::<_>::from_iter(shared.iter().map(|line| &line.revision)).len();
    let is_prefixed = options.follow || sources > 1;
    shared.iter().try_for_each(|line| line.print(options.api.output, is_prefixed))?;
    if !options.follow {
        if is_shared && sources == 0 && options.tail != Some(0) {
            output::print_stderr(format_args!("The shared runner's logs have no line of {}.", options.service));
        }
        for (pod, container) in &started {
            options.copy(&api, (*pod).clone(), container.name.clone(), is_prefixed).await?;
        }
        return Ok(());
    }

    let follow_runners = async {
        if !is_shared {
            let changes = watcher(revisions, watcher::Config::default().labels(&selector)).default_backoff();
            let in_runner = |change: watcher::Result<_>| ready(change.is_ok_and(|it| options.is_in_runner(&it)));
            changes.applied_objects().any(in_runner).await;
        }
        runners.follow().await
    };
    Ok(tokio::try_join!(follow_pods(&options, &api, &selector), follow_runners).map(drop)?)
}

async fn follow_pods(options: &Options, api: &Api<Pod>, selector: &str) -> std::io::Result<()> {
    let mut changes =
        pin!(watcher(api.clone(), watcher::Config::default().labels(selector)).default_backoff().applied_objects());
    let (mut seen, mut copies) = (HashSet::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            Some(change) = changes.next() => {
                if let Ok(pod) = change
                    && let Some(container) = options.started(&pod)
                    && seen.insert((pod.uid(), container.restart_count))
                {
                    copies.push(options.copy(api, pod.clone(), container.name.clone(), true));
                }
            }
            Some(copied) = copies.next() => copied?,
        }
    }
}

impl Options {
    /// Whether the revision is shared, and is the chosen container.
    fn is_in_runner(&self, revision: &Revision) -> bool {
        let is_named = |name: &String| revision.spec.pod.containers.iter().any(|container| container.name == *name);
        revision.is_shared() && self.container.as_ref().is_none_or(is_named)
    }

    /// The chosen container, if it has run.
    fn started<'a>(&self, pod: &'a Pod) -> Option<&'a ContainerStatus> {
        let name = self.container.as_ref().or(pod.annotations().get("kubectl.kubernetes.io/default-container"))?;
        let status = pod.status.as_ref()?;
        let mut containers = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
        containers.find(|container| {
            let mut states = container.state.iter().chain(&container.last_state);
            container.name == *name && states.any(|state| state.running.is_some() || state.terminated.is_some())
        })
    }

    /// Fails only if it cannot print: one pod that goes away does not stop the others.
    async fn copy(&self, api: &Api<Pod>, pod: Pod, container: String, is_prefixed: bool) -> std::io::Result<()> {
        let (revision, pod) = (pod.labels().get(keys::REVISION).cloned().unwrap_or_default(), pod.name_any());
        let tail_lines = self.tail.map(Into::into);
        let params = LogParams { container: Some(container), follow: self.follow, tail_lines, ..LogParams::default() };
        let mut log = match api.log_stream(&pod, &params).await {
            Ok(log) => Box::pin(log),
            Err(error) => {
                output::print_stderr(format_args!("warning: {pod}: {}", output::plain(error)));
                return Ok(());
            }
        };
        let mut bytes = Vec::new();
        while log.read_until(b'\n', &mut bytes).await.is_ok_and(|length| length > 0) {
            let text = String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into();
            let line = Line { pod: pod.clone(), revision: revision.clone(), text, is_shared: false };
            line.print(self.api.output, is_prefixed)?;
            bytes.clear();
        }
        Ok(())
    }
}
