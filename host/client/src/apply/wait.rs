//! Watches an applied object, and says what it is waiting for.

use std::{pin::pin, time::Duration};

use anyhow::Context;
use ebb_api::status::Status;
use futures::StreamExt;
use kube::{
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use serde::Deserialize;
use tokio::time::{Instant, timeout, timeout_at};

use super::{applied::Applied, reload, timeout::WaitTimeout, traffic::TrafficChecker};
use crate::{
    logs,
    output::{self, Format},
    state::State,
};

/// How often to look again while the wait is for another object, which the watch does not cover.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How long an earlier failure may stay in a status after its cause has been fixed.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Waiter<'a> {
    pub format: Format,
    pub is_any_new: bool,
    pub wait_timeout: &'a WaitTimeout,
    /// The namespace that a command uses if it has no `--namespace`.
    pub default_namespace: Option<&'a str>,
}

impl Waiter<'_> {
    pub async fn wait(&self, applied: &mut Applied) -> anyhow::Result<()> {
        let (name, namespace) =
            (&applied.name, applied.namespace.as_deref().filter(|it| Some(*it) != self.default_namespace));
        let mut hint = (applied.kind == "Service").then(|| format!("{name}: {}", logs::build_hint(name, namespace)));
        let mut pause = None;
        let mut observe = |state: &State| {
            pause = state.is_building().then(|| self.wait_timeout.pause());
            hint.take_if(|_| pause.is_some()).into_iter().for_each(output::print_stderr);
        };
        // An earlier failure may be one that another of the manifests has just fixed.
        if self.is_any_new && applied.action == "unchanged" && !applied.needs_reload {
            let recovery = watch_until(applied, |state| state.ready == Some(true), &mut observe);
            let _ = timeout_at(Instant::now() + RECOVERY_TIMEOUT, recovery).await;
        }
        watch_until(applied, |state| state.ready.is_some(), observe).await?;
        match &applied.state {
            Some(state) if state.ready == Some(true) && self.format == Format::Text => {
                output::print(format_args!("{}: {state}", applied.label))?
            }
            Some(state) => output::print_stderr(format_args!("{}: {state}", applied.label)),
            None => {}
        }
        if let Some(warning) = &applied.progress.warning {
            output::print_stderr(format_args!("warning: {}: {}", applied.label, output::one_line(warning)));
        }
        Ok(())
    }
}

pub async fn watch_until(
    applied: &mut Applied,
    is_final: impl Fn(&State) -> bool,
    mut observe: impl FnMut(&State),
) -> anyhow::Result<()> {
    let mut versions = pin!(watch_object(applied.api.clone(), &applied.name).default_backoff());
    let mut reported: Option<State> = None;
    loop {
        let has_finished = reported.as_ref().is_some_and(|reported| reported.ready.is_some());
        match timeout(if has_finished { POLL_INTERVAL } else { Duration::MAX }, versions.next()).await {
            Ok(Some(Ok(version))) => {
                let object = version.with_context(|| format!("{} {} was deleted", applied.kind, applied.name))?;
                reported = Some(state_of(&object, applied.is_plugin()));
            }
            // The watch starts again by itself.
            Ok(Some(Err(_))) => continue,
            Ok(None) => return Ok(()),
            Err(_) => {}
        }
        let Some(reported) = reported.clone() else { continue };
        let Some(state) =
            (if reported.ready.is_some() { check_traffic(applied, reported).await } else { Some(reported) })
        else {
            continue;
        };
        let state = applied.state.insert(state);
        observe(state);
        if is_final(state) {
            return Ok(());
        }
        if state.ready.is_none() {
            applied.progress.print_once(&applied.label, state);
        }
    }
}

fn state_of(object: &DynamicObject, is_plugin: bool) -> State {
    let status = &object.data["status"];
    let current = Status::deserialize(status).ok().filter(|_| !(is_plugin && reload::is_pending(object)));
    State::of(&object.metadata, current.as_ref(), status["url"].as_str())
}

/// `None` if the API has not answered.
async fn check_traffic(applied: &mut Applied, reported: State) -> Option<State> {
    let checker = TrafficChecker {
        client: &applied.api.clone().into_client(),
        namespace: applied.namespace.as_deref().unwrap_or_default(),
        are_failures_current: applied.progress.finished_at.get_or_insert_with(Instant::now).elapsed()
            > RECOVERY_TIMEOUT,
    };
    let state = match checker.check(&applied.kind, &applied.name).await {
        Ok(Some(checked)) => {
            applied.progress.warning = checked.warning;
            checked.state
        }
        Ok(None) => reported,
        Err(kube::Error::Api(refusal)) if refusal.code == 403 => {
            applied.progress.warning = Some(format!("cannot tell whether the traffic has moved: {}", refusal.message));
            reported
        }
        Err(_) => return None,
    };
    let may_recover = !checker.are_failures_current && names_missing_object(&applied.kind, &state);
    Some(if may_recover { State { ready: None, ..state } } else { state })
}

/// The controller may judge an object before it has seen, or made, another that was applied with it.
fn names_missing_object(kind: &str, state: &State) -> bool {
    let reasons: &[&str] = match kind {
        "Service" => &["Manual", "ConfigurationMissing"],
        "Route" => &["ConfigurationMissing", "RevisionMissing"],
        "DomainMapping" => &["ResolveFailed", "DomainClaimFailed", "BackendMissing", "CertificateMissing"],
        _ => &[],
    };
    state.ready == Some(false) && reasons.contains(&state.reason.as_str())
}
