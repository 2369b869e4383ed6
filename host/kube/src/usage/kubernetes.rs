//! Measures through the metrics API, and asks the kubelets for what that does not answer.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::anyhow;
use ebb_api::{keys, pod::Pod};
use futures::{StreamExt, future::BoxFuture, stream};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{
    kubelets::Kubelets,
    meter::{Report, UsageMeter},
    metrics_api,
};
use crate::key::Key;

const CONCURRENT_LISTS: usize = 8;
const CONCURRENT_NODES: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Bounds the length of a URL.
const REVISIONS_IN_A_LIST: usize = 100;

pub struct KubernetesMeter {
    client: Client,
    kubelets: Kubelets,
}

impl UsageMeter for KubernetesMeter {
    fn measure<'a>(&'a self, pods: &'a [Arc<Pod>], report: Report<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Some((cause, unanswered)) = self.ask_metrics_api(pods, report).await {
                self.ask_kubelets(unanswered, &cause, report).await;
            }
        })
    }
}

impl KubernetesMeter {
    /// `authority` is the file with the certificates of the cluster's authority.
    pub fn new(client: Client, authority: PathBuf) -> Self {
        Self { kubelets: Kubelets::new(client.clone(), authority), client }
    }

    /// Gives up at the first failure, and then returns its cause and the pods that have no answer.
    async fn ask_metrics_api<'a>(&self, pods: &'a [Arc<Pod>], report: Report<'_>) -> Option<(String, Vec<&'a Pod>)> {
        let mut namespaces = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for pod in pods {
            let revision = pod.labels().get(keys::REVISION_UID).map_or("", String::as_str);
            namespaces
                .entry(pod.namespace().unwrap_or_default())
                .or_default()
                .entry(revision)
                .or_default()
                .push(&**pod);
        }
        let (failure, unanswered) = (OnceLock::new(), Mutex::new(Vec::new()));
        let mut lists = Vec::new();
        for (namespace, revisions) in &namespaces {
            for chunk in Vec::from_iter(revisions).chunks(REVISIONS_IN_A_LIST) {
                let uids = Vec::from_iter(chunk.iter().map(|(uid, _)| **uid));
                let pods: Vec<&Pod> = chunk.iter().flat_map(|(_, pods)| pods.iter().copied()).collect();
                let (failure, unanswered) = (&failure, &unanswered);
                lists.push(async move {
                    if failure.get().is_none() {
                        match within_timeout("the metrics API", metrics_api::list(&self.client, namespace, &uids)).await
                        {
                            Ok(mut found) => {
                                for pod in pods {
                                    report(pod, Ok(found.remove(&pod.name_any()).unwrap_or_default()));
                                }
                                return;
                            }
                            Err(cause) => drop(failure.set(cause)),
                        }
                    }
                    unanswered.lock().extend(pods);
                });
            }
        }
        run_all(lists, CONCURRENT_LISTS).await;
        Some((failure.into_inner()?, unanswered.into_inner()))
    }

    async fn ask_kubelets(&self, pods: Vec<&Pod>, api_failure: &str, report: Report<'_>) {
        let fail = |pod: &Pod, cause: &str| report(pod, Err(format!("{api_failure}, and {cause}")));
        let session = match within_timeout("the API server", self.kubelets.session()).await {
            Ok(session) => session,
            Err(cause) => return pods.into_iter().for_each(|pod| fail(pod, &cause)),
        };
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for pod in pods {
            match pod.spec.node_name.as_deref() {
                Some(node) => nodes.entry(node).or_default().push(pod),
                None => report(pod, Ok(Vec::new())),
            }
        }
        let (session, fail) = (&session, &fail);
        let scrapes = nodes.into_iter().map(|(node, pods)| async move {
            let mut found = within_timeout(&format!("the kubelet of {node}"), session.scrape(node)).await;
            for pod in pods {
                match &mut found {
                    Ok(found) => report(pod, Ok(found.remove(&Key::of(pod)).unwrap_or_default())),
                    Err(cause) => fail(pod, cause),
                }
            }
        });
        run_all(scrapes.collect(), CONCURRENT_NODES).await;
    }
}

async fn run_all(calls: Vec<impl Future<Output = ()>>, at_once: usize) {
    stream::iter(calls).buffer_unordered(at_once).collect().await
}

async fn within_timeout<T>(server: &str, call: impl Future<Output = anyhow::Result<T>>) -> Result<T, String> {
    let late = |_| Err(anyhow!("{server} does not answer within {} seconds", TIMEOUT.as_secs()));
    timeout(TIMEOUT, call).await.unwrap_or_else(late).map_err(|error| format!("{error:#}"))
}
