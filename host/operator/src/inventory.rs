//! What the operator has applied. It is kept in a config map, since it has to outlive the resource.

use ebb_api::SYSTEM_NAMESPACE;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{install::labelled, object::Id};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    /// As a status shows it. Empty until something has been applied whole.
    pub version: String,
    /// Once found, Istio stays the default: without it, the proxy would serve what Istio's policies guard.
    pub has_found_istio: bool,
    pub objects: Vec<Entry>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub id: Id,
    /// Of what was last applied. It shows that a field has to go, which no comparison with the object can.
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

pub struct Ledger {
    pub inventory: Inventory,
    saved: Inventory,
    maps: Api<ConfigMap>,
    name: String,
}

impl Ledger {
    pub async fn open(client: &Client, kind: &str) -> anyhow::Result<Self> {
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
            self.maps
                .patch(&self.name, &PatchParams::apply(crate::install::OPERATOR).force(), &Patch::Apply(map))
                .await?;
            self.saved = self.inventory.clone();
        }
        Ok(())
    }
}
