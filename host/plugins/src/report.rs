//! Writes the Plugins' statuses, and gives each bundled plugin a resource.

use std::time::Duration;

use ebb_api::{
    plugin::{Plugin, PluginSpec, RELOAD},
    status::{Condition, HasConditions, READY},
};
use ebb_kube::Key;
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::sleep;

use super::{Plugins, bundled, keeper::subject_of};

const RETRY: Duration = Duration::from_secs(2);

impl Plugins {
    /// For as long as this replica leads.
    pub async fn lead(&self) {
        // Every change of a Plugin's spec, and its deletion, changes its standing.
        let mut standings = self.standings.subscribe();
        loop {
            match self.report().await {
                Ok(()) => drop(standings.changed().await),
                Err(error) => {
                    tracing::warn!("cannot write the Plugins: {error:#}");
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn report(&self) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        for (name, _) in bundled().filter(|(name, _)| cluster.plugins.get(&Key::new("", *name)).is_none()) {
            match cluster.plugins.create(&Plugin::new(name, PluginSpec::default())).await {
                Ok(_) => {}
                Err(kube::Error::Api(refusal)) if refusal.code == 409 => {}
                Err(error) => return Err(error.into()),
            }
        }
        for plugin in cluster.plugins.all() {
            let standing = self.standings.borrow().get(&plugin.name_any()).cloned();
            let Some(standing) = standing.filter(|standing| standing.subject == subject_of(&plugin)) else { continue };
            let is_loading = !standing.condition.is_true() && !standing.condition.is_false();
            if is_loading && plugin.ready().is_some() {
                continue;
            }
            let mut status = plugin.next_status();
            status.source = Some(plugin.spec.source.as_ref().map_or("bundled".into(), ToString::to_string));
            match standing.subject.2 {
                Some(value) => status.common.annotations.insert(RELOAD.into(), value),
                None => status.common.annotations.remove(RELOAD),
            };
            status.digest = standing.in_use.as_ref().map(|version| version.digest.clone());
            if let Some(version) = standing.in_use {
                (status.kind, status.interface) =
                    (Some(version.world.name().into()), Some(version.world.interface().into()));
            }
            status.common.set_conditions(plugin.metadata.generation, [(READY, standing.condition)], Timestamp::now());
            let outage = standing.outage.map(|cause| Condition::failed("SourceUnavailable", cause));
            status.common.set_info_condition("SourceAvailable", outage, Timestamp::now());
            cluster.plugins.update_status(&plugin, status).await?;
        }
        Ok(())
    }
}
