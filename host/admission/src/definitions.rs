//! Has the resource definitions trust the webhook that converts their objects.

use ebb_api::v1alpha1::DEFINITIONS;
use ebb_kube::{Cache, Key};
use futures::future::join_all;
use k8s_openapi::{
    ByteString,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceConversion, CustomResourceDefinition},
};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::watcher::Config,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

/// Without its schemas, which are most of its size.
#[derive(Resource, Clone, Debug, Deserialize)]
#[resource(inherit = CustomResourceDefinition)]
struct Definition {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Deserialize)]
struct Spec {
    conversion: Option<CustomResourceConversion>,
}

/// Each has a watch of its own, since the controller may see only those that its role names.
#[derive(Default)]
pub struct Definitions([Cache<Definition>; DEFINITIONS.len()]);

impl Definitions {
    pub async fn watch(&self, client: &Client) {
        let named = |name| Config::default().fields(&format!("metadata.name={name}"));
        join_all(self.0.iter().zip(DEFINITIONS).map(|(cache, name)| cache.watch(client, named(name)))).await;
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        let (sender, receiver) = watch::channel(());
        for cache in &self.0 {
            let sender = sender.clone();
            cache.subscribe(move |_, _| sender.send_replace(()));
        }
        receiver
    }

    /// One that has not been seen yet is a change when it comes.
    pub async fn set_ca_bundle(&self, client: &Client, bundle: &str) -> kube::Result<()> {
        let bundle = ByteString(bundle.into());
        for (cache, name) in self.0.iter().zip(DEFINITIONS) {
            let definition = cache.get(&Key::new("", name));
            let webhook = definition.as_ref().and_then(|found| found.spec.conversion.as_ref()?.webhook.as_ref());
            let config = webhook.and_then(|webhook| webhook.client_config.as_ref());
            if config.is_some_and(|config| config.ca_bundle.as_ref() != Some(&bundle)) {
                let patch = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}});
                cache
                    .insert(Api::all(client.clone()).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?);
            }
        }
        Ok(())
    }
}
