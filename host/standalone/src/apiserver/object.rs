//! A stored object.

use ebb_api::{Entries, access::Labels};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub struct Object {
    pub metadata: Metadata,
    pub json: Box<str>,
}

/// The fields that selectors, preconditions and the garbage collector read. Every object has them in memory.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<i64>,
    #[serde(deserialize_with = "labels")]
    pub labels: Labels,
    pub owner_references: Option<Box<[OwnerReference]>>,
    pub finalizers: Option<Vec<String>>,
}

fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    Ok(Option::<Entries>::deserialize(deserializer)?.as_ref().map(Labels::from).unwrap_or_default())
}

impl Object {
    pub fn parse(json: String) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        let Head { metadata } = serde_json::from_str(&json)?;
        // A copy, because shrinking the string in place would leave a gap in the heap beside each object.
        Ok(Self { metadata, json: json.as_str().into() })
    }

    pub fn value(&self) -> Value {
        // `parse` has checked that this is JSON.
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn key(&self) -> (String, String) {
        (self.namespace().into(), self.name().into())
    }
}
