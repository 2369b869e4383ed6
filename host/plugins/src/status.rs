//! Writes the Plugins' statuses, and creates a Plugin for each bundled plugin.

use ebb_api::{
    plugin::{Plugin, PluginSpec, PluginStatus, RELOAD},
    status::{Condition, ConditionStatus, HasConditions, READY},
};
use ebb_kube::{Key, queue::Queue};
use futures::TryFutureExt;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    reconciler::Loader,
    state::{Observed, PluginState},
};

pub async fn run(loader: &Loader) {
    const TASK: &str = "the Plugins' statuses";
    let queue = Queue::default();
    let feed = async {
        tokio::join!(
            queue.add_on_change(TASK, loader.states.subscribe()),
            queue.add_on_change(TASK, loader.cluster.plugins.changes()),
        );
    };
    queue.run(1, feed, |_| write_all(loader, Timestamp::now()).map_ok(|()| None)).await;
}

async fn write_all(loader: &Loader, now: Timestamp) -> anyhow::Result<()> {
    let plugins = &loader.cluster.plugins;
    for name in Vec::from_iter(loader.worlds.bundled().map(|(_, bundled)| bundled.name)) {
        if plugins.get(&Key::new("", name)).is_none() {
            match plugins.create(&Plugin::new(name, PluginSpec::default())).await {
                Ok(_) => {}
                Err(kube::Error::Api(refusal)) if refusal.code == 409 => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    for plugin in plugins.all() {
        let state = loader.states.borrow().get(&plugin.name_any()).cloned();
        if let Some(status) = state.and_then(|state| status(&plugin, state, now)) {
            plugins.update_status(&plugin, status).await?;
        }
    }
    Ok(())
}

/// `None` while this replica knows no more than the status says.
fn status(plugin: &Plugin, state: PluginState, now: Timestamp) -> Option<PluginStatus> {
    let is_loading = state.ready.status == ConditionStatus::Unknown;
    if state.observed != Observed::of(plugin) || (is_loading && plugin.ready().is_some()) {
        return None;
    }
    let mut status = plugin.cloned_status();
    status.source = Some(plugin.spec.source.as_ref().map_or("bundled".into(), ToString::to_string));
    match state.observed.reload {
        Some(value) => status.common.annotations.insert(RELOAD.into(), value),
        None => status.common.annotations.remove(RELOAD),
    };
    status.digest = state.in_use.as_ref().map(|version| version.digest.clone());
    status.signed_by = state.signed_by;
    if let Some(version) = state.in_use {
        status.signed_image = state.signed_image;
        (status.kind, status.interface) = (Some(version.world.name().into()), Some(version.world.interface().into()));
    }
    status.common.set_conditions(plugin.metadata.generation, [(READY, state.ready)], now);
    let unavailable = state.source_error.map(|cause| Condition::failed("SourceUnavailable", cause));
    status.common.set_info_condition("SourceAvailable", unavailable, now);
    Some(status)
}
