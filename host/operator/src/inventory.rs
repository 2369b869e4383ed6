//! What the operator has applied. The inventory is stored in a config map, since it has to outlive the resource.

use ebb_api::SYSTEM_NAMESPACE;
use ebb_kube::apply::Apply;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    install::{OPERATOR, labelled},
    object::Id,
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    /// As `status.version` shows it. Empty until a release has been applied completely.
    pub version: String,
    /// Once found, Istio stays the default: without it, the proxy would serve what Istio's policies guard.
    pub has_found_istio: bool,
    pub objects: Vec<Entry>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub id: Id,
    /// The hash of what was last applied. Comparing with the stored object cannot show that a field has to be removed.
    pub hash: String,
}

impl Inventory {
    pub fn hash(&self, id: &Id) -> Option<&str> {
        self.objects.iter().find(|entry| entry.id == *id).map(|entry| entry.hash.as_str())
    }

    pub fn record(&mut self, id: &Id, hash: &str) {
        let entry = Entry { id: id.clone(), hash: hash.into() };
        match self.objects.iter_mut().find(|entry| entry.id == *id) {
            Some(known) => *known = entry,
            None => self.objects.push(entry),
        }
    }
}

/// An [`Inventory`] together with its config map.
pub struct InventoryStore {
    pub inventory: Inventory,
    saved: Inventory,
    maps: Api<ConfigMap>,
    name: String,
}

impl InventoryStore {
    pub async fn load(client: &Client, kind: &str) -> anyhow::Result<Self> {
        let (maps, name) = (Api::namespaced(client.clone(), SYSTEM_NAMESPACE), format!("ebb-{}", kind.to_lowercase()));
        let map: Option<ConfigMap> = maps.get_opt(&name).await?;
        let text = map.and_then(|map| map.data?.remove("inventory"));
        let saved: Inventory = text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default();
        Ok(Self { inventory: saved.clone(), saved, maps, name })
    }

    pub async fn save(&mut self) -> kube::Result<()> {
        if self.inventory != self.saved {
            let data = json!({"inventory": json!(self.inventory).to_string()});
            let map = labelled(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}, "data": data}),
            );
            Apply::by(OPERATOR).send(&self.maps, &self.name, &Value::Null, map).await?;
            self.saved = self.inventory.clone();
        }
        Ok(())
    }
}
