//! `ebb plugin run`.

mod ingress;
mod policy;
mod results;
mod revision;
mod strategy;

use std::path::PathBuf;

use anyhow::Context;
use ebb_client::output::{self, Format};
use ebb_sandbox::{
    AnyPlugin,
    build::{Adapter, Request},
};
use serde_json::{Value, json};

pub use self::policy::describe;
use self::results::{objects, refusal};
use crate::{
    component::{Component, echo_prints},
    input,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ebb plugin run headroom.wasm input.yaml\n  ebb plugin run kpa hello.calls.jsonl --call 7\n  ebb plugin run edge.wasm kingress.yaml --set gateway=edge/envoy"
)]
pub struct Options {
    /// A component, or the name of a bundled policy or strategy.
    plugin: PathBuf,
    /// The input as YAML or JSON, the calls that `ebb plugin record` wrote, or a KIngress [default: an idle revision]
    input: Option<PathBuf>,
    /// Which of the recorded calls to repeat [default: 1]
    #[arg(long, value_name = "N", requires = "input", value_parser = clap::value_parser!(u32).range(1..))]
    call: Option<u32>,
    /// Take this for the policy that was recorded, whatever its name: it gets that one's state and parameters too.
    #[arg(long, requires = "input")]
    same_policy: bool,
    /// Set a parameter of a policy or a strategy, or a key of another plugin's configuration. With no value, remove it.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// How to print the decision of a policy or a strategy. The other kinds' results are always JSON.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let unreadable = || format!("cannot use {}", options.input.clone().unwrap_or_default().display());
    let given = options.input.as_ref().map(|path| input::read(path, options.call.map(|call| call as usize)));
    let given = given.transpose().with_context(unreadable)?.unwrap_or_default();
    match Component::load(&options.plugin)?.plugin {
        AnyPlugin::Policy(policy) => {
            let name = options.plugin.file_stem().unwrap_or_default().to_string_lossy();
            let call = policy::read(given, (!options.same_policy).then_some(&name)).with_context(unreadable)?;
            policy::decide(&policy, call, &options.set, options.output)
        }
        AnyPlugin::Strategy(plugin) => {
            strategy::decide(&plugin, &strategy::read(given, &options.set).with_context(unreadable)?, options.output)
        }
        AnyPlugin::Translator(translator) => {
            ingress::translate(&translator, &ingress::read(given, &options.set).with_context(unreadable)?)
        }
        AnyPlugin::Adapter(adapter) => {
            #[derive(serde::Deserialize)]
            struct Build {
                request: Request,
                observed: Vec<String>,
            }
            let Build { mut request, observed } = input::complete(empty_build(), given).with_context(unreadable)?;
            input::set(&mut request.configuration, &options.set);
            plan(&adapter, &request, &observed)
        }
    }
}

fn plan(adapter: &Adapter, request: &Request, observed: &[String]) -> anyhow::Result<()> {
    let planned = echo_prints(|| adapter.plan(request))?.map_err(refusal)?;
    let progress = echo_prints(|| adapter.observe(request, observed))?;
    output::print_json(&json!({"objects": objects(&planned)?, "progress": progress}))
}

fn empty_build() -> Value {
    let name = json!({"namespace": "default", "name": "hello"});
    json!({"request": {"name": name, "build": "{}", "image": "", "configuration": []}, "observed": []})
}
