//! Checks a component against its Plugin, and puts it in use.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use ebb_api::{
    Entries,
    plugin::{Plugin, PluginSpec},
};
use ebb_sandbox::{AnyPlugin, Compiled, Limits, World, autoscaler::Policy};

use super::Keeper;
use crate::{Callee, Purpose, Version, adapters::Adapter, bundled, last_known_world};

impl Keeper {
    pub(super) async fn load(&mut self, spec: &PluginSpec, pin: Option<String>, bytes: Vec<u8>) -> anyhow::Result<()> {
        let (sandbox, good) = (self.plugins.sandbox.named(&self.name), self.good.clone());
        let compile = move || {
            let digest = ebb_registry::digest(&bytes);
            let pin = pin.as_ref().unwrap_or(&digest);
            ensure!(*pin == digest, "the component has the digest {digest}, and spec.digest asks for {pin}");
            Ok(match good.filter(|(_, known)| *known == digest) {
                Some((compiled, _)) => (compiled, digest, None),
                None => (Arc::new(Compiled::new(&sandbox, &bytes)?), digest, Some(bytes)),
            })
        };
        let (compiled, digest, fresh) = self.plugins.calls.permit_to_compile(&self.name).await.run(compile).await??;
        self.install(spec, compiled, digest).await?;
        if let Some(bytes) = fresh {
            self.plugins.shelf.put(&self.name, bytes).await;
        }
        Ok(())
    }

    pub(super) async fn install(
        &mut self,
        spec: &PluginSpec,
        compiled: Arc<Compiled>,
        digest: String,
    ) -> anyhow::Result<()> {
        let version = Version { world: compiled.world, digest: digest.clone() };
        if self.standing.in_use.as_ref() == Some(&version) && self.spec.as_ref() == Some(spec) {
            return Ok(());
        }
        if let Some(world) = self.world().filter(|world| *world != compiled.world) {
            let (was, is) = (world.name(), compiled.world.name());
            anyhow::bail!(
                "the component is of the world {is}, and this Plugin is of the world {was}; use another name"
            );
        }
        check_fields(spec, compiled.world)?;
        let (plugins, name, wanted, code) = (self.plugins.clone(), self.name.clone(), spec.clone(), compiled.clone());
        let callee = Callee { name: name.clone(), is_third_party: true };
        let permit = self.plugins.calls.permit(Purpose::Loading, &callee, "").await;
        // Only the checks run apart, so that a spec which has been replaced meanwhile takes no effect.
        let swap = permit.run(move || -> anyhow::Result<Box<dyn FnOnce() + Send>> {
            Ok(match code.load(limits(&wanted, code.world))? {
                AnyPlugin::Policy(policy) => {
                    accept(&policy, &wanted.configuration)?;
                    Box::new(move || plugins.policies.offer(&name, &wanted, Ok(Arc::new(policy))))
                }
                AnyPlugin::Translator(translator) => {
                    let class = plugins.classes.prepare(&name, &wanted, Ok(translator));
                    class.setup(&Default::default()).map_err(|condition| anyhow!(condition.message))?;
                    Box::new(move || plugins.classes.install(&name, Some(class)))
                }
                AnyPlugin::Adapter(plugin) => {
                    let adapter = Adapter::new(&name, &wanted.configuration, plugin)?;
                    Box::new(move || plugins.adapters.install(adapter))
                }
            })
        });
        swap.await??();
        if compiled.world != World::Autoscaler {
            self.plugins.policies.withdraw(&self.name);
        }
        self.announce(compiled.world);
        (self.standing.in_use, self.good, self.spec) = (Some(version), Some((compiled, digest)), Some(spec.clone()));
        Ok(())
    }

    pub(super) async fn use_bundled(&mut self, spec: &PluginSpec) -> anyhow::Result<()> {
        let version = self.bundled().context("spec.source is missing, and no bundled plugin has this name")?;
        let (mut spec, mut checked) = (spec.clone(), Ok(()));
        if let Some(component) = ebb_policy::bundled::component(&self.name).filter(|_| !spec.configuration.is_empty()) {
            let (sandbox, configuration) = (self.plugins.sandbox.clone(), spec.configuration.clone());
            let check = move || accept(&Policy::load(&sandbox, component, Limits::POLICY)?, &configuration);
            checked = self.plugins.calls.permit_to_compile(&self.name).await.run(check).await?;
        }
        if checked.is_err() {
            spec.configuration = self.spec.clone().unwrap_or_default().configuration;
        }
        let spec = &spec;
        let is_plain = *spec == PluginSpec::default();
        if self.spec.as_ref().map_or(!is_plain, |known| known != spec) {
            self.plugins.classes.install(&self.name, None);
            self.plugins.policies.offer_bundled(&self.name, spec, limits(spec, version.world));
            self.plugins.adapters.use_bundled(&self.name, &spec.configuration, limits(spec, version.world));
            self.announce(version.world);
        }
        let (world, is_pinned_otherwise) =
            (version.world, spec.digest.as_ref().is_some_and(|pin| *pin != version.digest));
        (self.standing.in_use, self.good, self.spec) = (Some(version), None, Some(spec.clone()));
        ensure!(!is_pinned_otherwise, "a bundled plugin changes with ebb; remove spec.digest");
        ensure!(is_plain || world != World::Ingress, "its settings are in its config map; leave the spec empty");
        check_fields(spec, world).and(checked)
    }

    /// While nothing has loaded, holds the name, so that its users are told why and its objects stay.
    pub(super) fn stand_in(&self, plugin: &Plugin, cause: &str) {
        match last_known_world(plugin) {
            _ if self.standing.in_use.is_some() => {}
            Some(World::Ingress) => {
                let class = self.plugins.classes.prepare(&self.name, &plugin.spec, Err(cause.into()));
                self.plugins.classes.install(&self.name, Some(class));
                self.announce(World::Ingress);
            }
            Some(World::Autoscaler) | None if self.bundled().is_none() => {
                self.plugins.policies.offer(&self.name, &plugin.spec, Err(cause.into()));
                self.announce(World::Autoscaler);
            }
            _ => {}
        }
    }

    fn bundled(&self) -> Option<Version> {
        bundled().find(|(name, _)| *name == self.name).map(|(_, version)| version)
    }

    fn world(&self) -> Option<World> {
        self.standing.in_use.clone().or_else(|| self.bundled()).map(|version| version.world)
    }
}

/// Admission cannot, since it does not know the world.
fn check_fields(spec: &PluginSpec, world: World) -> anyhow::Result<()> {
    ensure!(spec.grants.is_empty() || world == World::Ingress, "only an ingress plugin has grants; remove spec.grants");
    ensure!(
        spec.metric_endpoints.is_empty() || world == World::Autoscaler,
        "only a policy reads metrics; remove spec.metricEndpoints"
    );
    Ok(())
}

fn accept(policy: &Policy, configuration: &Entries) -> anyhow::Result<()> {
    let faults = ebb_policy::check_configuration(policy, configuration)?;
    ensure!(faults.is_empty(), "it refuses its configuration: {}", ebb_policy::describe_faults(&faults));
    Ok(())
}

fn limits(spec: &PluginSpec, world: World) -> Limits {
    let usual = world.default_limits();
    let memory_bytes = spec.limits.memory_bytes().unwrap_or(usual.memory_bytes);
    Limits { memory_bytes, time: spec.limits.time().unwrap_or(usual.time), ..usual }
}
