//! `ebb logs`.

mod build;

use std::{collections::HashSet, pin::pin};

use ebb_api::keys;
use futures::{AsyncBufReadExt, StreamExt, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;

use crate::{
    api_options::{self, ApiOptions},
    output::{self, Format},
    status,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ebb logs --follow hello\n  ebb logs --build hello")]
pub struct Options {
    /// The Service whose logs to print.
    #[arg(value_parser = api_options::name)]
    service: String,
    /// Keep printing, from new pods too.
    #[arg(short, long)]
    follow: bool,
    /// Start with only the last lines of each pod.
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
    let (api, selector) = (Api::<Pod>::default_namespaced(client), format!("{}={}", keys::SERVICE, options.service));
    let pods = api.list(&ListParams::default().labels(&selector)).await?.items;
    let started: Vec<_> = pods.iter().filter_map(|pod| Some((pod, options.started(pod)?))).collect();
    if started.is_empty() {
        let container = options.container.as_ref().map_or("pod".into(), |name| format!("container {name:?}"));
        let advice =
            if options.follow { "Waiting for one." } else { "Logs end with their pod; --follow waits for the next." };
        output::print_stderr(format_args!("{} runs no {container}. {advice}", options.service));
    }
    if !options.follow {
        for (pod, container) in &started {
            options.copy(&api, pod.name_any(), container.name.clone(), started.len() > 1).await?;
        }
        return Ok(());
    }

    let mut changes =
        pin!(watcher(api.clone(), watcher::Config::default().labels(&selector)).default_backoff().applied_objects());
    let (mut seen, mut copies) = (HashSet::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            Some(change) = changes.next() => {
                if let Ok(pod) = change
                    && let Some(container) = options.started(&pod)
                    && seen.insert((pod.uid(), container.restart_count))
                {
                    copies.push(options.copy(&api, pod.name_any(), container.name.clone(), true));
                }
            }
            Some(copied) = copies.next() => copied?,
        }
    }
}

impl Options {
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
    async fn copy(&self, api: &Api<Pod>, pod: String, container: String, is_prefixed: bool) -> std::io::Result<()> {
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
            let line = String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes));
            match self.api.output {
                Format::Json => output::print(json!({"pod": pod, "line": line}))?,
                Format::Text if is_prefixed => output::print(format_args!("[{pod}] {line}"))?,
                Format::Text => output::print(line)?,
            }
            bytes.clear();
        }
        Ok(())
    }
}
