//! Reads the Secrets that KIngresses name, and checks them before any gateway is given one.

use ebb_api::{ingress::certified_key, status::Condition};
use ebb_kube::{
    Key,
    dynamic::{Selector, Subscription, WatchScope},
    managed::Desired,
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;

const TYPE: &str = "kubernetes.io/tls";

/// In PEM.
pub struct KeyPair {
    pub chain: ByteString,
    pub key: ByteString,
}

pub async fn read(subscription: &Subscription, key: &Key) -> Result<KeyPair, Condition> {
    let scope = WatchScope { fields: "type=kubernetes.io/tls", ..WatchScope::of("v1", "Secret") };
    let found = subscription
        .list(scope, Selector::Object(key.clone()))
        .await?
        .first()
        .and_then(|found| found.parse::<Secret>());
    let missing = || {
        Condition::failed(
            "CertificateMissing",
            format!("There is no Secret {key} of type {TYPE}; `kubectl create secret tls` makes one."),
        )
    };
    let secret = found.ok_or_else(missing)?;
    certified_key(&secret).map_err(|cause| {
        Condition::failed("CertificateInvalid", format!("The Secret {key} cannot be served: {cause}."))
    })?;
    let mut data = secret.data.unwrap_or_default();
    let [chain, key] = ["tls.crt", "tls.key"].map(|entry| data.remove(entry).unwrap_or_default());
    Ok(KeyPair { chain, key })
}

impl KeyPair {
    pub fn copy_to(&self, destination: &Key) -> Desired {
        let metadata = json!({"namespace": destination.namespace, "name": destination.name});
        let data = json!({"tls.crt": self.chain, "tls.key": self.key});
        Desired::whole(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": TYPE, "data": data}))
    }
}
