//! Serves what plugins return to Envoys, over one aggregated state-of-the-world stream each.
//!
//! An Envoy names its class, without the suffix, as its node's cluster. It gives the token as its node's id.

mod messages;
mod server;
mod stream;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use ebb_api::ingress::Ingress;
use ebb_kube::Key;
use ebb_plugins::classes::Setup;
use ebb_sandbox::ingress::XdsResource;
pub use messages::secret;
use parking_lot::Mutex;
pub use server::serve;
use tokio::sync::watch;

/// The resources of one type, by name.
type Resources = BTreeMap<String, Arc<[u8]>>;

#[derive(Default)]
pub struct Xds {
    /// By class.
    tables: Mutex<HashMap<String, Table>>,
    changes: watch::Sender<()>,
    /// The KIngresses that existed at the start and have not been translated yet, each with its classes.
    untranslated: watch::Sender<HashMap<Key, Vec<String>>>,
}

#[derive(Default)]
struct Table {
    setup: Option<Arc<Setup>>,
    /// By KIngress, each with when it came. The class's own are under `None`.
    parts: BTreeMap<Option<Key>, (u64, Vec<XdsResource>)>,
    clock: u64,
    /// By type, as far as they have been asked for since the last change.
    joined: HashMap<String, Arc<Resources>>,
    /// By type: why an Envoy refused the last answer.
    rejections: BTreeMap<String, String>,
}

impl Table {
    fn set(&mut self, owner: Option<Key>, resources: Vec<XdsResource>) -> bool {
        if self.parts.get(&owner).map_or(&[][..], |(_, known)| known) == resources {
            return false;
        }
        self.clock += 1;
        self.joined.clear();
        match resources.is_empty() {
            true => self.parts.remove(&owner),
            false => self.parts.insert(owner, (self.clock, resources)),
        };
        true
    }

    fn join(&self, type_url: &str) -> Resources {
        let mut found = BTreeMap::<&str, (u64, &[u8], Vec<&[u8]>)>::new();
        for (time, resources) in self.parts.values() {
            for resource in resources.iter().filter(|resource| resource.type_url == type_url) {
                let (latest, base, additions) = found.entry(&resource.name).or_default();
                if time > latest {
                    (*latest, *base) = (*time, &resource.protobuf);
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

impl Xds {
    /// Serves no Envoy until those of its class have been [translated](Self::note_translated).
    pub fn expect(&self, ingresses: &[Arc<Ingress>]) {
        let classes = |ingress: &Ingress| ingress.classes().into_iter().map(String::from).collect();
        self.untranslated.send_replace(ingresses.iter().map(|one| (Key::of(&**one), classes(one))).collect());
    }

    /// Returns whether all have been translated now.
    pub fn note_translated(&self, ingress: Option<&Key>) -> bool {
        self.untranslated.send_if_modified(|all| ingress.is_some_and(|key| all.remove(key).is_some()));
        self.untranslated.borrow().is_empty()
    }

    async fn caught_up(&self, class: &str) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.untranslated.subscribe().wait_for(|all| all.values().flatten().all(|other| other != class)).await;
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
    pub fn set_up(&self, class: &str, setup: &Arc<Setup>) {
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

    fn note_answer(&self, class: &str, type_url: &str, rejection: Option<String>) {
        let mut tables = self.tables.lock();
        let rejections = &mut tables.entry(class.into()).or_default().rejections;
        rejections.remove(type_url);
        rejections.extend(rejection.map(|cause| (type_url.into(), cause)));
    }

    fn get(&self, class: &str, type_url: &str) -> Arc<Resources> {
        let mut tables = self.tables.lock();
        let Some(table) = tables.get_mut(class) else { return Arc::default() };
        let joined = table.joined.get(type_url).cloned().unwrap_or_else(|| Arc::new(table.join(type_url)));
        table.joined.insert(type_url.into(), joined.clone());
        joined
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
        let xds = Xds::default();
        let served = || ["quick", "slow"].map(|class| xds.caught_up(class).now_or_never().is_some());
        xds.expect(&["quick", "slow"].map(ingress));
        assert_eq!(served(), [false, false]);
        assert!(!xds.note_translated(Some(&Key::new("", "quick"))));
        assert_eq!(served(), [true, false]);
        assert!(xds.note_translated(Some(&Key::new("", "slow"))));
    }
}
