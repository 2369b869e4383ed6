//! Calls a rollout strategy once.

use anyhow::{anyhow, ensure};
use ebb_api::rollout::PARAMETER_PREFIX;
use ebb_client::output::{self, Format};
use ebb_sandbox::rollout::{Action, Observation, PodLimit, Shares, Strategy};
use serde_json::{Value, json};

use super::results::refusal;
use crate::{component::echo_prints, input};

/// What is left out is as at the start of a rollout between two ready revisions with a pod each.
pub fn read(given: Value, set: &[(String, String)]) -> anyhow::Result<Observation> {
    let latency = json!({"buckets": [{"ms": 0, "count": 0}], "mean_ms": 0});
    let none = json!({"seconds": 0, "requests": 0, "failures": 0, "abandoned": 0, "starved": 0, "latency": latency});
    let pods = json!({"ready": 1, "starting": 0, "stopping": 0, "max_scale": null, "lacks_room": false});
    let side = |name: &str, percent: u8| {
        json!({
            "name": name, "phase": "Ready", "message": "", "percent": percent, "pods": pods,
            "in_flight": 0, "queued": 0, "recent": none, "total": none,
        })
    };
    let defaults = json!({
        "now_ms": 0, "settings": {"parameters": [], "configuration": []}, "moved_ms": 0,
        "old": side("old", 100), "new": side("new", 0), "state": [],
    });
    let has_old_percent = !given["old"]["percent"].is_null();
    let mut observation: Observation = input::complete(defaults, given)?;
    let Observation { old, new, settings, .. } = &mut observation;
    old.percent = if has_old_percent { old.percent } else { 100_u8.saturating_sub(new.percent) };
    ensure!(old.percent.checked_add(new.percent) == Some(100), "the percents of old and new must add up to 100");
    for responses in [&mut old.recent, &mut old.total, &mut new.recent, &mut new.total] {
        responses.latency.buckets.retain(|bucket| bucket.count > 0);
    }
    let with_prefix = |(name, value): &(String, String)| {
        (format!("{PARAMETER_PREFIX}{}", name.trim_start_matches(PARAMETER_PREFIX)), value.clone())
    };
    settings.parameters = settings.parameters.iter().map(with_prefix).collect();
    input::set(&mut settings.parameters, &Vec::from_iter(set.iter().map(with_prefix)));
    Ok(observation)
}

pub fn decide(strategy: &Strategy, observation: &Observation, format: Format) -> anyhow::Result<()> {
    let faults = echo_prints(|| strategy.configure(&observation.settings))?;
    ensure!(faults.is_empty(), refusal(faults));
    let decision = echo_prints(|| ebb_rollout::decide(strategy, observation));
    let decision = decision.map_err(|cause| anyhow!("the strategy fails: {cause}"))?;
    if format == Format::Json {
        return output::print_json(&json!(decision));
    }
    let action = match decision.action {
        Action::GoOn(Shares { percent, old_pods, new_pods }) => {
            format!("go on with {percent}%{}{}", describe("old", old_pods), describe("new", new_pods))
        }
        Action::Hold => "hold".into(),
        Action::Watch => "watch".into(),
        Action::Finish => "finish".into(),
        Action::RollBack => "roll back".into(),
    };
    let rows = [("Action", action), ("Reason", decision.reason), ("State", format!("{} bytes", decision.state.len()))];
    Ok(output::table(&rows.map(|(name, value)| [name.into(), value])).try_for_each(output::print)?)
}

fn describe(side: &str, limit: PodLimit) -> String {
    match limit {
        PodLimit { min: 0, max: None } => String::new(),
        PodLimit { min, max: None } => format!(", {min} or more {side} pods"),
        PodLimit { min, max: Some(max) } => format!(", {min} to {max} {side} pods"),
    }
}
