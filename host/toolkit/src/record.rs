//! `ebb plugin record`.
//!
//! An annotation on the Service asks the controller to show each call in the PodAutoscalers' status, which this watches.
//! So the command needs no connection to the controller, and no permission beyond editing the Service.

mod traffic;

use std::{
    collections::HashMap,
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, ensure};
use ebb_api::{
    autoscaling::{PodAutoscaler, PodAutoscalerStatus, RECORD_UNTIL},
    keys,
    serving::Service,
};
use ebb_client::{
    ApiOptions,
    output::{self, Format},
};
use ebb_policy::{Call, Recording};
use futures::StreamExt;
use jiff::Timestamp;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::traffic::Traffic;
use crate::{component::show_printed, run::describe};

/// If this command is killed, the controller stops recording after so long.
const RECORDING_TTL: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb plugin record hello --duration 10m")]
pub struct Options {
    /// The Service whose policy and traffic to record.
    #[arg(value_parser = ebb_client::name)]
    service: String,
    /// How long to record. Ctrl-C ends it sooner.
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = ebb_client::duration)]
    duration: Duration,
    /// A new file for the calls, one a line [default: SERVICE.calls.jsonl]
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// A new file for the traffic [default: SERVICE.trace.csv]
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    api: ApiOptions,
}

struct Recorder {
    file: File,
    calls: u64,
    traffic: Traffic,
    /// What each revision's status last held, and its last line on the screen.
    seen: HashMap<String, (String, String)>,
}

pub async fn run(options: Options, interrupted: CancellationToken) -> anyhow::Result<()> {
    let (client, name) = (options.api.connect().await?, &options.service);
    ebb_client::find_service(&client, name).await?;
    let calls = options.calls.unwrap_or_else(|| format!("{name}.calls.jsonl").into());
    let trace = options.trace.unwrap_or_else(|| format!("{name}.trace.csv").into());
    for path in [&calls, &trace] {
        ensure!(!path.exists(), "{} exists; move it, or name other files with --calls and --trace", path.display());
    }
    annotate(&client, name, Some(Timestamp::now() + RECORDING_TTL)).await?;
    let (file, trace_file) = (create(&calls)?, create(&trace)?);
    let mut recorder = Recorder { file, calls: 0, traffic: Traffic::default(), seen: HashMap::new() };
    output::print_stderr(format_args!("Recording {name} for {:?}. Ctrl-C ends it sooner.", options.duration));

    let renew = async {
        loop {
            sleep(RECORDING_TTL / 3).await;
            if let Err(error) = annotate(&client, name, Some(Timestamp::now() + RECORDING_TTL)).await {
                output::print_stderr(format_args!("warning: {:#}", output::plain(error)));
            }
        }
    };
    let outcome = tokio::select! {
        outcome = recorder.watch(&client, name) => outcome.with_context(|| format!("cannot record to {}", calls.display())),
        _ = interrupted.run_until_cancelled(sleep(options.duration)) => Ok(()),
        () = renew => Ok(()),
    };
    recorder.traffic.write(BufWriter::new(trace_file)).with_context(|| format!("cannot write {}", trace.display()))?;
    // If this fails, the annotation expires by itself.
    let _ = tokio::time::timeout(Duration::from_secs(5), annotate(&client, name, None)).await;
    outcome?;

    let (count, requests) = (recorder.calls, recorder.traffic.requests());
    if options.api.output == Format::Json {
        return output::print_json(
            &json!({"calls": count, "callsFile": calls, "requests": requests, "traceFile": trace}),
        );
    }
    Ok(output::print(format_args!(
        "Wrote {count} calls to {} and {requests} requests to {}.",
        calls.display(),
        trace.display()
    ))?)
}

fn create(path: &Path) -> anyhow::Result<File> {
    File::create_new(path).with_context(|| format!("cannot create {}", path.display()))
}

async fn annotate(client: &Client, name: &str, until: Option<Timestamp>) -> kube::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {RECORD_UNTIL: until}}}));
    Api::<Service>::default_namespaced(client.clone()).patch(name, &PatchParams::default(), &patch).await.map(drop)
}

impl Recorder {
    async fn watch(&mut self, client: &Client, service: &str) -> anyhow::Result<()> {
        let selection = watcher::Config::default().labels(&format!("{}={service}", keys::SERVICE));
        let api = Api::<PodAutoscaler>::default_namespaced(client.clone());
        let mut versions = pin!(watcher(api, selection).default_backoff().applied_objects());
        while let Some(version) = versions.next().await {
            match version {
                Ok(autoscaler) => self.on_status(autoscaler.name_any(), autoscaler.status.unwrap_or_default())?,
                // The watch starts again by itself.
                Err(error) => output::print_stderr(format_args!("warning: {error}")),
            }
        }
        Ok(())
    }

    fn on_status(&mut self, revision: String, status: PodAutoscalerStatus) -> anyhow::Result<()> {
        let (seen, shown) = self.seen.entry(revision.clone()).or_default();
        let Some(text) = status.recording.filter(|text| text != seen) else { return Ok(()) };
        let part: Recording = serde_json::from_str(&text).context("the controller is of another version")?;
        *seen = text;
        self.traffic.add(&revision, &part);
        let Some(call) = part.call else { return Ok(()) };
        self.calls += 1;
        let Call { decision, error, printed, .. } = &call;
        let line = decision.as_ref().map_or_else(|| output::one_line(error.as_deref().unwrap_or_default()), describe);
        if line != *shown || !printed.is_empty() {
            output::print_stderr(format_args!("call {} {revision}: {line}", self.calls));
            show_printed(printed);
            *shown = line;
        }
        let mut entry = json!(call);
        (entry["revision"], entry["policy"]) = (revision.into(), status.policy.into());
        Ok(self.file.write_all(format!("{entry}\n").as_bytes())?)
    }
}
