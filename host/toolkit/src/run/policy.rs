//! Calls a scaling policy, with an observation that was written by hand or recorded.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use ebb_api::{
    Entries,
    autoscaling::{CLASS, PREFIX, PolicySelection},
    config::Config,
};
use ebb_client::output::{self, Format};
use ebb_sandbox::{
    autoscaler::{Decision, Observation, Policy, Scale, Wake},
    revision::Reads,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{results::refusal, revision};
use crate::{component::echo_prints, input};

pub struct Call {
    observation: Observation,
    revision: Reads,
    recorded: Option<Decision>,
}

/// `name` is the policy's, or `None` if it is to count as the one that was recorded.
pub fn read(mut given: Value, name: Option<&str>) -> anyhow::Result<Call> {
    let recorded = serde_json::from_value(given["decision"].clone()).ok();
    let recorded_name = given["policy"].as_str().map(str::to_owned);
    // In a recorded call, `revision` is only the name.
    let written = given.as_object_mut().and_then(|fields| fields.remove("revision")).filter(|value| !value.is_string());
    let revision = match given.get_mut("reads").map(Value::take) {
        Some(reads) => serde_json::from_value(reads).context("in reads")?,
        None => revision::read(written.unwrap_or_default()).context("in revision")?,
    };
    let given = given.get_mut("observation").map(Value::take).unwrap_or(given);
    let mut observation = input::complete(idle_revision(), given)?;
    if let Some((from, to)) = recorded_name.as_deref().zip(name).filter(|(from, to)| from != to) {
        switch_policy(&mut observation, from, to);
    }
    Ok(Call { observation, revision, recorded })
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

pub fn decide(
    policy: &Policy,
    Call { mut observation, revision, recorded }: Call,
    set: &[(String, String)],
    format: Format,
) -> anyhow::Result<()> {
    let given = observation.settings.parameters.iter().chain(set).cloned();
    let in_full =
        |(name, value): (String, _)| (if name.contains('/') { name } else { format!("{PREFIX}{name}") }, value);
    let mut parameters: Entries = given.map(in_full).collect();
    parameters.retain(|_, value| !value.is_empty());
    observation.settings.parameters =
        PolicySelection::of(&Config::default().autoscaler, &parameters, &Entries::new()).live.into_iter().collect();

    echo_prints(|| policy.configure(&observation.settings))?.map_err(refusal)?;
    let decision = echo_prints(|| policy.decide_for(&observation, Arc::new(revision), &mut Reads::default()))?;
    let decision = decision.map_err(|cause| anyhow!("the policy gave no decision: {}", output::one_line(&cause)))?;
    if format == Format::Json {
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
