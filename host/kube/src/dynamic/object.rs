//! An object of any kind. It is kept as JSON text, which is compact, and is what a plugin is given.

use ebb_api::{Entries, access::index_keys, build::BUILD};
use kube::{
    ResourceExt,
    api::{DynamicObject, TypeMeta},
};
use serde::de::DeserializeOwned;

use super::scope::{Selector, WatchScope};
use crate::{Key, cache::Versioned};

/// The prefixes of the annotations that name an owner: see [`crate::managed`]. A hash of the owner's name follows. The
/// value is that name, and a hash of what was applied.
pub const WHOLE_OWNER: &str = "owner.ebb.dev/";
pub const PART_OWNER: &str = "part-owner.ebb.dev/";

pub struct RawObject {
    pub key: Key,
    /// Without its resource version and managed fields.
    pub json: String,
    pub has_status: bool,
    pub(super) selectors: Vec<Selector>,
    uid: Option<String>,
    version: Option<u128>,
}

impl RawObject {
    pub(super) fn new(mut object: DynamicObject, scope: &WatchScope) -> Self {
        let (key, uid, version) = (Key::of(&object), object.uid(), object.version());
        // The items of a list of a core kind do not name it.
        object.types = Some(TypeMeta { api_version: scope.api_version.clone(), kind: scope.kind.clone() });
        (object.metadata.managed_fields, object.metadata.resource_version) = (None, None);
        let labelled = |label: &str| object.labels().get(label).map(|name| key.sibling(name));
        let mut selectors = vec![Selector::Namespace(key.namespace.clone()), Selector::Object(key.clone())];
        selectors.extend(labelled("kubernetes.io/service-name").map(Selector::Service));
        selectors.extend(labelled(BUILD).map(Selector::Build));
        selectors.extend(owners(object.annotations()).map(|owner| Selector::Owner(owner.into())));
        let has_status = object.data["status"].as_object().is_some_and(|status| !status.is_empty());
        let json = serde_json::to_string(&object).unwrap_or_default();
        let policy = (scope.kind == "NetworkPolicy").then(|| serde_json::from_str(&json).ok()).flatten();
        selectors.extend(policy.iter().flat_map(index_keys).map(Selector::Pods));
        Self { json, key, has_status, selectors, uid, version }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.json).ok()
    }
}

impl Versioned for RawObject {
    fn key(&self) -> Key {
        self.key.clone()
    }

    fn object_uid(&self) -> Option<&str> {
        self.uid.as_deref()
    }

    fn version(&self) -> Option<u128> {
        self.version
    }
}

/// The owners that an object's annotations name.
pub fn owners(annotations: &Entries) -> impl Iterator<Item = &str> {
    let marks = annotations.iter().filter(|(key, _)| key.starts_with(WHOLE_OWNER) || key.starts_with(PART_OWNER));
    marks.filter_map(|(_, value)| value.split(' ').next())
}
