//! The operator's loops: one for KnativeServing, and one for KnativeEventing.

use std::time::Duration;

use ebb_kube::WatchBackoff;
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Service},
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    runtime::{WatchStreamExt, watcher},
};
use tokio::time::{sleep, timeout};

use crate::{
    install::Install,
    reconcile::{Component, InstallState, Reconciler},
};

/// No watch shows that Istio has been installed, or that a URL works again.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
const RESYNC_INTERVAL: Duration = Duration::from_secs(60);

/// A rollout causes many events, which one reconcile can handle together.
const DEBOUNCE: Duration = Duration::from_millis(300);

pub struct Operator {
    pub client: Client,
    pub install: Install,
    /// The base URL of Knative Eventing's releases.
    pub releases: String,
}

impl Operator {
    pub async fn run(&self) {
        tokio::join!(self.run_loop(Component::Serving), self.run_loop(Component::Eventing));
    }

    async fn run_loop(&self, component: Component) {
        let mut reconciler = Reconciler::new(&self.client, &self.install, &self.releases, component);
        let mut resources = changes(Api::all_with(self.client.clone(), &component.resource()));
        let mut installed_objects = SelectAll::new();
        loop {
            let outcome = reconciler.reconcile(Timestamp::now()).await.unwrap_or_else(|error| {
                tracing::warn!("cannot reconcile the {}: {error:#}", component.resource().kind);
                InstallState::NotInstalled
            });
            let interval = match outcome {
                InstallState::NoResource => {
                    installed_objects.clear();
                    Duration::MAX
                }
                InstallState::NotInstalled => RETRY_INTERVAL,
                InstallState::Installed => {
                    // Before an install has succeeded, the operator may lack the right to watch its namespace.
                    if installed_objects.is_empty() {
                        installed_objects.extend(self.watch_namespace(component.namespace()));
                    }
                    RESYNC_INTERVAL
                }
            };
            let mut events = stream::select(&mut resources, &mut installed_objects);
            let _ = timeout(interval, events.next()).await;
            sleep(DEBOUNCE).await;
            while let Some(Some(())) = events.next().now_or_never() {}
        }
    }

    fn watch_namespace(&self, namespace: &str) -> [BoxStream<'static, ()>; 3] {
        let kinds = [ApiResource::erase::<ConfigMap>, ApiResource::erase::<Deployment>, ApiResource::erase::<Service>];
        kinds.map(|kind| changes(Api::namespaced_with(self.client.clone(), namespace, &kind(&()))))
    }
}

/// An item for each event. Each reconcile reads the objects afresh, so none are cached.
fn changes(api: Api<DynamicObject>) -> BoxStream<'static, ()> {
    let events = watcher(api, watcher::Config::default()).backoff(WatchBackoff::default());
    events.filter_map(async |event| event.ok().map(drop)).boxed()
}
