//! Follows one Plugin and its source, and says how it stands.

mod swap;

use std::{sync::Arc, time::Duration};

use ebb_api::{
    plugin::{Plugin, PluginSpec, RELOAD, Source},
    status::{Condition, HasConditions},
};
use ebb_kube::Key;
use ebb_sandbox::{Compiled, World};
use kube::ResourceExt;
use tokio::{sync::watch, time::timeout};

use super::{Plugins, Standing, source::Mark};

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

    /// Ends once the Plugin has been deleted.
    pub async fn run(mut self, [mut plugins, mut maps]: [watch::Receiver<()>; 2]) {
        let (cluster, key) = (self.plugins.cluster.clone(), Key::new("", &self.name));
        let mut retry = FIRST_RETRY;
        loop {
            let Some(plugin) = cluster.plugins.get(&key) else { return self.forget() };
            let (subject, source) = (subject_of(&plugin), plugin.spec.source.as_ref());
            let mut pause = source.map_or(Duration::MAX, super::source::poll_interval);
            let replaced = async {
                while cluster.plugins.get(&key).as_deref().map(subject_of).unwrap_or_default() == subject {
                    let _ = plugins.changed().await;
                }
            };
            let follow = async {
                if self.follow(&plugin).await.is_err() {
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
    async fn follow(&mut self, plugin: &Plugin) -> Result<(), ()> {
        let subject = subject_of(plugin);
        if self.standing.subject.0.is_some() && self.standing.subject.0 != subject.0 {
            self.forget();
        }
        if self.standing.subject != subject {
            (self.mark, self.standing.outage) = (None, None);
        }
        let Some(source) = &plugin.spec.source else {
            let outcome = self.use_bundled(&plugin.spec).await;
            self.conclude(plugin, outcome);
            return Ok(());
        };
        if self.standing.subject.0.is_none() {
            self.start(plugin).await;
        }

        let fetched = self.fetch(source, &plugin.spec).await;
        if self.standing.subject == subject && self.standing.condition.is_true() {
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
        self.standing.condition = Condition::waiting("Loading", "Fetching and compiling the component.");
        self.stand_in(plugin, crate::policies::STILL_LOADING);
        let digest = plugin.status.as_ref().and_then(|status| status.digest.clone());
        if let Some(bytes) = self.plugins.shelf.take(&self.name, digest.as_deref()).await {
            let is_loaded = self.load(&plugin.spec, None, bytes).await.is_ok();
            if is_loaded && plugin.is_ready() {
                self.standing.condition = Condition::ok();
            }
        }
        self.publish();
    }

    async fn fetch(&self, source: &Source, spec: &PluginSpec) -> anyhow::Result<Option<(Mark, Vec<u8>)>> {
        let in_use = self.good.as_ref().map(|(_, digest)| digest.as_str());
        let kept = self.plugins.shelf.take(&self.name, in_use);
        self.plugins.sources.read(source, self.mark.as_ref(), in_use, spec.digest.as_deref(), kept).await
    }

    fn conclude(&mut self, plugin: &Plugin, outcome: anyhow::Result<()>) {
        let condition = outcome.as_ref().map_or_else(
            |error| match self.standing.in_use {
                Some(_) => {
                    Condition::failed("UpdateFailed", format!("The version in status.digest stays in use: {error:#}"))
                }
                None => Condition::failed("NotLoaded", format!("{error:#}")),
            },
            |()| Condition::ok(),
        );
        if condition != self.standing.condition && condition.is_false() {
            tracing::warn!("Plugin {}: {}", self.name, condition.message);
            self.stand_in(plugin, &format!("it has not loaded; `kubectl describe plugin {}` says why", self.name));
        }
        (self.standing.subject, self.standing.condition) = (subject_of(plugin), condition);
        self.publish();
    }

    fn forget(&mut self) {
        let Plugins { policies, classes, adapters, shelf, standings, .. } = &*self.plugins;
        policies.withdraw(&self.name);
        classes.install(&self.name, None);
        adapters.withdraw(&self.name);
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
}

pub fn subject_of(plugin: &Plugin) -> (Option<String>, Option<i64>, Option<String>) {
    (plugin.metadata.uid.clone(), plugin.metadata.generation, plugin.annotations().get(RELOAD).cloned())
}
