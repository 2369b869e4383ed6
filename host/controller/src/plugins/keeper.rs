//! Keeps the right version of one Plugin in use.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use ebb_api::{
    plugin::{Plugin, PluginSpec, Source},
    status::{Reported, Verdict},
};
use ebb_cache::Key;
use ebb_sandbox::{AnyPlugin, Compiled, Limits, World};
use tokio::{sync::watch, task::spawn_blocking, time::timeout};

use super::{Plugins, Standing, Version, bundled, last_known_world, source::Mark};

const FIRST_RETRY: Duration = Duration::from_secs(1);

pub struct Keeper {
    plugins: Arc<Plugins>,
    name: String,
    standing: Standing,
    /// The component in use unless that is a bundled one, and its digest.
    good: Option<(Arc<Compiled>, String)>,
    /// What the source held when it was last read.
    mark: Option<Mark>,
    /// The spec that the plugin in use was set up with.
    spec: Option<PluginSpec>,
}

impl Keeper {
    pub fn new(plugins: Arc<Plugins>, name: String) -> Self {
        Self { plugins, name, standing: Standing::default(), good: None, mark: None, spec: None }
    }

    pub async fn run(mut self, [mut plugins, mut maps]: [watch::Receiver<()>; 2]) {
        let (cluster, key) = (self.plugins.cluster.clone(), Key::new("", &self.name));
        let mut retry = FIRST_RETRY;
        loop {
            let plugin = cluster.plugins.get(&key);
            let subject = plugin.as_deref().map(subject_of).unwrap_or_default();
            let source = plugin.as_ref().and_then(|plugin| plugin.spec.source.as_ref());
            let mut pause = source.map_or(Duration::MAX, super::source::poll_interval);
            let replaced = async {
                while cluster.plugins.get(&key).as_deref().map(subject_of).unwrap_or_default() == subject {
                    let _ = plugins.changed().await;
                }
            };
            let follow = async {
                if self.follow(plugin.as_deref()).await.is_err() {
                    (pause, retry) = (pause.min(retry), pause.min(retry.saturating_mul(2)));
                } else {
                    retry = FIRST_RETRY;
                }
                let map_changed = async {
                    match source.is_some_and(|source| source.config_map.is_some()) {
                        true => drop(maps.changed().await),
                        false => std::future::pending().await,
                    }
                };
                let _ = timeout(pause, map_changed).await;
            };
            tokio::select! {
                () = replaced => {}
                () = follow => {}
            }
        }
    }

    /// Fails if the source could not be read, which another try may mend.
    async fn follow(&mut self, plugin: Option<&Plugin>) -> Result<(), ()> {
        let subject = plugin.map(subject_of).unwrap_or_default();
        if self.standing.subject.0.is_some() && self.standing.subject.0 != subject.0 {
            self.forget();
        }
        let Some(plugin) = plugin else { return Ok(()) };
        if self.standing.subject != subject {
            (self.mark, self.standing.outage) = (None, None);
        }
        let Some(source) = &plugin.spec.source else {
            let outcome = self.use_bundled(&plugin.spec);
            self.conclude(plugin, outcome);
            return Ok(());
        };
        if self.standing.subject.0.is_none() {
            self.start(plugin).await;
        }

        let fetched = self.fetch(source, &plugin.spec).await;
        if self.standing.subject == subject && self.standing.verdict.is_true() {
            self.standing.outage = fetched.as_ref().err().map(|error| format!("{error:#}"));
            self.publish();
        }
        let (outcome, is_read) = match fetched {
            Ok(None) => return Ok(()),
            Err(_) if self.standing.outage.is_some() => return Err(()),
            Ok(Some((mark, bytes))) => {
                let outcome = self.load(&plugin.spec, plugin.spec.digest.clone(), bytes).await;
                self.mark = Some(mark);
                (outcome, Ok(()))
            }
            Err(error) => {
                self.mark = None;
                (Err(error), Err(()))
            }
        };
        // A grant that has been taken away must go, even if the rest of the update is broken.
        if let Some((compiled, digest)) = self.good.clone().filter(|_| outcome.is_err()) {
            let _ = self.install(&plugin.spec, compiled, digest).await;
        }
        self.conclude(plugin, outcome);
        is_read
    }

    /// Puts the component from before a restart in use, so that nothing waits for the source.
    async fn start(&mut self, plugin: &Plugin) {
        self.standing.subject = subject_of(plugin);
        self.standing.verdict = Verdict::waiting("Loading", "Fetching and compiling the component.");
        self.stand_in(plugin, "it is still loading");
        let digest = plugin.status.as_ref().and_then(|status| status.digest.clone());
        if let Some(bytes) = self.plugins.shelf.take(&self.name, digest.as_deref()).await {
            let is_loaded = self.load(&plugin.spec, None, bytes).await.is_ok();
            if is_loaded && plugin.is_ready() {
                self.standing.verdict = Verdict::good();
            }
        }
        self.publish();
    }

    async fn fetch(&self, source: &Source, spec: &PluginSpec) -> anyhow::Result<Option<(Mark, Vec<u8>)>> {
        let in_use = self.good.as_ref().map(|(_, digest)| digest.as_str());
        let kept = self.plugins.shelf.take(&self.name, in_use);
        self.plugins.sources.read(source, self.mark.as_ref(), in_use, spec.digest.as_deref(), kept).await
    }

    async fn load(&mut self, spec: &PluginSpec, pin: Option<String>, bytes: Vec<u8>) -> anyhow::Result<()> {
        let (sandbox, good) = (self.plugins.sandbox.clone(), self.good.clone());
        let (compiled, digest, fresh) = spawn_blocking(move || {
            let digest = ebb_registry::digest(&bytes);
            let pin = pin.as_ref().unwrap_or(&digest);
            ensure!(*pin == digest, "the component has the digest {digest}, and spec.digest asks for {pin}");
            Ok(match good.filter(|(_, known)| *known == digest) {
                Some((compiled, _)) => (compiled, digest, None),
                None => (Arc::new(Compiled::new(&sandbox, &bytes)?), digest, Some(bytes)),
            })
        })
        .await??;
        self.install(spec, compiled, digest).await?;
        if let Some(bytes) = fresh {
            self.plugins.shelf.put(&self.name, bytes).await;
        }
        Ok(())
    }

    async fn install(&mut self, spec: &PluginSpec, compiled: Arc<Compiled>, digest: String) -> anyhow::Result<()> {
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
        let (plugins, name, wanted, code) = (self.plugins.clone(), self.name.clone(), spec.clone(), compiled.clone());
        // Only the checks run apart, so that a spec which has been replaced meanwhile takes no effect.
        let swap = spawn_blocking(move || -> anyhow::Result<Box<dyn FnOnce() + Send>> {
            Ok(match code.load(limits(&wanted, code.world))? {
                AnyPlugin::Policy(policy) => {
                    let config = ebb_api::config::Config::default().autoscaler;
                    let settings = ebb_scaling::settings(&config, &wanted.configuration, &Default::default(), 0);
                    let mut faults = policy.configure(&settings)?.err().unwrap_or_default();
                    faults.retain(|fault| wanted.configuration.contains_key(&fault.key));
                    ensure!(
                        faults.is_empty(),
                        "it refuses its configuration: {}",
                        ebb_scaling::describe_faults(&faults)
                    );
                    Box::new(move || plugins.policies.offer(&name, &wanted, Ok(Arc::new(policy))))
                }
                AnyPlugin::Translator(translator) => {
                    let class = plugins.classes.prepare(&name, &wanted, Ok(translator));
                    class.setup(&Default::default()).map_err(|verdict| anyhow!(verdict.message))?;
                    Box::new(move || plugins.classes.install(&name, Some(class)))
                }
                AnyPlugin::Adapter(_) => Box::new(|| ()),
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

    fn use_bundled(&mut self, spec: &PluginSpec) -> anyhow::Result<()> {
        let version = self.bundled().context("spec.source is missing, and no bundled plugin has this name")?;
        let is_plain = *spec == PluginSpec::default();
        if self.spec.as_ref().map_or(!is_plain, |known| known != spec) {
            self.plugins.classes.install(&self.name, None);
            self.plugins.policies.offer_bundled(&self.name, spec, limits(spec, version.world));
            self.announce(version.world);
        }
        let (world, is_pinned_otherwise) =
            (version.world, spec.digest.as_ref().is_some_and(|pin| *pin != version.digest));
        (self.standing.in_use, self.good, self.spec) = (Some(version), None, Some(spec.clone()));
        ensure!(!is_pinned_otherwise, "a bundled plugin changes with ebb; remove spec.digest");
        ensure!(is_plain || world == World::Autoscaler, "its settings are in its config map; leave the spec empty");
        Ok(())
    }

    /// While nothing has loaded, holds the name, so that its users are told why and its objects stay.
    fn stand_in(&self, plugin: &Plugin, cause: &str) {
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

    fn conclude(&mut self, plugin: &Plugin, outcome: anyhow::Result<()>) {
        let verdict = outcome.as_ref().map_or_else(
            |error| match self.standing.in_use {
                Some(_) => {
                    Verdict::failed("UpdateFailed", format!("The version in status.digest stays in use: {error:#}"))
                }
                None => Verdict::failed("NotLoaded", format!("{error:#}")),
            },
            |()| Verdict::good(),
        );
        if verdict != self.standing.verdict && verdict.is_false() {
            tracing::warn!("Plugin {}: {}", self.name, verdict.message);
            self.stand_in(plugin, &format!("it has not loaded; `kubectl describe plugin {}` says why", self.name));
        }
        (self.standing.subject, self.standing.verdict) = (subject_of(plugin), verdict);
        self.publish();
    }

    fn forget(&mut self) {
        let Plugins { policies, classes, shelf, standings, .. } = &*self.plugins;
        policies.withdraw(&self.name);
        classes.install(&self.name, None);
        shelf.remove(&self.name);
        standings.send_modify(|standings| drop(standings.remove(&self.name)));
        World::ALL.into_iter().for_each(|world| self.announce(world));
        *self = Self::new(self.plugins.clone(), self.name.clone());
    }

    fn publish(&self) {
        self.plugins.standings.send_if_modified(|standings| {
            standings.insert(self.name.clone(), self.standing.clone()).as_ref() != Some(&self.standing)
        });
    }

    fn announce(&self, world: World) {
        match world {
            World::Autoscaler => self.plugins.policy_swaps.send_replace(()),
            World::Ingress => self.plugins.class_swaps.send_replace(()),
            World::Build => {}
        }
    }

    fn bundled(&self) -> Option<Version> {
        bundled().find(|(name, _)| *name == self.name).map(|(_, version)| version)
    }

    fn world(&self) -> Option<World> {
        self.standing.in_use.clone().or_else(|| self.bundled()).map(|version| version.world)
    }
}

pub fn subject_of(plugin: &Plugin) -> (Option<String>, Option<i64>) {
    (plugin.metadata.uid.clone(), plugin.metadata.generation)
}

fn limits(spec: &PluginSpec, world: World) -> Limits {
    let usual = world.default_limits();
    let memory_bytes = spec.limits.memory_bytes().unwrap_or(usual.memory_bytes);
    Limits { memory_bytes, time: spec.limits.time().unwrap_or(usual.time), ..usual }
}
