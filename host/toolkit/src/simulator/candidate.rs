//! Loads the policies to compare, and checks their settings as an apply would.

use std::{path::Path, sync::Arc};

use anyhow::{Context, anyhow, bail, ensure};
use ebb_api::{
    Entries,
    autoscaling::{Bounds, KNATIVE_PREFIX, PREFIX, PolicySelection},
    config::Config,
    faults::Faults,
    standby::{DURATION, MODE},
};
use ebb_policy::bundled;
use ebb_sandbox::{
    Limits, Sandbox,
    autoscaler::{Policy, Settings},
    capture,
};

use super::{
    diagnostics::{printable, with_printed},
    options::{Assignment, Options},
    standby::Standby,
    target::Target,
    workload::Workload,
};

pub struct Candidate {
    pub label: String,
    pub policy: Arc<Policy>,
    pub settings: Settings,
    pub bounds: Bounds,
    pub standby: Option<Standby>,
    /// What its latency is judged by.
    pub target: Option<Target>,
    /// Whether a replay keeps one instance, which is right only for a policy that changes no global variable.
    pub shares_instance: bool,
}

impl Candidate {
    pub fn describe_standby(&self) -> Option<String> {
        Some(format!("{}: {}", self.label, self.standby?))
    }
}

/// Also returns `kpa`, which a session needs as its fallback.
pub fn load(options: &Options, sandbox: &Sandbox) -> anyhow::Result<(Vec<Candidate>, Arc<Policy>)> {
    let named = Vec::from_iter(options.policies.iter().map(|argument| label_and_source(argument)));
    let count = |wanted: &str| named.iter().filter(|(label, _)| *label == wanted).count();
    if let Some((label, _)) = named.iter().find(|(label, _)| count(label) > 1) {
        bail!("two policies are called {label}; name one, as in other={label}");
    }
    let assignments = [&options.set, &options.config, &options.config_autoscaler].into_iter().flatten();
    if let Some(label) = assignments.flat_map(|set| &set.policy).find(|label| count(label) == 0) {
        let labels = Vec::from_iter(named.iter().map(|(label, _)| *label));
        bail!("a setting is for {label}, but the policies are {}", labels.join(", "));
    }

    let kpa = compile(sandbox, "kpa")?;
    let mut candidates = Vec::new();
    for (name, source) in named {
        let policy = if source == "kpa" { kpa.clone() } else { compile(sandbox, source)? };
        let set = assigned(&options.set, name);
        let (plugin_config, operator) = (assigned(&options.config, name), assigned(&options.config_autoscaler, name));
        let runs = if options.compare_standby { alternatives(name, &set)? } else { vec![(name.into(), set)] };
        for (label, set) in runs {
            let candidate = configure(&options.workload, name, set, &plugin_config, &operator, policy.clone())?;
            candidates.push(Candidate { label, shares_instance: bundled::component(source).is_some(), ..candidate });
        }
    }
    let mut durations = options.set.iter().filter(|set| set.name == DURATION).chain(&options.config_autoscaler);
    if let Some(set) = durations.find(|set| set.name.ends_with("standby-for")) {
        let stands_by = candidates.iter().any(|candidate| candidate.standby.is_some());
        ensure!(stands_by, "{} has no effect; add --compare-standby, or --set {MODE}=paused or stopped", set.name);
    }
    let first_target = candidates.iter().find_map(|candidate| candidate.target);
    for candidate in &mut candidates {
        candidate.target = options.latency_target.or(candidate.target).or(first_target);
    }
    Ok((candidates, kpa))
}

/// The labels and the settings of the four runs that `--compare-standby` makes of one policy.
fn alternatives(name: &str, set: &Entries) -> anyhow::Result<Vec<(String, Entries)>> {
    if let Some(key) = set.keys().find(|key| *key == MODE || ["min-scale", "minScale"].contains(&without_prefix(key))) {
        bail!("--compare-standby chooses {key} itself, so remove that --set");
    }
    let choices =
        [("", "none", "0"), (" paused", "paused", "0"), (" stopped", "stopped", "0"), (" min-scale=1", "none", "1")];
    let run = |(suffix, mode, min_scale): (&str, &str, &str)| {
        let chosen = [(MODE.into(), mode.into()), ("min-scale".into(), min_scale.into())];
        (format!("{name}{suffix}"), set.clone().into_iter().chain(chosen).collect())
    };
    Ok(choices.map(run).into())
}

pub fn label_and_source(argument: &str) -> (&str, &str) {
    let path = Path::new(argument);
    let labelled = argument.split_once('=').filter(|_| !path.exists());
    labelled.unwrap_or((path.file_stem().and_then(|stem| stem.to_str()).unwrap_or(argument), argument))
}

pub fn compile(sandbox: &Sandbox, source: &str) -> anyhow::Result<Arc<Policy>> {
    let bytes;
    let component = match bundled::component(source) {
        Some(component) => component,
        None if ebb_rollout::bundled::component(source).is_some() => {
            anyhow::bail!("{source} is a rollout strategy; use `ebb plugin simulate-rollout {source}`")
        }
        None => {
            let names = Vec::from_iter(bundled::POLICIES.iter().map(|policy| policy.name)).join(", ");
            bytes = ebb_sandbox::read(source.as_ref()).with_context(|| {
                format!("{source} is no bundled policy, and cannot be read as a file (ebb has {names})")
            })?;
            &bytes
        }
    };
    Ok(Arc::new(Policy::load(sandbox, component, Limits::POLICY).with_context(|| source.to_owned())?))
}

/// `set`, `plugin_config` and `operator` are what `--set`, `--config` and `--config-autoscaler` give this policy.
pub fn configure(
    workload: &Workload,
    label: &str,
    mut set: Entries,
    plugin_config: &Entries,
    operator: &Entries,
    policy: Arc<Policy>,
) -> anyhow::Result<Candidate> {
    let config = Config::default().autoscaler;
    let standby_annotations = [MODE, DURATION].into_iter().filter_map(|key| set.remove_entry(key)).collect();
    let annotate = |(name, value): (String, String)| (format!("{PREFIX}{}", without_prefix(&name)), value);
    let annotations = set.into_iter().map(annotate).collect();
    let annotations = PolicySelection::of(&config, &annotations, &Entries::new()).live;
    let faults = Faults::default();
    let bounds = Bounds::read(&annotations, &config, &faults.root());
    faults.into_result().map_err(|faults| anyhow!("{faults}"))?;
    let standby = Standby::read(workload, operator, &standby_annotations, &bounds)
        .map_err(|error| anyhow!("{label}: {error}"))?;

    let settings = ebb_policy::settings(&config, plugin_config, &annotations, workload.container_concurrency);
    let (answer, printed) = capture(|| policy.configure(&settings));
    let answer =
        answer.map_err(|error| with_printed(format!("{label} failed to read its settings: {error}"), &printed))?;
    let faults = answer.err().unwrap_or_default();
    let lines = faults.iter().take(32).map(|fault| {
        let name = without_prefix(&fault.key);
        let meant = [MODE, DURATION].into_iter().find(|key| key.strip_prefix("ebb.dev/") == Some(name));
        let message = meant.map_or(fault.message.clone(), |key| format!("is not a parameter; write {key}"));
        format!("\n  {}", printable(&format!("{name:.64}: {message:.256}")))
    });
    ensure!(faults.is_empty(), "{label} refuses its settings (--set {label}:NAME=VALUE):{}", String::from_iter(lines));
    let faults = ebb_policy::check_configuration(&policy, plugin_config)?;
    ensure!(faults.is_empty(), "{label} refuses its --config: {}", ebb_policy::describe_faults(&faults));
    let p95 = annotations.get(&format!("{PREFIX}p95")).or(plugin_config.get("p95"));
    let target = p95.and_then(|time| Target::parse(&format!("p95={time}")).ok());
    Ok(Candidate { label: label.into(), policy, settings, bounds, standby, target, shares_instance: false })
}

/// An assignment for this policy wins over one for all policies.
pub fn assigned(assignments: &[Assignment], label: &str) -> Entries {
    let given = |policy| assignments.iter().filter(move |one| one.policy.as_deref() == policy);
    given(None).chain(given(Some(label))).map(|one| (one.name.clone(), one.value.clone())).collect()
}

fn without_prefix(key: &str) -> &str {
    key.strip_prefix(PREFIX).or(key.strip_prefix(KNATIVE_PREFIX)).unwrap_or(key)
}
