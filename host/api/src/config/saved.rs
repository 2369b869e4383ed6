//! The last good values of the config maps, which stay in force while a map is missing or invalid.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{Entries, keys};

/// The Secret that keeps the values across restarts. It has an entry for each map that is not empty.
pub const SAVED_SECRET: &str = "ebb-settings";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Saved(BTreeMap<String, Values>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Values {
    /// The uid of the config map that had these values.
    uid: Option<String>,
    data: Entries,
}

impl Saved {
    /// Leaves out the entries that it cannot read.
    pub fn read(secret: Option<&Secret>) -> Self {
        let entries = secret.and_then(|secret| secret.data.as_ref()).into_iter().flatten();
        Self(entries.filter_map(|(name, json)| Some((name.clone(), serde_json::from_slice(&json.0).ok()?))).collect())
    }

    /// The entries of the Secret.
    pub fn encode(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(name, values)| (name.as_str(), serde_json::json!(values).to_string()))
    }

    pub fn entries(&self, name: &str) -> Option<&Entries> {
        Some(&self.0.get(name)?.data)
    }

    /// Takes a valid map's values as the last good ones.
    pub fn record(&mut self, map: &ConfigMap) {
        let mut data = map.data.clone().unwrap_or_default();
        data.remove("_example");
        match data.is_empty() {
            true => self.0.remove(&map.name_any()),
            false => self.0.insert(map.name_any(), Values { uid: map.uid(), data }),
        };
    }

    /// Whether this is the empty map that the install has made in place of a deleted one. Nobody has asked for the
    /// defaults in that case, so the map still counts as missing.
    pub fn is_placeholder(&self, map: &ConfigMap) -> bool {
        let label = keys::SYSTEM_SELECTOR.split_once('=');
        label.is_some_and(|(key, value)| map.labels().get(key).is_some_and(|found| found == value))
            && map.data.as_ref().is_none_or(Entries::is_empty)
            && self.0.get(&map.name_any()).is_some_and(|values| values.uid != map.metadata.uid)
    }
}
