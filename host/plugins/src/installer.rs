//! Checks a component against its Plugin, and puts it in the registry of its world.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use ebb_api::plugin::{Plugin, PluginSpec};
use ebb_sandbox::{Bundled, Compiled, Sandbox, World};

use crate::{
    approval::Approval,
    calls::{Callee, Calls, Purpose},
    state::{Version, last_known_world},
    worlds::Worlds,
};

/// Owns one name in the registries. A failure leaves the last good component in use.
pub struct Installer {
    name: String,
    worlds: Arc<Worlds>,
    calls: Arc<Calls>,
    sandbox: Sandbox,
    in_use: Option<Version>,
    /// The component in use, unless that is a bundled one.
    compiled: Option<Arc<Compiled>>,
    /// Why `compiled` may run.
    approval: Option<Approval>,
    /// The spec from which the registry's entry was made.
    applied_spec: PluginSpec,
}

impl Installer {
    pub fn new(name: String, worlds: Arc<Worlds>, calls: Arc<Calls>, sandbox: Sandbox) -> Self {
        Self {
            name,
            worlds,
            calls,
            sandbox,
            in_use: None,
            compiled: None,
            approval: None,
            applied_spec: PluginSpec::default(),
        }
    }

    pub fn in_use(&self) -> Option<&Version> {
        self.in_use.as_ref()
    }

    /// The digest of the component in use, unless that is a bundled one.
    pub fn source_digest(&self) -> Option<&str> {
        self.compiled.as_ref().and(self.in_use()).map(|version| version.digest.as_str())
    }

    /// That of the component in use, unless that is a bundled one.
    pub fn approval(&self) -> Option<&Approval> {
        self.approval.as_ref()
    }

    /// For the component in use, after the keys have changed.
    pub fn renew_approval(&mut self, approval: Approval) {
        self.approval = Some(approval);
    }

    /// Returns the bytes if they are a new component. They must have the digest `pin`, if that is given.
    pub async fn load(
        &mut self,
        spec: &PluginSpec,
        pin: Option<String>,
        bytes: Vec<u8>,
        approval: Approval,
    ) -> anyhow::Result<Option<Vec<u8>>> {
        let (sandbox, current) = (self.sandbox.named(&self.name), self.current());
        let compile = move || {
            let digest = ebb_registry::digest(&bytes);
            let pin = pin.as_ref().unwrap_or(&digest);
            ensure!(*pin == digest, "the component has the digest {digest}, and spec.digest asks for {pin}");
            Ok(match current.filter(|(_, known)| *known == digest) {
                Some((compiled, _)) => (compiled, digest, None),
                None => (Arc::new(Compiled::new(&sandbox, &bytes)?), digest, Some(bytes)),
            })
        };
        let (compiled, digest, new_bytes) = self.calls.permit_to_compile(&self.name).await.run(compile).await??;
        self.install(spec, compiled, digest).await?;
        self.approval = Some(approval);
        Ok(new_bytes)
    }

    /// Applies a spec to the component in use, unless that is a bundled one.
    pub async fn reconfigure(&mut self, spec: &PluginSpec) -> anyhow::Result<()> {
        let Some((compiled, digest)) = self.current() else { return Ok(()) };
        self.install(spec, compiled, digest).await
    }

    /// The bundled plugin is in use afterwards even if the spec is wrong.
    pub async fn use_bundled(&mut self, spec: &PluginSpec) -> anyhow::Result<()> {
        let (world, bundled) = self.bundled().context("spec.source is missing, and no bundled plugin has this name")?;
        let registry = self.worlds.registry(world)?;
        let checked = match registry.check_bundled_configuration(bundled, &spec.configuration) {
            Some(check) => self.calls.permit_to_compile(&self.name).await.run(check).await?,
            None => Ok(()),
        };
        let mut spec = spec.clone();
        if checked.is_err() {
            spec.configuration.clone_from(&self.applied_spec.configuration);
        }
        if spec != self.applied_spec {
            registry.use_bundled(&self.name, &spec);
        }
        (self.in_use, self.compiled) = (Some(Version { world, digest: bundled.digest.into() }), None);
        (self.approval, self.applied_spec) = (None, spec);

        let is_pin_met = self.applied_spec.digest.as_ref().is_none_or(|pin| pin == bundled.digest);
        ensure!(is_pin_met, "a bundled plugin changes with ebb; remove spec.digest");
        registry.check_fields(&self.applied_spec).and(checked)
    }

    /// While nothing has loaded, holds the name, so that the Plugin's users are told the cause and its objects stay.
    pub fn use_placeholder(&mut self, plugin: &Plugin, cause: &str) {
        // A new Plugin is taken for a policy, so that admission does not refuse the Services that are applied with it.
        let world = last_known_world(plugin).or(self.bundled().is_none().then_some(World::Autoscaler));
        let registry = world.filter(|_| self.in_use.is_none()).and_then(|world| self.worlds.registry(world).ok());
        if registry.is_some_and(|registry| registry.use_placeholder(&self.name, &plugin.spec, cause)) {
            self.applied_spec = plugin.spec.clone();
        }
    }

    /// Stops using the component. The name is at no moment free, so the objects of an ingress class stay.
    pub fn unload(&mut self, spec: &PluginSpec, cause: &str) {
        let registry = self.in_use().and_then(|version| self.worlds.registry(version.world).ok());
        match registry.is_some_and(|registry| registry.use_placeholder(&self.name, spec, cause)) {
            true => (self.in_use, self.compiled, self.approval, self.applied_spec) = (None, None, None, spec.clone()),
            false => self.uninstall(),
        }
    }

    pub fn uninstall(&mut self) {
        self.worlds.reset(&self.name, None);
        (self.in_use, self.compiled, self.approval, self.applied_spec) = Default::default();
    }

    async fn install(&mut self, spec: &PluginSpec, compiled: Arc<Compiled>, digest: String) -> anyhow::Result<()> {
        let version = Version { world: compiled.world, digest };
        if self.in_use() == Some(&version) && self.applied_spec == *spec {
            return Ok(());
        }
        let own_world = self.in_use().map(|version| version.world).or(self.bundled().map(|(world, _)| world));
        if let Some(own_world) = own_world.filter(|world| *world != compiled.world) {
            let (own, new) = (own_world.name(), compiled.world.name());
            bail!("the component is of the world {new}, and this Plugin is of the world {own}; use another name");
        }
        let registry = self.worlds.registry(compiled.world)?.clone();
        registry.check_fields(spec)?;

        let callee = Callee { name: self.name.clone(), is_third_party: true };
        let prepare = {
            let (name, spec, compiled) = (self.name.clone(), spec.clone(), compiled.clone());
            move || registry.prepare(name, &spec, &compiled)
        };
        // A blocking call cannot be cancelled, so it must not commit: the spec may have been replaced by its end.
        let commit = self.calls.permit(Purpose::Loading, &callee, "").await.run(prepare).await??;
        commit();
        // The placeholder may be in another world.
        self.worlds.reset(&self.name, Some(compiled.world));
        (self.in_use, self.compiled, self.applied_spec) = (Some(version), Some(compiled), spec.clone());
        Ok(())
    }

    fn current(&self) -> Option<(Arc<Compiled>, String)> {
        self.compiled.clone().zip(self.source_digest().map(Into::into))
    }

    fn bundled(&self) -> Option<(World, &'static Bundled)> {
        self.worlds.bundled().find(|(_, bundled)| bundled.name == self.name)
    }
}
