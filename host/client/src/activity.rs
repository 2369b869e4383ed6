//! What `ebb up` prints while it runs: a line for each change of a Service's state, and of a revision's scale.

use std::{collections::HashMap, sync::Arc};

use ebb_api::{
    autoscaling::PodAutoscaler,
    serving::{Revision, Service},
};
use ebb_kube::{Key, Summaries};
use kube::{Client, runtime::watcher::Config};
use parking_lot::Mutex;
use tokio::{
    io::{self, AsyncWriteExt},
    sync::mpsc,
};

use crate::{logs, output::one_line, state::State};

/// While the output is not read, further lines are dropped.
const MAX_QUEUED_LINES: usize = 4096;

/// Never returns.
pub async fn print_activity(client: Client) {
    let (sender, mut lines) = mpsc::channel(MAX_QUEUED_LINES);
    let report = move |key: &Key, line: &str| drop(sender.try_send(format!("{key}: {line}\n")));
    let print = async {
        let mut output = io::stdout();
        while let Some(line) = lines.recv().await {
            // A server outlives whatever was reading its output.
            let _ = output.write_all(line.as_bytes()).await;
            let _ = output.flush().await;
        }
    };
    tokio::join!(watch_states(&client, report.clone()), watch_scales(&client, report), print);
}

async fn watch_states(client: &Client, report: impl Fn(&Key, &str) + Send + Sync + 'static) {
    let services = Summaries::new(state).on_change(move |key, old, new| match (old.and_then(Option::as_ref), new) {
        (old, Some(Some(new))) => {
            if new.is_building() && !old.is_some_and(State::is_building) {
                let namespace = Some(key.namespace.as_str()).filter(|namespace| *namespace != "default");
                report(key, &logs::build_hint(&key.name, namespace));
            }
            if old.is_none_or(|old| old.to_string() != new.to_string()) {
                report(key, &new.to_string());
            }
        }
        (_, Some(None)) => {}
        (_, None) => report(key, "deleted"),
    });
    services.watch(client, Config::default()).await;
}

async fn watch_scales(client: &Client, report: impl Fn(&Key, &str) + Clone + Send + Sync + 'static) {
    let report = move |key: &Key, (count, why): &(i32, String), unit: &str| {
        report(key, &format!("{count} {unit}{} {why}", if *count == 1 { "" } else { "s" }));
    };
    // A scale can arrive before the Revision that says what it counts.
    let waiting = Arc::new(Mutex::new(HashMap::new()));
    let (report_late, waited) = (report.clone(), waiting.clone());
    let revisions = Arc::new(Summaries::new(unit).on_change(move |key, _, new| {
        if let Some(Some(unit)) = new
            && let Some(scale) = waited.lock().remove(key)
        {
            report_late(key, &scale, unit);
        }
    }));
    let units = revisions.clone();
    let autoscalers = Summaries::new(scale).on_change(move |key, _, new| match (new, units.get(key).flatten()) {
        (Some(Some(scale)), Some(unit)) => report(key, scale, unit),
        (Some(Some(scale)), None) => drop(waiting.lock().insert(key.clone(), scale.clone())),
        _ => drop(waiting.lock().remove(key)),
    });
    tokio::join!(revisions.watch(client, Config::default()), autoscalers.watch(client, Config::default()));
}

/// What a revision's scale counts. `None` until it is decided where a Wasm revision runs.
fn unit(revision: &Revision) -> Option<&'static str> {
    let is_decided = !revision.spec.is_wasm() || revision.status.as_ref()?.isolation.is_some();
    is_decided.then_some(if revision.is_shared() { "instance" } else { "pod" })
}

/// `None` while there is nothing to say.
fn state(service: &Service) -> Option<State> {
    let status = service.status.as_ref()?;
    let state = State::of(&service.metadata, Some(&status.common), status.routing.url.as_deref());
    (state.ready.is_some() || state.is_building() || !state.message.is_empty()).then_some(state)
}

/// The count that is wanted, and the words that follow it.
fn scale(autoscaler: &PodAutoscaler) -> Option<(i32, String)> {
    let status = autoscaler.status.as_ref()?;
    let reason = one_line(status.reason.as_deref().unwrap_or_default());
    let standby = status.standby.as_ref().map(|it| format!(", and 1 in standby, {}", it.mode)).unwrap_or_default();
    Some((status.desired_scale?, format!("({reason}){standby}")))
}

#[cfg(test)]
mod tests {
    use ebb_testing::{FakeApi, settle};
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn scale_is_printed_once_it_is_known_what_it_counts() {
        let (api, (sender, lines)) = (FakeApi::new(), std::sync::mpsc::channel());
        let client = api.client();
        let report = move |key: &Key, line: &str| sender.send(format!("{}: {line}", key.name)).unwrap();
        tokio::spawn(async move { watch_scales(&client, report).await });

        for (name, spec) in [("container", json!({})), ("wasm", json!({"runtimeClassName": "wasm"}))] {
            let metadata = json!({"namespace": "team", "name": name});
            api.put(json!({
                "apiVersion": "serving.knative.dev/v1", "kind": "Revision", "metadata": metadata, "spec": spec,
            }));
            api.put(json!({
                "apiVersion": "autoscaling.internal.knative.dev/v1alpha1", "kind": "PodAutoscaler", "metadata": metadata,
                "spec": {}, "status": {"desiredScale": 1, "reason": "initial-scale"},
            }));
        }
        settle().await;
        assert_eq!(Vec::from_iter(lines.try_iter()), ["container: 1 pod (initial-scale)"]);

        api.patch("Revision", "team/wasm", json!({"status": {"isolation": "shared"}}));
        settle().await;
        assert_eq!(Vec::from_iter(lines.try_iter()), ["wasm: 1 instance (initial-scale)"]);
    }
}
