//! Shows what plugins of several kinds return.

use anyhow::{Context, anyhow};
use ebb_client::output;
use ebb_sandbox::autoscaler::Fault;
use serde_json::Value;

pub fn objects(objects: &[String]) -> anyhow::Result<Value> {
    objects.iter().map(|object| serde_json::from_str::<Value>(object).context("an object is not JSON")).collect()
}

pub fn refusal(faults: Vec<Fault>) -> anyhow::Error {
    let lines =
        faults.iter().map(|fault| format!("\n  {}", output::one_line(&format!("{}: {}", fault.key, fault.message))));
    anyhow!("the plugin refuses:{}", String::from_iter(lines))
}
