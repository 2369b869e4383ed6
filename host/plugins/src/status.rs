//! Writes the Plugins' statuses, and creates a Plugin for each bundled plugin.

use std::time::Duration;

use ebb_api::{
    plugin::{Plugin, PluginSpec, PluginStatus, RELOAD},
    status::{Condition, ConditionStatus, HasConditions, READY},
};
use ebb_kube::Key;
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::sleep;

use crate::{
    reconciler::Loader,
    state::{Observed, PluginState},
};

const WRITE_RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub async fn run(loader: &Loader) {
    let (mut states, mut plugins) = (loader.states.subscribe(), loader.cluster.plugins.changes());
    loop {
        match write_all(loader, Timestamp::now()).await {
            Ok(()) => tokio::select! {
                _ = states.changed() => {}
                _ = plugins.changed() => {}
            },
            Err(error) => {
                tracing::warn!("cannot write the Plugins: {error:#}");
                sleep(WRITE_RETRY_INTERVAL).await;
            }
        }
    }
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
    if let Some(version) = state.in_use {
        (status.kind, status.interface) = (Some(version.world.name().into()), Some(version.world.interface().into()));
    }
    status.common.set_conditions(plugin.metadata.generation, [(READY, state.ready)], now);
    let unavailable = state.source_error.map(|cause| Condition::failed("SourceUnavailable", cause));
    status.common.set_info_condition("SourceAvailable", unavailable, now);
    Some(status)
}
