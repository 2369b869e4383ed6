//! What `ebb up` prints while it runs: a line for each change of a Service's state, and of a revision's scale.

use ebb_api::{autoscaling::PodAutoscaler, serving::Service};
use ebb_kube::{Cache, Key, Kind};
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
    let (services, autoscalers) = (Cache::default(), Cache::default());
    // First, so that the hint comes before the build's first line.
    let (hints, is_building) = (sender.clone(), |service: &Service| state(service).is_some_and(|it| it.is_building()));
    services.subscribe(move |old, new| {
        if let Some(key) = new.filter(|new| is_building(new) && !old.is_some_and(is_building)).map(Key::of) {
            let namespace = Some(key.namespace.as_str()).filter(|namespace| *namespace != "default");
            let _ = hints.try_send(format!("{key}: {}\n", logs::build_hint(&key.name, namespace)));
        }
    });
    print_changes(&services, sender.clone(), Some("deleted"), |service: &Service| {
        let state = state(service)?;
        (state.ready.is_some() || state.is_building() || !state.message.is_empty()).then(|| state.to_string())
    });
    print_changes(&autoscalers, sender, None, |autoscaler: &PodAutoscaler| {
        let status = autoscaler.status.as_ref()?;
        let pods = status.desired_scale?;
        let reason = one_line(status.reason.as_deref().unwrap_or_default());
        let standby = status.standby.as_ref().map(|it| format!(", and 1 in standby, {}", it.mode)).unwrap_or_default();
        Some(format!("{pods} pod{} ({reason}){standby}", if pods == 1 { "" } else { "s" }))
    });
    let print = async {
        let mut output = io::stdout();
        while let Some(line) = lines.recv().await {
            // A server outlives whatever was reading its output.
            let _ = output.write_all(line.as_bytes()).await;
            let _ = output.flush().await;
        }
    };
    tokio::join!(services.watch(&client, Config::default()), autoscalers.watch(&client, Config::default()), print);
}

fn state(service: &Service) -> Option<State> {
    let status = service.status.as_ref()?;
    Some(State::of(&service.metadata, Some(&status.common), status.routing.url.as_deref()))
}

fn print_changes<K: Kind>(
    cache: &Cache<K>,
    lines: mpsc::Sender<String>,
    on_delete: Option<&'static str>,
    describe: fn(&K) -> Option<String>,
) {
    cache.subscribe(move |old: Option<&K>, new| {
        let line = match new {
            Some(new) => describe(new).filter(|now| old.and_then(describe).as_ref() != Some(now)),
            None => on_delete.map(Into::into),
        };
        if let Some((object, line)) = new.or(old).zip(line) {
            let _ = lines.try_send(format!("{}: {line}\n", Key::of(object)));
        }
    });
}
