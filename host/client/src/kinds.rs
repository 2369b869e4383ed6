//! Finds where the API serves a manifest's kind.

use std::collections::HashMap;

use anyhow::bail;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    discovery::{self, ApiCapabilities, Scope, verbs},
};

use crate::{manifests::Manifest, output};

pub const SERVING: &str = "serving.knative.dev";

/// The core kinds that `ebb up` has no use for.
const UNUSED_CORE_KINDS: [&str; 11] = [
    "Endpoints",
    "Event",
    "LimitRange",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "Service",
];

pub struct Kinds {
    client: Client,
    is_standalone: bool,
    /// By `apiVersion`.
    served: HashMap<String, Vec<(ApiResource, ApiCapabilities)>>,
}

pub async fn is_standalone(client: &Client) -> kube::Result<bool> {
    Ok(client.apiserver_version().await?.git_version.contains("+ebb"))
}

impl Kinds {
    pub async fn new(client: &Client) -> kube::Result<Self> {
        Ok(Self { client: client.clone(), is_standalone: is_standalone(client).await?, served: HashMap::new() })
    }

    /// `None`, after a warning, for a kind that means nothing to `ebb up`.
    pub async fn api(&mut self, manifest: &Manifest) -> anyhow::Result<Option<Api<DynamicObject>>> {
        let (kind, version) = (&manifest.kind, manifest.kind.api_version());
        if !self.served.contains_key(&version) {
            let resources = match discovery::pinned_group(&self.client, &version.parse()?).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
                group => group?.recommended_resources(),
            };
            self.served.insert(version.clone(), resources);
        }
        let is_writable = |(resource, capabilities): &&(ApiResource, ApiCapabilities)| {
            resource.kind == kind.kind && capabilities.supports_operation(verbs::PATCH)
        };
        // `ebb up` serves core Services only for the controller, which makes one for each Route.
        let is_core_service = self.is_standalone && version == "v1" && kind.kind == "Service";
        let Some((resource, capabilities)) =
            self.served[&version].iter().find(is_writable).filter(|_| !is_core_service)
        else {
            let is_typo = kind.group.starts_with("serving.")
                || (kind.group.is_empty() && !UNUSED_CORE_KINDS.contains(&&*kind.kind));
            if self.is_standalone && !is_typo {
                output::print_stderr(format_args!(
                    "warning: {manifest} is skipped: {version} {} means nothing to `ebb up`",
                    kind.kind
                ));
                return Ok(None);
            }
            bail!(
                "the API has no kind {:?} in {version}; check the spelling of both, and that ebb is installed",
                kind.kind
            );
        };
        let client = self.client.clone();
        Ok(Some(match &manifest.namespace {
            _ if capabilities.scope == Scope::Cluster => Api::all_with(client, resource),
            Some(namespace) => Api::namespaced_with(client, namespace, resource),
            None => Api::default_namespaced_with(client, resource),
        }))
    }
}
