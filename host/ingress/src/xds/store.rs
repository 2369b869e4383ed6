//! The xDS resources of each class, merged from what the plugin returned for each KIngress.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use ebb_api::ingress::Ingress;
use ebb_kube::Key;
use ebb_plugins::classes::Setup;
use ebb_sandbox::ingress::XdsResource;
use parking_lot::Mutex;
use tokio::sync::watch;

/// The resources of one type, by name.
pub type Resources = BTreeMap<String, Arc<[u8]>>;

#[derive(Default)]
pub struct XdsStore {
    /// By class.
    tables: Mutex<HashMap<String, Table>>,
    changes: watch::Sender<()>,
    /// The KIngresses that existed at the start and have not been translated yet, each with its classes.
    /// `None` until they are known.
    untranslated: watch::Sender<Option<HashMap<Key, Vec<String>>>>,
}

#[derive(Default)]
struct Table {
    setup: Option<Arc<Setup>>,
    /// By KIngress, each with the `version` at which it was set. The resources of the class itself are under `None`.
    parts: BTreeMap<Option<Key>, (u64, Vec<XdsResource>)>,
    version: u64,
    /// A cache of [`Self::merge`], by type.
    merged: HashMap<String, Arc<Resources>>,
    /// By type: why an Envoy rejected the last response.
    rejections: BTreeMap<String, String>,
}

impl Table {
    /// Returns whether anything has changed.
    fn set(&mut self, owner: Option<Key>, resources: Vec<XdsResource>) -> bool {
        if self.parts.get(&owner).map_or(&[][..], |(_, known)| known) == resources {
            return false;
        }
        self.version += 1;
        self.merged.clear();
        match resources.is_empty() {
            true => self.parts.remove(&owner),
            false => self.parts.insert(owner, (self.version, resources)),
        };
        true
    }

    /// Each resource is the base that was set last, with the additions of every KIngress.
    fn merge(&self, type_url: &str) -> Resources {
        let mut found = BTreeMap::<&str, (u64, &[u8], Vec<&[u8]>)>::new();
        for (version, resources) in self.parts.values() {
            for resource in resources.iter().filter(|resource| resource.type_url == type_url) {
                let (latest, base, additions) = found.entry(&resource.name).or_default();
                if version > latest {
                    (*latest, *base) = (*version, &resource.protobuf);
                }
                additions.push(&resource.addition);
            }
        }
        // In protobuf, one message after another reads as the two merged.
        found
            .into_iter()
            .map(|(name, (_, base, additions))| (name.into(), [base, &additions.concat()].concat().into()))
            .collect()
    }
}

impl XdsStore {
    /// Names the KIngresses that exist at the start. An Envoy is served nothing until those of its class have been
    /// [translated](Self::mark_translated), since it would drop the routes that are missing.
    pub fn set_initial(&self, ingresses: &[Arc<Ingress>]) {
        let classes = |ingress: &Ingress| ingress.classes().into_iter().map(String::from).collect();
        self.untranslated.send_replace(Some(ingresses.iter().map(|one| (Key::of(&**one), classes(one))).collect()));
    }

    pub fn mark_translated(&self, ingress: &Key) {
        self.untranslated.send_if_modified(|all| all.as_mut().is_some_and(|all| all.remove(ingress).is_some()));
    }

    /// Waits until the initial KIngresses of this class have been translated.
    pub(super) async fn synced(&self, class: &str) {
        let is_synced = |all: &HashMap<Key, Vec<String>>| all.values().flatten().all(|other| other != class);
        // The sender is in `self`, so the channel cannot close.
        let _ = self.untranslated.subscribe().wait_for(|all| all.as_ref().is_some_and(is_synced)).await;
    }

    /// Marked as changed after any class's resources change.
    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Replaces what one KIngress adds, to every class.
    pub fn set(&self, ingress: &Key, by_class: impl Iterator<Item = (String, Vec<XdsResource>)>) {
        let (mut tables, mut by_class) = (self.tables.lock(), HashMap::<_, _>::from_iter(by_class));
        let changes = tables
            .iter_mut()
            .map(|(class, table)| table.set(Some(ingress.clone()), by_class.remove(class).unwrap_or_default()));
        if changes.fold(false, |any, is_changed| any | is_changed) {
            self.changes.send_replace(());
        }
    }

    /// Must come before the class's first [`Self::set`].
    pub fn set_setup(&self, class: &str, setup: &Arc<Setup>) {
        let mut tables = self.tables.lock();
        let table = tables.entry(class.into()).or_default();
        let is_new = table.setup.replace(setup.clone()).is_none_or(|known| !Arc::ptr_eq(&known, setup));
        if is_new && table.set(None, setup.needs.xds.clone()) {
            self.changes.send_replace(());
        }
    }

    pub fn rejection(&self, class: &str) -> Option<String> {
        self.tables.lock().get(class)?.rejections.values().next().cloned()
    }

    /// A `rejection` makes it a NACK.
    pub(super) fn record_ack(&self, class: &str, type_url: &str, rejection: Option<String>) {
        let mut tables = self.tables.lock();
        let rejections = &mut tables.entry(class.into()).or_default().rejections;
        rejections.remove(type_url);
        rejections.extend(rejection.map(|cause| (type_url.into(), cause)));
    }

    pub(super) fn get(&self, class: &str, type_url: &str) -> Arc<Resources> {
        let mut tables = self.tables.lock();
        let Some(table) = tables.get_mut(class) else { return Arc::default() };
        let merged = table.merged.get(type_url).cloned().unwrap_or_else(|| Arc::new(table.merge(type_url)));
        table.merged.insert(type_url.into(), merged.clone());
        merged
    }
}

#[cfg(test)]
mod tests {
    use ebb_api::keys;
    use futures::FutureExt;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_envoy_waits_only_for_the_kingresses_of_its_class() {
        let ingress = |class| {
            let metadata = json!({"name": class, "annotations": {keys::INGRESS_CLASS.preferred(): class}});
            Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap())
        };
        let xds = XdsStore::default();
        let served = || ["quick", "slow"].map(|class| xds.synced(class).now_or_never().is_some());
        assert_eq!(served(), [false, false]);
        xds.set_initial(&["quick", "slow"].map(ingress));
        assert_eq!(served(), [false, false]);
        xds.mark_translated(&Key::new("", "quick"));
        assert_eq!(served(), [true, false]);
        xds.mark_translated(&Key::new("", "slow"));
        assert_eq!(served(), [true, true]);
    }
}
