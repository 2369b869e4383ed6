//! `ebb plugin inspect`.

use std::path::PathBuf;

use ebb_client::output::{self, Format};
use ebb_policy::describe_faults;
use ebb_sandbox::{AnyPlugin, autoscaler::Settings, rollout};
use serde_json::json;

use crate::component::{Component, echo_prints};

#[derive(clap::Args)]
pub struct Options {
    /// A component, or the name of a bundled policy or strategy.
    plugin: PathBuf,
    /// How to print the result.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let component = Component::load(&options.plugin)?;
    let (kind, interface) = (component.world.name(), component.world.interface());
    let (digest, bytes) = (component.digest(), component.bytes.len());
    if options.output == Format::Json {
        return output::print_json(&json!({"kind": kind, "interface": interface, "digest": digest, "bytes": bytes}));
    }
    let needs = output::one_line(&echo_prints(|| needs(&component.plugin))?);
    let rows = [
        ("Kind", kind),
        ("Interface", interface),
        ("Digest", &digest),
        ("Size", &format!("{bytes} bytes")),
        ("Needs", &needs),
    ];
    Ok(output::table(&rows.map(|(name, value)| [name.into(), value.into()])).try_for_each(output::print)?)
}

/// With nothing configured.
fn needs(plugin: &AnyPlugin) -> Result<String, ebb_sandbox::Error> {
    let answer = match plugin {
        AnyPlugin::Policy(policy) => {
            let settings = Settings { parameters: vec![], configuration: vec![], container_concurrency: 0 };
            policy.configure(&settings)?.map(|needs| {
                let queries = needs.queries.iter().map(|query| format!(", {} at {}", query.expression, query.endpoint));
                format!("{} s of history{}", needs.history_seconds, String::from_iter(queries))
            })
        }
        AnyPlugin::Strategy(strategy) => {
            let faults = strategy.configure(&rollout::Settings { parameters: vec![], configuration: vec![] })?;
            if faults.is_empty() { Ok("the old and the new revision".into()) } else { Err(faults) }
        }
        AnyPlugin::Translator(translator) => translator.configure(&vec![])?.map(|needs| {
            let reads = needs.reads.iter().map(|read| format!(", and to read {}", read.kind.kind));
            format!("the KIngress{}", String::from_iter(reads))
        }),
        AnyPlugin::Adapter(adapter) => Ok(match Vec::from_iter(adapter.kinds()?.into_iter().map(|kind| kind.kind)) {
            kinds if kinds.is_empty() => "a build of any kind".into(),
            kinds => format!("a build of the kind {}", kinds.join(" or ")),
        }),
    };
    Ok(answer.unwrap_or_else(|faults| format!("settings ({})", describe_faults(&faults))))
}
