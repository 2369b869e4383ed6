//! The worlds, and components whose world is not known until they are compiled.

use wasmtime::component::Component;

use crate::{
    Error, Limits, Sandbox,
    autoscaler::Policy,
    bindings::{adapter, policy, strategy, translator},
    build::Adapter,
    component::{compile_plugin, exports, is_version_of, wrong_world},
    ingress::Translator,
    plugin::{Interface, Plugin},
    rollout::Strategy,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum World {
    Autoscaler,
    Rollout,
    Ingress,
    Build,
}

impl World {
    pub const ALL: [Self; 4] = [Self::Autoscaler, Self::Rollout, Self::Ingress, Self::Build];

    pub fn name(self) -> &'static str {
        match self {
            Self::Autoscaler => "autoscaler",
            Self::Rollout => "rollout",
            Self::Ingress => "ingress",
            Self::Build => "build",
        }
    }

    /// The interface that its components export, with the version.
    pub fn interface(self) -> &'static str {
        match self {
            Self::Autoscaler => policy::GuestIndices::NAME,
            Self::Rollout => strategy::GuestIndices::NAME,
            Self::Ingress => translator::GuestIndices::NAME,
            Self::Build => adapter::GuestIndices::NAME,
        }
    }

    pub fn default_limits(self) -> Limits {
        if matches!(self, Self::Autoscaler | Self::Rollout) { Limits::POLICY } else { Limits::TRANSLATION }
    }
}

pub struct Compiled {
    pub world: World,
    component: Component,
    sandbox: Sandbox,
}

pub enum AnyPlugin {
    Policy(Policy),
    Strategy(Strategy),
    Translator(Translator),
    Adapter(Adapter),
}

impl Compiled {
    pub fn new(sandbox: &Sandbox, bytes: &[u8]) -> Result<Self, Error> {
        let component = compile_plugin(sandbox, bytes)?;
        let exports = exports(&component);
        let world =
            World::ALL.into_iter().find(|world| exports.iter().any(|name| is_version_of(name, world.interface())));
        let world =
            world.ok_or_else(|| wrong_world("ebb:plugin's policy, strategy, translator or adapter", &exports))?;
        Ok(Self { world, component, sandbox: sandbox.clone() })
    }

    /// Checks that the component fits its world, and starts within `limits`. So do the methods for each world below.
    pub fn load(&self, limits: Limits) -> Result<AnyPlugin, Error> {
        match self.world {
            World::Autoscaler => self.policy(limits).map(AnyPlugin::Policy),
            World::Rollout => self.strategy(limits).map(AnyPlugin::Strategy),
            World::Ingress => self.translator(limits).map(AnyPlugin::Translator),
            World::Build => self.adapter(limits).map(AnyPlugin::Adapter),
        }
    }

    pub fn policy(&self, limits: Limits) -> Result<Policy, Error> {
        Plugin::link(&self.sandbox, &self.component, limits).map(Policy)
    }

    pub fn strategy(&self, limits: Limits) -> Result<Strategy, Error> {
        Plugin::link(&self.sandbox, &self.component, limits).map(Strategy)
    }

    pub fn translator(&self, limits: Limits) -> Result<Translator, Error> {
        Plugin::link(&self.sandbox, &self.component, limits).map(Translator)
    }

    pub fn adapter(&self, limits: Limits) -> Result<Adapter, Error> {
        Plugin::link(&self.sandbox, &self.component, limits).map(Adapter)
    }
}
