//! Watches an applied object, and says what it is waiting for.

use std::{collections::HashSet, pin::pin, time::Duration};

use anyhow::Context;
use ebb_api::status::Status;
use futures::StreamExt;
use kube::{
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::{Applied, MENDING, reload, traffic::Reviewer};
use crate::{output, state::State};

/// How often to look again while the wait is for another object, which the watch does not cover.
const POLL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Progress {
    /// A status goes back and forth between its reasons, and each is told once.
    told: HashSet<String>,
    /// When the object's own status first had an outcome.
    concluded: Option<Instant>,
    pub note: Option<String>,
}

impl Progress {
    fn tell(&mut self, name: &str, state: &State) {
        let line = state.to_string();
        // Only for the first line is it news that there is a wait.
        if (self.told.is_empty() || line != state.word()) && !self.told.contains(&line) {
            output::remark(format_args!("{name}: {line}"));
            self.told.insert(line);
        }
    }
}

pub(super) async fn follow(
    applied: &mut Applied,
    is_final: impl Fn(&State) -> bool,
    mut observe: impl FnMut(&State),
) -> anyhow::Result<()> {
    let mut versions = pin!(watch_object(applied.api.clone(), &applied.name).default_backoff());
    let mut own: Option<State> = None;
    loop {
        let is_concluded = own.as_ref().is_some_and(|own| own.ready.is_some());
        match timeout(if is_concluded { POLL } else { Duration::MAX }, versions.next()).await {
            Ok(Some(Ok(version))) => {
                let object = version.with_context(|| format!("{} {} was deleted", applied.kind, applied.name))?;
                own = Some(state_of(&object, applied.is_plugin()));
            }
            // The watch starts again by itself.
            Ok(Some(Err(_))) => continue,
            Ok(None) => return Ok(()),
            Err(_) => {}
        }
        let Some(own) = own.clone() else { continue };
        let Some(state) = (if own.ready.is_some() { confirm(applied, own).await } else { Some(own) }) else { continue };
        let state = applied.state.insert(state);
        observe(state);
        if is_final(state) {
            return Ok(());
        }
        if state.ready.is_none() {
            applied.progress.tell(&applied.label, state);
        }
    }
}

fn state_of(object: &DynamicObject, is_plugin: bool) -> State {
    let status = &object.data["status"];
    let current = Status::deserialize(status).ok().filter(|_| !(is_plugin && reload::is_pending(object)));
    State::of(&object.metadata, current.as_ref(), status["url"].as_str())
}

/// `None` if the API has not answered.
async fn confirm(applied: &mut Applied, own: State) -> Option<State> {
    let reviewer = Reviewer {
        client: &applied.api.clone().into_client(),
        namespace: applied.namespace.as_deref().unwrap_or_default(),
        are_failures_current: applied.progress.concluded.get_or_insert_with(Instant::now).elapsed() > MENDING,
    };
    match reviewer.review(&applied.kind, &applied.name).await {
        Ok(Some(review)) => {
            applied.progress.note = review.note;
            Some(review.state)
        }
        Ok(None) => Some(own),
        Err(kube::Error::Api(refusal)) if refusal.code == 403 => {
            applied.progress.note = Some(format!("cannot tell whether the traffic has moved: {}", refusal.message));
            Some(own)
        }
        Err(_) => None,
    }
}
