//! A stored object.

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

pub struct Object {
    /// Without the annotations and managed fields, which are large.
    pub metadata: ObjectMeta,
    pub json: Box<str>,
}

impl Object {
    pub fn parse(json: String) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: ObjectMeta,
        }
        let Head { metadata } = serde_json::from_str(&json)?;
        Ok(Self { metadata: ObjectMeta { annotations: None, managed_fields: None, ..metadata }, json: json.into() })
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
