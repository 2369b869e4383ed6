//! The world `rollout`: rollout strategies.

use std::sync::Arc;

use anyhow::ensure;
use ebb_api::{Entries, plugin::PluginSpec, rollout::PARAMETER_PREFIX};
use ebb_rollout::bundled;
use ebb_sandbox::{
    Bundled, Compiled, Limits, Sandbox, World,
    rollout::{Decision, Fault, Observation, Settings, Strategy},
};

use crate::{
    calls::Callee,
    lazy::LazyCode,
    registry::{BlockingCheck, Registry, WorldHost},
};

pub type Strategies = Registry<RolloutHost>;

pub struct RolloutHost {
    sandbox: Sandbox,
}

impl RolloutHost {
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox }
    }
}

impl WorldHost for RolloutHost {
    type Plugin = StrategyPlugin;

    const WORLD: World = World::Rollout;
    const BUNDLED: &[Bundled] = bundled::STRATEGIES;

    fn bundled(&self, bundled: &'static Bundled, spec: &PluginSpec) -> Arc<StrategyPlugin> {
        let (sandbox, limits) = (self.sandbox.clone(), Self::limits(spec));
        let code = LazyCode::new(move || Strategy::load(&sandbox.named(bundled.name), bundled.component, limits));
        Arc::new(StrategyPlugin::new(bundled.name, spec, code))
    }

    fn load(&self, name: &str, spec: &PluginSpec, compiled: &Compiled) -> anyhow::Result<StrategyPlugin> {
        let strategy = compiled.strategy(Self::limits(spec))?;
        check_configuration(&strategy, &spec.configuration)?;
        Ok(StrategyPlugin::new(name, spec, LazyCode::ready(Ok(strategy))))
    }

    /// Also in place of a bundled strategy, which would misread the state of its replacement.
    fn placeholder(&self, name: &str, spec: &PluginSpec, cause: &str) -> Option<StrategyPlugin> {
        Some(StrategyPlugin::new(name, spec, LazyCode::ready(Err(cause.into()))))
    }

    fn check_bundled(&self, bundled: &'static Bundled, configuration: &Entries) -> Option<BlockingCheck> {
        let (sandbox, configuration) = (self.sandbox.clone(), Some(configuration.clone()).filter(|it| !it.is_empty())?);
        Some(Box::new(move || {
            check_configuration(&Strategy::load(&sandbox, bundled.component, Limits::POLICY)?, &configuration)
        }))
    }
}

/// A parameter that each Service must set is no fault of the configuration.
fn check_configuration(strategy: &Strategy, configuration: &Entries) -> anyhow::Result<()> {
    let settings = Settings { parameters: Vec::new(), configuration: configuration.clone().into_iter().collect() };
    let mut faults = strategy.configure(&settings)?;
    faults.retain(|fault| !fault.key.starts_with(PARAMETER_PREFIX));
    ensure!(faults.is_empty(), "it refuses its configuration: {}", ebb_policy::describe_faults(&faults));
    Ok(())
}

/// One strategy, with the operator's settings for it.
pub struct StrategyPlugin {
    pub callee: Callee,
    configuration: Entries,
    code: LazyCode<Strategy>,
}

impl StrategyPlugin {
    fn new(name: &str, spec: &PluginSpec, code: LazyCode<Strategy>) -> Self {
        let callee = Callee { name: name.into(), is_third_party: spec.source.is_some() };
        Self { callee, configuration: spec.configuration.clone(), code }
    }

    /// For a Service or a Route with these annotations.
    pub fn settings(&self, annotations: &Entries) -> Settings {
        let parameters = annotations.iter().filter(|(key, _)| key.starts_with(PARAMETER_PREFIX));
        Settings {
            parameters: parameters.map(|(key, value)| (key.clone(), value.clone())).collect(),
            configuration: self.configuration.clone().into_iter().collect(),
        }
    }

    /// Blocks.
    pub fn configure(&self, settings: &Settings) -> Result<Vec<Fault>, String> {
        self.code.get()?.configure(settings).map_err(|error| error.to_string())
    }

    /// Blocks.
    pub fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        ebb_rollout::decide(self.code.get()?, observation)
    }
}
