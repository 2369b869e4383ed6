//! `ebb plugin run`.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use ebb_api::{
    Entries,
    autoscaling::{CLASS, PREFIX, PolicySelection},
    config::Config,
};
use ebb_client::output::{self, Format};
use ebb_sandbox::{
    AnyPlugin,
    autoscaler::{Decision, Fault, Observation, Policy, Scale, Wake},
    build::{Adapter, Request},
    ingress::{Input, Translator},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    component::{Component, echo_prints},
    input,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ebb plugin run headroom.wasm input.yaml\n  ebb plugin run kpa hello.calls.jsonl --call 7"
)]
pub struct Options {
    /// A component, or a bundled policy's name.
    plugin: PathBuf,
    /// The input as YAML or JSON, or the calls that `ebb plugin record` wrote [default: an idle revision]
    input: Option<PathBuf>,
    /// Which of the recorded calls to repeat [default: 1]
    #[arg(long, value_name = "N", requires = "input", value_parser = clap::value_parser!(u32).range(1..))]
    call: Option<u32>,
    /// Take this for the policy that was recorded, whatever its name: it gets that one's state and parameters too.
    #[arg(long, requires = "input")]
    same_policy: bool,
    /// Set one of a policy's parameters, or with no value remove it.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = pair)]
    parameters: Vec<(String, String)>,
    /// How to print a policy's decision. The other kinds' results are always JSON.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let unreadable = || format!("cannot use {}", options.input.clone().unwrap_or_default().display());
    let given = options.input.as_ref().map(|path| input::read(path, options.call.map(|call| call as usize)));
    let mut given = given.transpose().with_context(unreadable)?.unwrap_or_default();
    match Component::load(&options.plugin)?.plugin {
        AnyPlugin::Policy(policy) => {
            let recorded = serde_json::from_value(given["decision"].clone()).ok();
            let name = options.plugin.file_stem().unwrap_or_default().to_string_lossy();
            let other =
                given["policy"].as_str().filter(|other| *other != name && !options.same_policy).map(str::to_owned);
            let given = given.get_mut("observation").map(Value::take).unwrap_or(given);
            let mut observation = input::complete(idle_revision(), given).with_context(unreadable)?;
            if let Some(other) = other {
                switch_policy(&mut observation, &other, &name);
            }
            decide(&policy, observation, recorded, options)
        }
        AnyPlugin::Translator(translator) => {
            translate(&translator, &input::complete(plain_ingress(), given).with_context(unreadable)?)
        }
        AnyPlugin::Adapter(adapter) => {
            #[derive(serde::Deserialize)]
            struct Build {
                request: Request,
                observed: Vec<String>,
            }
            let Build { request, observed } = input::complete(empty_build(), given).with_context(unreadable)?;
            plan(&adapter, &request, &observed)
        }
    }
}

/// Leaves out the recorded policy's state and parameters, as the controller does when a Service changes its policy.
fn switch_policy(observation: &mut Observation, from: &str, to: &str) {
    let from = output::one_line(from);
    output::print_stderr(format_args!(
        "This call was to {from}, so its state and parameters are left out; --same-policy keeps them."
    ));
    let mut parameters = Entries::from_iter(observation.settings.parameters.drain(..));
    parameters.insert(CLASS.into(), from);
    let choice =
        PolicySelection::of(&Config::default().autoscaler, &parameters, &Entries::from([(CLASS.into(), to.into())]));
    (observation.settings.parameters, observation.state) = (choice.live.into_iter().collect(), Vec::new());
}

fn decide(
    policy: &Policy,
    mut observation: Observation,
    recorded: Option<Decision>,
    options: &Options,
) -> anyhow::Result<()> {
    let given = observation.settings.parameters.iter().chain(&options.parameters).cloned();
    let in_full =
        |(name, value): (String, _)| (if name.contains('/') { name } else { format!("{PREFIX}{name}") }, value);
    let mut parameters: Entries = given.map(in_full).collect();
    parameters.retain(|_, value| !value.is_empty());
    observation.settings.parameters =
        PolicySelection::of(&Config::default().autoscaler, &parameters, &Entries::new()).live.into_iter().collect();

    echo_prints(|| policy.configure(&observation.settings))?.map_err(refusal)?;
    let decision = echo_prints(|| policy.decide(&observation))?;
    let decision = decision.map_err(|cause| anyhow!("the policy gave no decision: {}", output::one_line(&cause)))?;
    if options.output == Format::Json {
        return output::print_json(&decision);
    }
    let wake = match decision.wake {
        Wake::Tick => "at the next tick".into(),
        Wake::At(time) => format!("in {:.1} s", time.saturating_sub(observation.now_ms) as f64 / 1000.0),
        Wake::Idle => "when something happens".into(),
    };
    output::print(format_args!(
        "{}\nNext call {wake}, with {} bytes of state.",
        describe(&decision),
        decision.state.len()
    ))?;
    Ok(recorded.map_or(Ok(()), |recorded| output::print(format_args!("Recorded: {}", describe(&recorded))))?)
}

pub fn describe(decision: &Decision) -> String {
    output::one_line(&match &decision.scale {
        Scale::Pods(1) => format!("1 pod: {}", decision.reason),
        Scale::Pods(count) => format!("{count} pods: {}", decision.reason),
        Scale::Delegate(to) => format!("a HorizontalPodAutoscaler on {}: {}", to.metric, decision.reason),
    })
}

fn translate(translator: &Translator, input: &Input) -> anyhow::Result<()> {
    echo_prints(|| translator.configure(&input.configuration))?.map_err(refusal)?;
    let answer = echo_prints(|| translator.translate(input))?;
    let answer =
        answer.map_err(|failure| anyhow!(output::one_line(&format!("{}: {}", failure.reason, failure.message))))?;
    let mut shown = json!(answer);
    shown["objects"] = objects(&answer.objects)?;
    output::print_json(&shown)
}

fn plan(adapter: &Adapter, request: &Request, observed: &[String]) -> anyhow::Result<()> {
    let planned = echo_prints(|| adapter.plan(request))?.map_err(refusal)?;
    let progress = echo_prints(|| adapter.observe(request, observed))?;
    output::print_json(&json!({"objects": objects(&planned)?, "progress": progress}))
}

fn objects(objects: &[String]) -> anyhow::Result<Value> {
    objects.iter().map(|object| serde_json::from_str::<Value>(object).context("an object is not JSON")).collect()
}

fn refusal(faults: Vec<Fault>) -> anyhow::Error {
    let lines =
        faults.iter().map(|fault| format!("\n  {}", output::one_line(&format!("{}: {}", fault.key, fault.message))));
    anyhow!("the plugin refuses:{}", String::from_iter(lines))
}

fn idle_revision() -> Value {
    json!({
        "now_ms": Timestamp::now().as_millisecond(),
        "settings": {"parameters": [], "configuration": [], "container_concurrency": 0},
        "history": [], "in_flight": 0, "queued": 0,
        "pods": {"ready": 0, "starting": 0, "desired": 0, "startup_ms": null},
        "bounds": {"min": 0, "max": null},
        "reachable": true, "metrics": [], "state": [],
    })
}

fn plain_ingress() -> Value {
    let name = |name| json!({"namespace": "default", "name": name});
    let split = json!({"service": name("ebb-gateway"), "port": 80, "protocol": "Http1", "endpoints": [], "percent": 100, "set_headers": []});
    let path = json!({
        "prefix": "/", "match_headers": [], "rewrite_host": null, "set_headers": [], "redirect_to_https": false, "splits": [split],
    });
    let rule = json!({"hosts": ["hello.default.example.com"], "visibility": "External", "paths": [path]});
    let kingress =
        json!({"name": name("hello"), "uid": "", "labels": [], "annotations": [], "rules": [rule], "tls": []});
    json!({"kingress": kingress, "configuration": [], "cluster_domain": "cluster.local", "observed": [], "written": []})
}

fn empty_build() -> Value {
    let name = json!({"namespace": "default", "name": "hello"});
    json!({"request": {"name": name, "build": "{}", "image": "", "configuration": []}, "observed": []})
}
