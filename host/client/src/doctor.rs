//! `ebb doctor`. It changes nothing.

mod network;
mod system;

use anyhow::ensure;
use kube::Client;
use serde::Serialize;
use serde_json::json;

use crate::{
    kinds,
    output::{self, Format, one_line},
    storage,
    target::Target,
};

#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| flag.hide(true)))]
pub struct Options {
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Ok,
    /// It could not be told.
    Unknown,
    Fault,
}

struct Finding {
    state: Health,
    message: String,
    fix: String,
}

fn good(message: impl Into<String>) -> Finding {
    Finding { state: Health::Ok, message: message.into(), fix: String::new() }
}

fn unknown(message: impl Into<String>) -> Finding {
    Finding { state: Health::Unknown, ..good(message) }
}

fn fault(message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { state: Health::Fault, message: message.into(), fix: fix.into() }
}

/// The faults, or else one line that says what was seen.
fn faults_or(faults: Vec<Finding>, fine: impl Into<String>) -> Vec<Finding> {
    if faults.is_empty() { vec![good(fine)] } else { faults }
}

type Findings = anyhow::Result<Vec<Finding>>;

pub async fn run(Options { target }: Options) -> anyhow::Result<()> {
    let client = &target.connect().await?;
    let mut checks = vec![
        ("webhook", system::webhook(client).await),
        ("plugins", system::plugins(client).await),
        ("config", system::maps(client).await),
    ];
    // `ebb up` is its own gateway, and has neither pods of its own nor roles.
    if kinds::is_standalone(client).await? {
        checks.insert(0, ("storage", check_storage(client).await));
    } else {
        checks.insert(0, ("pods", system::pods(client).await));
        checks.extend([
            ("rbac", system::rights(client).await),
            ("install", system::operator(client).await),
            ("gateway", network::gateways(client).await),
            ("domain", network::domain(client).await),
            ("dns", network::dns(client).await),
        ]);
    }
    let findings = checks.into_iter().flat_map(|(check, found)| {
        let unchecked = |error| vec![fault(format!("Cannot check: {:#}", output::plain(error)), UNCHECKED)];
        found.unwrap_or_else(unchecked).into_iter().map(move |finding| (check, finding))
    });
    let findings = Vec::from_iter(findings);
    if target.output == Format::Json {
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
    Ok(vec![match storage::trouble(client).await? {
        Some(trouble) => fault(trouble, "Make room on that disk, or repair it. `ebb up` needs no restart."),
        None => good("Changes can be stored."),
    }])
}

const UNCHECKED: &str = "See that ebb is installed, and run this as a user who may read the whole cluster.";
