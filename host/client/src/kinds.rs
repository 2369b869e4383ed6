//! Finds where the API serves a manifest's kind.

use std::collections::HashMap;

use anyhow::bail;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
};

use crate::{manifests::Manifest, output};

pub const SERVING: &str = "serving.knative.dev";

/// The core kinds that `ebb up` has no use for.
const FOREIGN_CORE_KINDS: [&str; 11] = [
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
    served: HashMap<String, Vec<APIResource>>,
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
            let list = match kind.group.as_str() {
                "" => self.client.list_core_api_resources(&version).await,
                _ => self.client.list_api_group_resources(&version).await,
            };
            let resources = match list {
                Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
                list => list?.resources,
            };
            self.served.insert(version.clone(), resources);
        }
        let is_writable = |resource: &&APIResource| {
            resource.kind == kind.kind
                && !resource.name.contains('/')
                && resource.verbs.iter().any(|verb| verb == "patch")
        };
        // Only a Route's own are of use there.
        let is_core_service = self.is_standalone && version == "v1" && kind.kind == "Service";
        let Some(resource) = self.served[&version].iter().find(is_writable).filter(|_| !is_core_service) else {
            let is_typo = kind.group.starts_with("serving.")
                || (kind.group.is_empty() && !FOREIGN_CORE_KINDS.contains(&&*kind.kind));
            if self.is_standalone && !is_typo {
                output::remark(format_args!(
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
        let (client, described) = (self.client.clone(), ApiResource::from_gvk_with_plural(kind, &resource.name));
        Ok(Some(match &manifest.namespace {
            _ if !resource.namespaced => Api::all_with(client, &described),
            Some(namespace) => Api::namespaced_with(client, namespace, &described),
            None => Api::default_namespaced_with(client, &described),
        }))
    }
}
