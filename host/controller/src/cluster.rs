//! The controller's view of the cluster.

use ebb_api::{
    SYSTEM_NAMESPACE,
    autoscaling::PodAutoscaler,
    caching::Image,
    domains::{ClusterDomainClaim, DomainMapping},
    ingress::Ingress,
    keys,
    plugin::Plugin,
    pod::Pod,
    serving::{Configuration, Revision, Route, Service},
};
use ebb_kube::{Cache, Key, Kind};
use k8s_openapi::api::{apps::v1::Deployment, autoscaling::v2::HorizontalPodAutoscaler, core::v1 as core};
use kube::{Client, ResourceExt, runtime::watcher::Config};

pub struct Cluster {
    pub client: Client,
    pub services: Cache<Service>,
    pub configurations: Cache<Configuration>,
    /// Indexed by Configuration.
    pub revisions: Cache<Revision>,
    /// Indexed by the names of the Revisions and Configurations in their traffic.
    pub routes: Cache<Route>,
    pub autoscalers: Cache<PodAutoscaler>,
    /// Indexed as [`crate::ingress::index`] says.
    pub ingresses: Cache<Ingress>,
    /// Indexed by the Route that they name, and by the claim that they need.
    pub mappings: Cache<DomainMapping>,
    pub claims: Cache<ClusterDomainClaim>,
    pub images: Cache<Image>,
    pub plugins: Cache<Plugin>,
    pub deployments: Cache<Deployment>,
    /// Always empty under `ebb up`, whose API lacks the kind.
    pub horizontals: Cache<HorizontalPodAutoscaler>,
    /// Indexed by Revision.
    pub pods: Cache<Pod>,
    /// Indexed by Route.
    pub core_services: Cache<core::Service>,
    /// ebb's own.
    pub system_pods: Cache<Pod>,
    pub knatives_pods: Cache<Pod>,
    pub maps: Cache<core::ConfigMap>,
    /// The name of the one proxy, where that is no pod.
    sole_proxy: Option<String>,
}

impl Cluster {
    pub fn new(client: Client, sole_proxy: Option<String>) -> Self {
        Self {
            client,
            sole_proxy,
            services: Cache::default(),
            configurations: Cache::default(),
            revisions: Cache::indexed(|revision| by_label(revision, keys::CONFIGURATION)),
            routes: Cache::indexed(targets),
            autoscalers: Cache::default(),
            ingresses: Cache::indexed(crate::ingress::index),
            mappings: Cache::indexed(|mapping| {
                vec![Key::of(mapping).sibling(&mapping.spec.target.name), Key::new("", mapping.name_any())]
            }),
            claims: Cache::default(),
            images: Cache::default(),
            plugins: Cache::default(),
            deployments: Cache::default(),
            horizontals: Cache::default(),
            pods: Cache::indexed(|pod| by_label(pod, keys::REVISION)),
            core_services: Cache::indexed(|service| by_label(service, keys::ROUTE)),
            system_pods: Cache::default(),
            knatives_pods: Cache::default(),
            maps: Cache::default(),
        }
    }

    pub async fn watch(&self) {
        let (client, all) = (&self.client, Config::default);
        tokio::join!(
            self.services.watch(client, all()),
            self.configurations.watch(client, all()),
            self.revisions.watch(client, all()),
            self.routes.watch(client, all()),
            self.autoscalers.watch(client, all()),
            self.ingresses.watch(client, all()),
            self.mappings.watch(client, all()),
            self.claims.watch(client, all()),
            self.images.watch(client, all()),
            self.plugins.watch(client, all()),
            self.deployments.watch(client, all().labels(keys::REVISION_UID)),
            self.on_kubernetes(self.horizontals.watch(client, all().labels(keys::REVISION_UID))),
            self.pods.watch(client, all().labels(keys::REVISION_UID)),
            self.core_services.watch(client, all().labels(keys::ROUTE)),
            self.system_pods.watch_in(client, SYSTEM_NAMESPACE, all().labels(keys::SYSTEM_SELECTOR)),
            self.on_kubernetes(self.knatives_pods.watch_in(
                client,
                SYSTEM_NAMESPACE,
                all().labels(keys::KNATIVE_PODS_SELECTOR)
            )),
            self.maps.watch_in(client, SYSTEM_NAMESPACE, all()),
        );
    }

    pub async fn filled(&self) {
        tokio::join!(
            self.services.filled(),
            self.configurations.filled(),
            self.revisions.filled(),
            self.routes.filled(),
            self.autoscalers.filled(),
            self.ingresses.filled(),
            self.mappings.filled(),
            self.claims.filled(),
            self.images.filled(),
            self.plugins.filled(),
            self.deployments.filled(),
            self.on_kubernetes(self.horizontals.filled()),
            self.pods.filled(),
            self.core_services.filled(),
            self.system_pods.filled(),
            self.on_kubernetes(self.knatives_pods.filled()),
            self.maps.filled(),
        );
    }

    async fn on_kubernetes(&self, work: impl Future<Output = ()>) {
        if self.sole_proxy.is_none() {
            work.await;
        }
    }

    /// The pods of this Revision, and not of an earlier one of its name, that are not on their way out.
    pub fn pods_of(&self, revision: &Revision) -> Vec<std::sync::Arc<Pod>> {
        let mut pods = self.pods.related(&Key::of(revision));
        pods.retain(|pod| pod.labels().get(keys::REVISION_UID) == revision.metadata.uid.as_ref() && !pod.is_leaving());
        pods
    }

    /// The names of the proxies that take traffic.
    pub fn ready_proxies(&self) -> Vec<String> {
        let pods = self.system_pods.all().into_iter();
        let ready = pods.filter(|pod| pod.is_component("proxy") && pod.is_ready());
        ready.map(|pod| pod.name_any()).chain(self.sole_proxy.clone()).collect()
    }
}

pub fn by_label(object: &impl Kind, label: &str) -> Vec<Key> {
    Key::from_label(object, label).into_iter().collect()
}

/// What a Route asks for, and what it serves.
pub fn targets(route: &Route) -> Vec<Key> {
    let served = route.status.iter().flat_map(|status| &status.routing.traffic);
    let names =
        route.spec.traffic.iter().chain(served).filter_map(|target| target.revision().or(target.configuration()));
    names.map(|name| Key::of(route).sibling(name)).collect()
}
