//! A Deployment's or a Job's pod, as this node runs it: the node does the helper's job, and serves a component itself.

use std::time::Duration;

use anyhow::Context;
use ebb_api::{pod::HELPER_CONTAINER, wasm};
use ebb_link::helper;
use ebb_runner::Component;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

pub struct Template {
    pub hash: String,
    pub spec: PodSpec,
    /// The settings of the helper container. A Job's pod has no helper.
    pub helper: Option<helper::Settings>,
    /// Whether it is a namespace's shared runner, which has no helper either.
    pub is_runner: bool,
    pub component: Option<wasm::Settings>,
    /// Kept while the Deployment exists, so that a cold start compiles nothing.
    pub compiled: OnceCell<Component>,
}

impl Template {
    pub fn of_deployment(hash: String, spec: &PodSpec) -> anyhow::Result<Self> {
        let mut spec = spec.clone();
        let helper = spec.containers.pop_if(|container| container.name == HELPER_CONTAINER);
        let runs_runner = |container: &Container| container.command.iter().flatten().eq(wasm::runner::COMMAND);
        if helper.is_none() && spec.containers.first().is_some_and(runs_runner) {
            return Ok(Self { hash, is_runner: true, ..Self::of_job(&spec) });
        }
        let helper = take_settings(&mut helper.context("it has no helper")?, helper::SETTINGS_VARIABLE)?;
        spec.containers.iter_mut().for_each(|container| container.lifecycle = None);

        let (mut component, first) = (None, spec.containers.first_mut().context("it has no container")?);
        if first.command.iter().flatten().eq(wasm::COMMAND) {
            let settings: &mut wasm::Settings = component.insert(take_settings(first, wasm::SETTINGS_VARIABLE)?);
            // Here no kernel limits the component.
            settings.cpu_millis = wasm::Settings::cpu_millis_of(first);
            (first.image, first.command) = (Some(settings.image.clone()), None);
            first.volume_mounts.iter_mut().for_each(|mounts| mounts.truncate(settings.folders.len()));
            let mounts = first.volume_mounts.clone().unwrap_or_default();
            let volumes = spec.volumes.iter_mut();
            volumes.for_each(|volumes| volumes.retain(|volume| mounts.iter().any(|mount| mount.name == volume.name)));
        }
        Ok(Self { hash, spec, helper: Some(helper), is_runner: false, component, compiled: OnceCell::new() })
    }

    pub fn of_job(spec: &PodSpec) -> Self {
        Self {
            hash: String::new(),
            spec: spec.clone(),
            helper: None,
            is_runner: false,
            component: None,
            compiled: OnceCell::new(),
        }
    }

    pub fn is_for_job(&self) -> bool {
        self.helper.is_none() && !self.is_runner
    }

    /// Otherwise the app is paused in standby, or never stands by. A component has no process to end.
    pub fn stops_in_standby(&self) -> bool {
        let standby = self.helper.as_ref().and_then(|helper| helper.standby.as_ref());
        self.component.is_none() && standby.is_some_and(|standby| standby.stops)
    }

    /// The container that takes requests comes first.
    pub fn containers(&self) -> Vec<&Container> {
        let mut containers: Vec<_> = self.spec.containers.iter().collect();
        containers.sort_by_key(|container| container.ports.iter().flatten().next().is_none());
        containers
    }

    pub fn grace_period(&self) -> Duration {
        Duration::from_secs(self.spec.termination_grace_period_seconds.unwrap_or(30).unsigned_abs())
    }
}

fn take_settings<T: DeserializeOwned>(container: &mut Container, name: &str) -> anyhow::Result<T> {
    let variable = container.env.get_or_insert_default().extract_if(.., |variable| variable.name == name).next();
    let json = variable.and_then(|variable| variable.value).with_context(|| format!("it lacks {name}"))?;
    Ok(serde_json::from_str(&json.replace("$$", "$"))?)
}
