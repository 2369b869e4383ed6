//! What `ebb up` prints while it runs: a line for each change of a Service's state, and of a revision's scale.

use std::sync::Arc;

use ebb_api::{
    autoscaling::PodAutoscaler,
    serving::{Revision, Service},
};
use ebb_kube::{Key, Summaries};
use kube::{Client, runtime::watcher::Config};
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
    let report_state = report.clone();
    let services = Summaries::new(state).on_change(move |key, old, new| match (old.and_then(Option::as_ref), new) {
        (old, Some(Some(new))) => {
            if new.is_building() && !old.is_some_and(State::is_building) {
                let namespace = Some(key.namespace.as_str()).filter(|namespace| *namespace != "default");
                report_state(key, &logs::build_hint(&key.name, namespace));
            }
            if old.is_none_or(|old| old.to_string() != new.to_string()) {
                report_state(key, &new.to_string());
            }
        }
        (_, Some(None)) => {}
        (_, None) => report_state(key, "deleted"),
    });
    let is_shared = Arc::new(Summaries::new(Revision::is_shared));
    let revisions = is_shared.clone();
    let autoscalers = Summaries::new(scale).on_change(move |key, _, new| {
        if let Some(Some((count, why))) = new {
            let unit = if is_shared.get(key) == Some(true) { "instance" } else { "pod" };
            report(key, &format!("{count} {unit}{} {why}", if *count == 1 { "" } else { "s" }));
        }
    });
    let print = async {
        let mut output = io::stdout();
        while let Some(line) = lines.recv().await {
            // A server outlives whatever was reading its output.
            let _ = output.write_all(line.as_bytes()).await;
            let _ = output.flush().await;
        }
    };
    let all = Config::default;
    tokio::join!(
        services.watch(&client, all()),
        revisions.watch(&client, all()),
        autoscalers.watch(&client, all()),
        print
    );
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
