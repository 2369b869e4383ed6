//! `ebb apply`.

mod clock;
mod progress;
mod reload;
mod traffic;

use std::{collections::HashMap, path::PathBuf, time::Duration};

use anyhow::{anyhow, ensure};
use clock::Clock;
use ebb_api::{
    SYSTEM_NAMESPACE,
    autoscaling::POLICY_HEALTHY,
    keys,
    serving::Revision,
    status::{Condition, HasConditions},
};
use futures::future::try_join_all;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams},
};
use progress::{Progress, follow};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    kinds::{Kinds, SERVING},
    logs,
    manifests::{self, Manifest},
    output::{self, Format},
    state::State,
    storage,
    target::Target,
};

const MANAGER: &str = "ebb-apply";
const PLUGIN: &str = "Plugin";

/// How long Services wait for a Plugin of the same manifests.
const LOADING: Duration = Duration::from_secs(120);

/// How long admission may take to learn of a change to the `config-*` maps.
const SETTLING: Duration = Duration::from_secs(5);

/// How long a pod may take to try again, once what it lacked is there.
const MENDING: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb apply -f examples/hello.yaml")]
pub struct Options {
    /// A file, a directory of .yaml, .yml and .json files, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR", required = true)]
    files: Vec<PathBuf>,
    /// Return once the manifests are stored.
    #[arg(long)]
    no_wait: bool,
    /// How long to wait [default: while a build runs, and then 10m]
    #[arg(long, value_name = "TIME", value_parser = crate::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Applied {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
    /// `created`, `updated` or `unchanged`.
    action: &'static str,
    #[serde(flatten)]
    state: Option<State>,
    #[serde(skip)]
    api: Api<DynamicObject>,
    /// Whether this is a Plugin whose source is to be read again.
    #[serde(skip)]
    needs_reload: bool,
    #[serde(skip)]
    progress: Progress,
    /// What its lines begin with.
    #[serde(skip)]
    label: String,
}

impl Applied {
    fn has_state(&self) -> bool {
        self.api_version.starts_with(SERVING) || self.is_plugin()
    }

    fn is_plugin(&self) -> bool {
        self.kind == PLUGIN && self.api_version.starts_with("ebb.dev/")
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (manifests, format) = (manifests::read(&options.files)?, options.target.output);
    if let Some(asked) = &options.target.namespace
        && let Some(other) = manifests.iter().find(|one| one.namespace.as_ref().is_some_and(|own| own != asked))
    {
        return Err(anyhow!("{other} names another namespace than {asked}; leave out --namespace"));
    }
    let client = options.target.connect().await?;
    storage::warn_of_trouble(&client).await?;
    let (mut applied, stored) = store(&client, &manifests, Sources::MayHaveChanged).await?;
    for one in applied.iter().filter(|_| format == Format::Text) {
        output::print(format_args!("{} {} {}", one.kind, one.name, one.action))?;
    }

    label_namesakes(&mut applied);
    let is_any_new = applied.iter().any(|one| one.action != "unchanged");
    let clock = Clock::new(options.timeout);
    let waiter = Waiter {
        format,
        is_any_new,
        clock: &clock,
        home: options.target.namespace.is_none().then(|| client.default_namespace()),
    };
    let awaited = applied.iter_mut().filter(|one| !options.no_wait && stored.is_ok() && one.has_state());
    let waited = clock.limit(try_join_all(awaited.map(|one| waiter.wait(one)))).await;
    if format == Format::Json {
        output::print_json(&json!({"objects": applied}))?;
    }
    stored?;
    waited??;
    for one in applied.iter().filter(|one| one.kind == "Service" && one.state.is_some()) {
        warn_of_policies(&client, one).await;
    }
    let failed = applied.iter().filter(|one| one.state.as_ref().is_some_and(|state| state.ready == Some(false)));
    let failed: Vec<_> = failed.map(|one| one.label.as_str()).collect();
    ensure!(failed.is_empty(), "not ready: {}", failed.join(", "));
    Ok(())
}

/// A Route and its Configuration often have one name, and their lines must not look like repeats.
fn label_namesakes(applied: &mut [Applied]) {
    let awaited = applied.iter().filter(|one| one.has_state());
    let all = Vec::from_iter(awaited.map(|one| (one.name.clone(), one.kind.clone(), one.namespace.clone())));
    for one in applied {
        let namesakes = || all.iter().filter(|(name, ..)| *name == one.name);
        if let Some(namespace) = &one.namespace
            && namesakes().any(|(_, kind, other)| *kind == one.kind && *other != one.namespace)
        {
            one.label = format!("{namespace}/{}", one.label);
        }
        if namesakes().any(|(_, kind, _)| *kind != one.kind) {
            one.label = format!("{} {}", one.kind, one.label);
        }
    }
}

/// A Service is ready even if its policy fails.
async fn warn_of_policies(client: &Client, service: &Applied) {
    let api = Api::<Revision>::namespaced(client.clone(), service.namespace.as_deref().unwrap_or_default());
    let own =
        ListParams::default().labels(&format!("{}={},{}=active", keys::SERVICE, service.name, keys::ROUTING_STATE));
    for revision in api.list(&own).await.into_iter().flatten() {
        if let Some(health) = Some(revision.condition(POLICY_HEALTHY)).filter(Condition::is_false) {
            output::remark(format_args!("warning: {}: {}", revision.name_any(), output::one_line(&health.message)));
        }
    }
}

/// Stores the manifests as `ebb up` starts, and waits for nothing.
pub async fn apply_all(client: &Client, manifests: &[Manifest]) -> anyhow::Result<()> {
    store(client, manifests, Sources::JustRead).await?.1
}

/// What is known of the Plugins' sources.
#[derive(PartialEq)]
enum Sources {
    JustRead,
    MayHaveChanged,
}

/// One that is refused does not stop the others. The second result names every refusal.
async fn store(
    client: &Client,
    manifests: &[Manifest],
    sources: Sources,
) -> anyhow::Result<(Vec<Applied>, anyhow::Result<()>)> {
    let (serving, mut others): (Vec<_>, Vec<_>) = manifests.iter().partition(|manifest| manifest.kind.group == SERVING);
    others.sort_by_key(|manifest| manifest.kind.kind != "Namespace");
    let mut batch =
        Batch { kinds: Kinds::new(client).await?, applied: Vec::new(), refusals: Vec::new(), settled: Instant::now() };
    batch.store(&others).await;
    for plugin in batch.applied.iter().filter(|one| one.needs_reload && sources == Sources::MayHaveChanged) {
        if let Err(error) = reload::ask(&plugin.api, &plugin.name).await {
            batch.refusals.push(format!("cannot reload the Plugin {:?}: {:#}", plugin.name, output::plain(error)));
        }
    }
    // A policy that has loaded checks the parameters of the Services that follow it.
    for plugin in batch.applied.iter_mut().filter(|one| one.is_plugin() && !serving.is_empty()) {
        let _ = timeout_at(Instant::now() + LOADING, follow(plugin, |state| state.ready.is_some(), |_| ())).await;
    }
    batch.store(&serving).await;
    let Batch { applied, refusals, .. } = batch;
    Ok((applied, if refusals.is_empty() { Ok(()) } else { Err(anyhow!(refusals.join("\n"))) }))
}

struct Batch {
    kinds: Kinds,
    applied: Vec<Applied>,
    refusals: Vec<String>,
    /// Until then a refusal may be due to settings that an earlier manifest has replaced.
    settled: Instant,
}

impl Batch {
    async fn store(&mut self, manifests: &[&Manifest]) {
        let mut seen = HashMap::new();
        for manifest in manifests {
            if let Some(earlier) = seen.insert((&manifest.kind, &manifest.namespace, &manifest.name), &manifest.origin)
            {
                output::remark(format_args!("warning: {manifest} replaces the one at {earlier}"));
            }
            let outcome = loop {
                match store_one(&mut self.kinds, manifest).await {
                    Err(_) if Instant::now() < self.settled => sleep(SETTLING / 50).await,
                    outcome => break outcome,
                }
            };
            match outcome {
                Ok(Some(one)) => {
                    if one.namespace.as_deref() == Some(SYSTEM_NAMESPACE) && one.action != "unchanged" {
                        self.settled = Instant::now() + SETTLING;
                    }
                    self.applied.push(one);
                }
                Ok(None) => {}
                Err(error) => self.refusals.push(format!("{manifest}: {:#}", output::plain(error))),
            }
        }
    }
}

async fn store_one(kinds: &mut Kinds, manifest: &Manifest) -> anyhow::Result<Option<Applied>> {
    let Some(api) = kinds.api(manifest).await? else { return Ok(None) };
    let (name, patch) = (manifest.name.clone(), Patch::Apply(manifest.with_component_pinned()?));
    let before = api.get_opt(&name).await?;
    let after = api.patch(&name, &PatchParams::apply(MANAGER).force().validation_strict(), &patch).await?;
    let content = |object: &DynamicObject| {
        let fields = object.data.as_object().into_iter().flatten().filter(|(name, _)| *name != "status");
        json!([object.labels(), object.annotations(), Vec::from_iter(fields)])
    };
    let needs_reload =
        manifest.kind.group == "ebb.dev" && manifest.kind.kind == PLUGIN && reload::is_needed(before.as_ref(), &after);
    let action =
        before.map_or("created", |before| if content(&before) == content(&after) { "unchanged" } else { "updated" });
    let (api_version, kind) = (manifest.kind.api_version(), manifest.kind.kind.clone());
    let (namespace, progress, label) = (after.namespace(), Progress::default(), name.clone());
    Ok(Some(Applied { api_version, kind, namespace, name, action, state: None, api, needs_reload, progress, label }))
}

struct Waiter<'a> {
    format: Format,
    is_any_new: bool,
    clock: &'a Clock,
    /// The namespace that a command with no flag means.
    home: Option<&'a str>,
}

impl Waiter<'_> {
    async fn wait(&self, applied: &mut Applied) -> anyhow::Result<()> {
        let (name, namespace) = (&applied.name, applied.namespace.as_deref().filter(|own| Some(*own) != self.home));
        let mut hint = (applied.kind == "Service").then(|| format!("{name}: {}", logs::build_hint(name, namespace)));
        let mut pause = None;
        let mut observe = |state: &State| {
            pause = state.is_building().then(|| self.clock.pause());
            hint.take_if(|_| pause.is_some()).into_iter().for_each(output::remark);
        };
        // An earlier failure may be one that another of the manifests has just mended.
        if self.is_any_new && applied.action == "unchanged" && !applied.needs_reload {
            let mending = follow(applied, |state| state.ready == Some(true), &mut observe);
            let _ = timeout_at(Instant::now() + MENDING, mending).await;
        }
        follow(applied, |state| state.ready.is_some(), observe).await?;
        match &applied.state {
            Some(state) if state.ready == Some(true) && self.format == Format::Text => {
                output::print(format_args!("{}: {state}", applied.label))?
            }
            Some(state) => output::remark(format_args!("{}: {state}", applied.label)),
            None => {}
        }
        if let Some(note) = &applied.progress.note {
            output::remark(format_args!("warning: {}: {}", applied.label, output::one_line(note)));
        }
        Ok(())
    }
}
