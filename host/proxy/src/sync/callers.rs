//! Keeps the index of all pods current. The watch reads only a few fields of each pod, and uses no cache, which would
//! hold far more.

use std::{
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    pin::pin,
    sync::Arc,
};

use ebb_api::{Entries, access::Workload};
use ebb_kube::{CachedApi, Tasks, WatchBackoff};
use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::{self as core, Namespace},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde::{Deserialize, Deserializer};
use tokio_util::sync::CancellationToken;

use crate::{hosts::HostTable, pod_index::PodRecord, proxy::Proxy};

/// A page of a list is in memory whole, with every field of its pods.
const PAGE_SIZE: u32 = 250;

/// Starts the watches of pods and namespaces. The future is ready once both have their first list.
pub fn start(client: &Client, proxy: &Arc<Proxy>, tasks: &mut Tasks) -> impl Future<Output = ()> + Send + use<> {
    proxy.hosts.write().pods.knows_callers = true;
    let (namespaces, shared) = (CachedApi::<Namespace>::all_of(client), proxy.clone());
    namespaces.subscribe(move |old, new| {
        let known = &mut shared.hosts.write().pods.namespaces;
        match new {
            Some(new) => known.insert(new.name_any(), new.labels().into()),
            None => old.and_then(|old| known.remove(&old.name_any())),
        };
    });
    let (namespaces_listed, pods_listed) = (namespaces.start(tasks), CancellationToken::new());
    tasks.spawn("the watch of all pods", watch_pods(client.clone(), proxy.clone(), pods_listed.clone()));
    async move {
        tokio::join!(namespaces_listed, pods_listed.cancelled());
    }
}

async fn watch_pods(client: Client, proxy: Arc<Proxy>, listed: CancellationToken) {
    let running =
        watcher::Config::default().fields("status.phase!=Succeeded,status.phase!=Failed").page_size(PAGE_SIZE);
    let mut events = pin!(watcher(Api::<SlimPod>::all(client), running).backoff(WatchBackoff::default()));
    let hasher = RandomState::new();
    while let Some(event) = events.next().await {
        let Ok(event) = event.inspect_err(|error| tracing::warn!("cannot watch all pods: {error}")) else { continue };
        let change = match &event {
            Event::Apply(pod) | Event::InitApply(pod) => Some((hasher.hash_one(&pod.metadata.uid), pod.record())),
            Event::Delete(pod) => Some((hasher.hash_one(&pod.metadata.uid), None)),
            Event::Init | Event::InitDone => None,
        };
        // Under one lock, so that a gateway's pod is never known as a pod without being known as a gateway.
        let HostTable { pods, trust, .. } = &mut *proxy.hosts.write();
        match event {
            Event::Init | Event::Apply(_) => pods.next_step(),
            Event::InitApply(_) | Event::Delete(_) => {}
            Event::InitDone => {
                pods.remove_unlisted();
                trust.refresh_all(pods);
                listed.cancel();
            }
        }
        if let Some((id, record)) = change {
            let addresses = pods.set(id, record);
            trust.refresh(addresses, pods);
        }
    }
}

#[derive(Resource, Clone, Debug, Deserialize)]
#[resource(inherit = core::Pod)]
struct SlimPod {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    service_account_name: Option<String>,
    host_network: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIPs")]
    addresses: Vec<Address>,
}

/// Text, since one pod that cannot be parsed would fail a whole list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Address {
    ip: String,
}

/// Skips the annotations and the managed fields without building them.
fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        labels: Option<Entries>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
    }

    let Metadata { name, namespace, uid, resource_version, labels, creation_timestamp, deletion_timestamp } =
        Metadata::deserialize(deserializer)?;
    let rest = ObjectMeta::default();
    Ok(ObjectMeta { name, namespace, uid, resource_version, labels, creation_timestamp, deletion_timestamp, ..rest })
}

impl SlimPod {
    /// `None` if the pod has no address, or has ended and so has given its addresses back.
    fn record(&self) -> Option<PodRecord> {
        let addresses = self.status.addresses.iter().filter_map(|address| address.ip.parse::<IpAddr>().ok());
        let addresses = Box::from_iter(addresses.map(|address| address.to_canonical()));
        let has_ended = matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        (!addresses.is_empty() && !has_ended).then(|| PodRecord {
            name: self.name_any().into(),
            workload: Arc::new(Workload {
                namespace: self.namespace().unwrap_or_default().into(),
                service_account: self.spec.service_account_name.as_deref().unwrap_or("default").into(),
                labels: self.labels().into(),
            }),
            addresses,
            created: self.creation_timestamp().map_or(0, |time| time.0.as_second()),
            is_deleting: self.metadata.deletion_timestamp.is_some(),
            uses_host_network: self.spec.host_network,
        })
    }
}
