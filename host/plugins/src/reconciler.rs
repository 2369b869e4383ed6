//! Keeps what each Plugin's source holds in use, with a task for each Plugin.

use std::{collections::HashMap, future::ready, sync::Arc, time::Duration};

use ebb_api::{
    config::PluginKeys,
    plugin::{Plugin, PluginSpec, Source},
    status::{Condition, HasConditions},
};
use ebb_kube::{Cluster, Key};
use ebb_net::Backoff;
use ebb_registry::{Failure, Provenance, Refusal};
use ebb_sandbox::Sandbox;
use futures::FutureExt;
use kube::ResourceExt;
use tokio::{task::JoinSet, time::timeout};

use crate::{
    approval::Approval,
    calls::Calls,
    disk_cache::DiskCache,
    installer::Installer,
    policies::STILL_LOADING,
    source::{Component, Request, SourceVersion, Sources, poll_interval},
    state::{Observed, PluginState, PluginStates},
    worlds::Worlds,
};

/// For a source that cannot be read. The source's poll interval also caps the delay.
const SOURCE_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));

/// What the tasks of all Plugins share.
pub struct Loader {
    pub cluster: Arc<Cluster>,
    pub worlds: Arc<Worlds>,
    pub calls: Arc<Calls>,
    pub states: PluginStates,
    sandbox: Sandbox,
    sources: Sources,
    disk_cache: DiskCache,
}

impl Loader {
    pub fn new(
        cluster: Arc<Cluster>,
        worlds: Worlds,
        sandbox: Sandbox,
        folder: Option<ebb_sandbox::CacheDir>,
    ) -> Arc<Self> {
        Arc::new(Self {
            sources: Sources::new(cluster.clone()),
            cluster,
            worlds: Arc::new(worlds),
            calls: Arc::default(),
            states: PluginStates::default(),
            sandbox,
            disk_cache: DiskCache(folder),
        })
    }

    /// Each Plugin has its own task, so that a slow registry or a long compilation delays no other Plugin.
    ///
    /// Panics if one of the tasks does, since that Plugin would otherwise never be loaded again.
    pub async fn run(self: &Arc<Self>) {
        let (mut changes, mut tasks, mut task_ids) = (self.cluster.plugins.changes(), JoinSet::new(), HashMap::new());
        loop {
            for plugin in self.cluster.plugins.all() {
                let spawn = |name: &String| tasks.spawn(Reconciler::new(self, name).run()).id();
                task_ids.entry(plugin.name_any()).or_insert_with_key(spawn);
            }
            tokio::select! {
                _ = changes.changed() => {}
                // A task ends when its Plugin is deleted, and by now there may be another Plugin of that name.
                Some(ended) = tasks.join_next_with_id() => match ended {
                    Ok((ended, ())) => task_ids.retain(|_, id| *id != ended),
                    Err(error) => {
                        let name = task_ids.iter().find(|(_, id)| **id == error.id()).map_or("", |(name, _)| name);
                        panic!("the task of the Plugin {name} has stopped: {error}");
                    }
                },
            }
        }
    }
}

struct Reconciler {
    loader: Arc<Loader>,
    name: String,
    installer: Installer,
    state: PluginState,
    /// What the source held when it was last read.
    source_version: Option<SourceVersion>,
    signing: Signing,
}

#[derive(Default)]
struct Signing {
    keys: PluginKeys,
    /// Why it is not known yet whether the component in use, which was loaded while no key was named, is signed.
    unverified: Option<String>,
    /// Why the keys do not allow the component that was in use before.
    revoked: Option<String>,
    /// The artifacts that were last read for `spec.source` and for `status.signedImage`.
    source: Option<Provenance>,
    previous: Option<Provenance>,
}

/// Trying again may help, as it does once a refused artifact is signed. That is not so for a broken component.
struct SourceUnreadable {
    /// How long a registry has asked to be left alone.
    retry_after: Duration,
}

impl Reconciler {
    fn new(loader: &Arc<Loader>, name: &str) -> Self {
        let installer =
            Installer::new(name.into(), loader.worlds.clone(), loader.calls.clone(), loader.sandbox.clone());
        Self {
            loader: loader.clone(),
            name: name.into(),
            installer,
            state: PluginState::default(),
            source_version: None,
            signing: Signing::default(),
        }
    }

    /// Ends once the Plugin has been deleted.
    async fn run(mut self) {
        let (cluster, key, mut backoff) = (self.loader.cluster.clone(), Key::new("", &self.name), SOURCE_BACKOFF);
        let (mut plugins, mut config_maps) = (cluster.plugins.changes(), cluster.config_maps.changes());
        let mut config = cluster.config.subscribe();
        while let Some(plugin) = cluster.plugins.get(&key) {
            if self.state.observed.uid.is_some() && self.state.observed.uid != plugin.metadata.uid {
                self.remove();
            }
            let keys = cluster.config().plugin_keys.clone();
            // Not cancelled by a change, or changing the Plugin again and again would keep a revoked component in use.
            self.apply_keys(&plugin, &keys).await;
            let keys_changed = config.wait_for(|config| config.plugin_keys != keys).map(drop);
            let (observed, source) = (Observed::of(&plugin), plugin.spec.source.as_ref());
            let plugin_changed = async {
                while cluster.plugins.get(&key).is_some_and(|plugin| Observed::of(&plugin) == observed) {
                    let _ = plugins.changed().await;
                }
            };
            let reconcile_and_wait = async {
                let mut delay = source.map_or(Duration::MAX, poll_interval);
                match self.reconcile(&plugin).await {
                    Ok(()) => backoff.reset(),
                    Err(SourceUnreadable { retry_after }) => delay = delay.min(backoff.next_delay()).max(retry_after),
                }
                let config_map_changed = async {
                    match source.is_some_and(|source| source.config_map.is_some()) {
                        true => drop(config_maps.changed().await),
                        false => std::future::pending().await,
                    }
                };
                let _ = timeout(delay, config_map_changed).await;
            };
            tokio::select! {
                biased;
                () = keys_changed => {}
                () = plugin_changed => {}
                () = reconcile_and_wait => {}
            }
        }
        self.remove();
    }

    /// Unloads the component in use unless the keys allow it.
    async fn apply_keys(&mut self, plugin: &Plugin, keys: &PluginKeys) {
        if self.signing.keys != *keys || self.signing.unverified.is_some() {
            (self.signing.keys, self.signing.unverified) = (keys.clone(), None);
            (self.source_version, self.state.source_error) = (None, None);
        }
        let in_use = self.installer.approval().zip(self.installer.source_digest());
        let Some((approval, digest)) = in_use.filter(|(approval, _)| approval.keys() != keys) else { return };
        let provenance = approval.provenance().cloned();
        match self.loader.sources.approve_kept(plugin.spec.source.as_ref(), keys, digest, provenance).await {
            Ok(approval) => {
                self.loader.disk_cache.write(&self.name, None, approval.provenance()).await;
                self.installer.renew_approval(approval);
                self.publish();
            }
            // An outage alone unloads nothing. But it must not save a component whose key has been removed.
            Err(error) if !error.is::<Refusal>() && !approval.keys().require_signature() => {
                self.signing.unverified = Some(format!("{error:#}"));
            }
            Err(error) => {
                self.installer.unload(&plugin.spec, &not_loaded(&self.name));
                let cause = format!("{error:#}");
                self.record(plugin, Err(error));
                self.signing.revoked = Some(cause);
            }
        }
    }

    async fn reconcile(&mut self, plugin: &Plugin) -> Result<(), SourceUnreadable> {
        let (observed, spec) = (Observed::of(plugin), &plugin.spec);
        if self.state.observed != observed {
            (self.source_version, self.state.source_error) = (None, None);
        }
        let Some(source) = &spec.source else {
            let outcome = self.installer.use_bundled(spec).await;
            self.record(plugin, outcome);
            return self
                .signing
                .unverified
                .is_none()
                .then_some(())
                .ok_or(SourceUnreadable { retry_after: Duration::ZERO });
        };
        if self.state.observed.uid.is_none() {
            self.restore(plugin).await;
        }

        let in_use = self.installer.source_digest();
        let cached = self.loader.disk_cache.read(&self.name, in_use);
        let (keys, seen) = (&self.signing.keys, self.source_version.as_ref());
        let request = Request { source, keys, seen, in_use, is_pinned: spec.digest.is_some() };
        let read = self.loader.sources.read(request, &mut self.signing.source, cached).await;
        if self.state.observed == observed && self.state.ready.is_true() && self.signing.unverified.is_none() {
            let outage = read.as_ref().err().filter(|error| !error.is::<Refusal>());
            self.state.source_error = outage.map(|error| format!("{error:#}"));
            self.publish();
        }
        let retry_after = read.as_ref().err().and_then(Failure::of).and_then(Failure::retry_after).unwrap_or_default();
        let (outcome, version) = match read {
            Ok(None) => return Ok(()),
            Err(_) if self.state.source_error.is_some() => return Err(SourceUnreadable { retry_after }),
            Ok(Some(Component { version, bytes, approval })) => {
                (self.load(spec, spec.digest.clone(), bytes, approval).await, Some(version))
            }
            Err(error) => (Err(error), None),
        };
        self.source_version = version;
        if outcome.is_err() {
            // A grant that has been taken away must go, even if the rest of the update is broken.
            let _ = self.installer.reconfigure(spec).await;
            if retry_after.is_zero() && self.load_signed_image(plugin, source).await.is_err() {
                self.source_version = None;
            }
        }
        self.record(plugin, outcome);
        let is_settled = self.source_version.is_some() && self.signing.unverified.is_none();
        is_settled.then_some(()).ok_or(SourceUnreadable { retry_after })
    }

    /// Puts the component from before a restart in use, so that nothing waits for the source.
    async fn restore(&mut self, plugin: &Plugin) {
        self.state.observed = Observed::of(plugin);
        self.state.ready = Condition::waiting("Loading", "Fetching and compiling the component.");
        self.installer.use_placeholder(plugin, STILL_LOADING);
        let digest = plugin.status.as_ref().and_then(|status| status.digest.as_deref());
        if let Some((digest, bytes)) = digest.zip(self.loader.disk_cache.read(&self.name, digest).await) {
            let (source, provenance) =
                (plugin.spec.source.as_ref(), self.loader.disk_cache.read_provenance(&self.name).await);
            match self.loader.sources.approve_kept(source, &self.signing.keys, digest, provenance).await {
                Ok(approval) => {
                    if self.load(&plugin.spec, None, bytes, approval).await.is_ok() && plugin.is_ready() {
                        self.state.ready = Condition::ok();
                    }
                }
                Err(error) => self.signing.revoked = Some(format!("{error:#}")),
            }
        }
        self.publish();
    }

    /// A controller in a new pod has no copy of the version from before a refused update, so it pulls that version.
    /// The status only says where to look: the signature is verified as any other.
    async fn load_signed_image(&mut self, plugin: &Plugin, source: &Source) -> anyhow::Result<()> {
        let image = plugin.status.as_ref().and_then(|status| status.signed_image.clone());
        let is_needed = self.signing.keys.require_signature() && self.installer.approval().is_none();
        let is_source = self.signing.source.as_ref().is_some_and(|source| Some(&source.image) == image.as_ref());
        if image.is_none() || !is_needed || is_source {
            return Ok(());
        }
        let source = &Source { image, pull_secrets: source.pull_secrets.clone(), ..Source::default() };
        let request = Request { source, keys: &self.signing.keys, seen: None, in_use: None, is_pinned: true };
        if let Some(Component { bytes, approval, .. }) =
            self.loader.sources.read(request, &mut self.signing.previous, ready(None)).await?
        {
            // If it refuses the new settings, another try would not help.
            let _ = self.load(&plugin.spec, None, bytes, approval).await;
        }
        Ok(())
    }

    async fn load(
        &mut self,
        spec: &PluginSpec,
        pin: Option<String>,
        bytes: Vec<u8>,
        approval: Approval,
    ) -> anyhow::Result<()> {
        let new_bytes = self.installer.load(spec, pin, bytes, approval).await?;
        (self.signing.unverified, self.signing.revoked) = (None, None);
        let provenance = self.installer.approval().and_then(Approval::provenance);
        self.loader.disk_cache.write(&self.name, new_bytes, provenance).await;
        Ok(())
    }

    fn record(&mut self, plugin: &Plugin, outcome: anyhow::Result<()>) {
        const STAYS: &str = "The version in status.digest stays in use";
        let Signing { unverified, revoked, .. } = &self.signing;
        let ready = match (outcome, self.installer.in_use(), unverified, revoked) {
            (Ok(()), ..) => Condition::ok(),
            (Err(_), Some(_), Some(cause), _) => {
                Condition::failed("NotVerified", format!("{STAYS} until its registry answers: {cause}"))
            }
            (Err(error), Some(_), ..) => Condition::failed("UpdateFailed", format!("{STAYS}: {error:#}")),
            (Err(error), None, _, Some(cause)) if !error.is::<Refusal>() => {
                Condition::failed("NotLoaded", format!("{error:#}. The version from before is not allowed: {cause}"))
            }
            (Err(error), None, ..) => Condition::failed("NotLoaded", format!("{error:#}")),
        };
        if ready != self.state.ready && ready.is_false() {
            tracing::warn!("Plugin {}: {}", self.name, ready.message);
            self.installer.use_placeholder(plugin, &not_loaded(&self.name));
        }
        (self.state.observed, self.state.ready) = (Observed::of(plugin), ready);
        self.publish();
    }

    fn remove(&mut self) {
        self.installer.uninstall();
        self.loader.disk_cache.remove(&self.name);
        self.loader.states.send_modify(|states| drop(states.remove(&self.name)));
        (self.state, self.source_version, self.signing) = Default::default();
    }

    fn publish(&mut self) {
        self.state.in_use = self.installer.in_use().cloned();
        let approval = self.installer.approval();
        self.state.signed_by = approval.map(|approval| approval.signers().to_vec()).unwrap_or_default();
        self.state.signed_image = approval.and_then(Approval::signed_image).map(Into::into);
        self.loader.states.send_if_modified(|states| {
            states.insert(self.name.clone(), self.state.clone()).as_ref() != Some(&self.state)
        });
    }
}

/// What the users of a Plugin are told.
fn not_loaded(name: &str) -> String {
    format!("it has not loaded; `kubectl describe plugin {name}` says why")
}
