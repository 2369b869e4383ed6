//! `ebb doctor`. It changes nothing.

mod access;
mod config_maps;
mod finding;
mod network;
mod pull_secrets;
mod runners;
mod spread;
mod system;

use anyhow::ensure;
use kube::Client;
use serde_json::json;

use self::finding::{Finding, Findings, Health, fault, good};
use crate::{
    api_options::ApiOptions,
    kinds,
    output::{self, Format, one_line},
    storage,
};

const FIX_FOR_FAILED_CHECK: &str = "See that ebb is installed, and run this as a user who may read the whole cluster.";

#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| flag.hide(true)))]
pub struct Options {
    #[command(flatten)]
    api: ApiOptions,
}

pub async fn run(Options { api }: Options) -> anyhow::Result<()> {
    let client = &api.connect().await?;
    let is_standalone = kinds::is_standalone(client).await?;
    let mut checks = vec![
        ("webhook", system::webhook(client).await),
        ("plugins", system::plugins(client).await),
        ("config", config_maps::check(client).await),
        ("access", access::check(client).await),
        ("runners", runners::check(client).await),
    ];
    // `ebb up` is its own gateway, and has neither pods of its own nor roles.
    if is_standalone {
        checks.insert(0, ("storage", check_storage(client).await));
    } else {
        checks.insert(0, ("pods", system::pods(client).await));
        checks.extend([
            ("spread", spread::check(client).await),
            ("pull", pull_secrets::check(client).await),
            ("rbac", system::rbac(client).await),
            ("install", system::operator(client).await),
            ("gateway", network::gateways(client).await),
            ("domain", network::domain(client).await),
            ("dns", network::dns(client).await),
        ]);
    }
    let findings = checks.into_iter().flat_map(|(check, found)| {
        let unchecked = |error| vec![fault(format!("Cannot check: {:#}", output::plain(error)), FIX_FOR_FAILED_CHECK)];
        found.unwrap_or_else(unchecked).into_iter().map(move |finding| (check, finding))
    });
    let findings = Vec::from_iter(findings);
    if api.output == Format::Json {
        let named = findings
            .iter()
            .map(|(check, one)| json!({"check": check, "state": one.state, "message": one.message, "fix": one.fix}));
        output::print_json(&json!({"findings": Vec::from_iter(named)}))?;
    } else {
        for (check, Finding { state, message, fix }) in &findings {
            output::print(format_args!(
                "{:7}  {check:7}  {}",
                json!(state).as_str().unwrap_or_default(),
                one_line(message)
            ))?;
            if !fix.is_empty() {
                output::print(format_args!("{:18}Fix: {}", "", one_line(fix)))?;
            }
        }
    }
    let faults = findings.iter().filter(|(_, finding)| finding.state == Health::Fault).count();
    ensure!(faults == 0, "found {faults} {}", if faults == 1 { "fault" } else { "faults" });
    Ok(())
}

async fn check_storage(client: &Client) -> Findings {
    Ok(vec![match storage::write_error(client).await? {
        Some(write_error) => fault(write_error, "Make room on that disk, or repair it. `ebb up` needs no restart."),
        None => good("Changes can be stored."),
    }])
}
