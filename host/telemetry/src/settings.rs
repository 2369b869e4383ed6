//! Follows the two config maps, and runs the exporters that they ask for. A deleted or invalid map changes nothing.

use std::sync::Arc;

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::{Config, LOGGING, Metrics, OBSERVABILITY, Observability, SAVED_SECRET, Saved},
};
use ebb_kube::{Cache, Key};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, runtime::watcher};
use tokio_util::task::AbortOnDropHandle;

use crate::{Role, Taps, Telemetry, logs, metrics::Group, otlp, outbox::Outbox, request_log};

pub async fn follow(client: Client, telemetry: Arc<Telemetry>) {
    let mut pushers = Vec::new();
    let levels = each_version(&client, LOGGING, |config| logs::set_levels(telemetry.identity.role, &config.logging));
    let exports = each_version(&client, OBSERVABILITY, |Config { observability: wanted, .. }| {
        if std::mem::replace(&mut *telemetry.settings.write(), wanted.clone()) != wanted {
            telemetry.switches.set(wanted.request_metrics != Metrics::Off, taps(&telemetry, &wanted));
            pushers =
                [Group::Requests, Group::System].into_iter().filter_map(|it| push(&telemetry, it, &wanted)).collect();
        }
    });
    telemetry.stop.run_until_cancelled(async { tokio::join!(levels, exports) }).await;
    telemetry.switches.set(true, Taps::default());
    for pusher in pushers {
        let _ = pusher.await;
    }
}

async fn each_version(client: &Client, name: &str, mut apply: impl FnMut(Config)) {
    let (maps, key) = (Cache::<ConfigMap>::default(), Key::new(SYSTEM_NAMESPACE, name));
    let mut changes = maps.changes();
    let read = async {
        maps.synced().await;
        let mut is_first = true;
        loop {
            changes.mark_unchanged();
            let wanted = match maps.get(&key) {
                Some(map) => own_values(client, &map).await,
                None => None,
            };
            let wanted = match wanted {
                None if is_first => saved(client).await.entries(name).and_then(|data| parse(name, data)),
                wanted => wanted,
            };
            wanted.into_iter().for_each(&mut apply);
            is_first = false;
            if changes.changed().await.is_err() {
                return;
            }
        }
    };
    let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
    tokio::join!(read, maps.watch_in(client, SYSTEM_NAMESPACE, only));
}

/// `None` if the map is invalid, or only stands in for a deleted one.
async fn own_values(client: &Client, map: &ConfigMap) -> Option<Config> {
    let data = map.data.clone().unwrap_or_default();
    if data.is_empty() && saved(client).await.is_placeholder(map) {
        return None;
    }
    parse(&map.name_any(), &data)
}

/// The controller says what is wrong with an invalid map.
fn parse(name: &str, data: &Entries) -> Option<Config> {
    Config::default().with_map(name, data).ok()
}

async fn saved(client: &Client) -> Saved {
    let secret = Api::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(SAVED_SECRET).await;
    let secret = secret.inspect_err(|error| tracing::warn!("cannot read the Secret {SAVED_SECRET}: {error}"));
    Saved::read(secret.ok().flatten().as_ref())
}

fn taps(telemetry: &Arc<Telemetry>, wanted: &Observability) -> Taps {
    if !has_requests(telemetry) {
        return Taps::default();
    }
    let spans = wanted.tracing.as_ref().map(|tracing| {
        let (outbox, spans) = Outbox::new(&telemetry.losses.traces);
        telemetry.exporters.spawn(otlp::export_spans(telemetry.clone(), tracing.to.clone(), spans));
        (outbox, tracing.rate)
    });
    let lines = wanted.request_log.as_ref().map(|log| {
        let (outbox, records) = Outbox::new(&telemetry.losses.request_log);
        telemetry.exporters.spawn(request_log::write(telemetry.clone(), log.format.clone(), records));
        (outbox, log.clone())
    });
    Taps { spans, lines }
}

fn push(telemetry: &Arc<Telemetry>, group: Group, wanted: &Observability) -> Option<AbortOnDropHandle<()>> {
    let Metrics::Pushed { to, every } = group.settings(wanted).clone() else { return None };
    let start = || AbortOnDropHandle::new(tokio::spawn(otlp::push_metrics(telemetry.clone(), group, to, every)));
    (group == Group::System || has_requests(telemetry)).then(start)
}

fn has_requests(telemetry: &Telemetry) -> bool {
    matches!(telemetry.identity.role, Role::Proxy | Role::Standalone)
}
