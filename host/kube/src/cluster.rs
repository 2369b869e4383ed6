//! The controller's view of the cluster, which all of its loops share.

use std::sync::Arc;

use ebb_api::{
    SYSTEM_NAMESPACE,
    autoscaling::PodAutoscaler,
    caching::Image,
    config::Config,
    domains::{ClusterDomainClaim, DomainMapping},
    ingress::Ingress,
    keys,
    plugin::Plugin,
    pod::Pod,
    serving::{Configuration, Revision, Route, Service},
    wasm::runner,
};
use futures::{FutureExt, future::join_all};
use k8s_openapi::api::{apps::v1::Deployment, autoscaling::v2::HorizontalPodAutoscaler, core::v1 as core};
use kube::{Client, ResourceExt};
use tokio::sync::watch;

use crate::{
    Cache, CachedApi, Environment, Key, Kind, Tasks,
    dynamic::Informers,
    indexes::{self, by_label},
    secrets::HelperSecret,
};

pub struct Cluster {
    pub client: Client,
    pub environment: Environment,
    /// The `config-*` maps that are in force. They are the defaults until the controller has read the maps.
    pub config: watch::Sender<Arc<Config>>,
    /// For the kinds that have no field below.
    pub informers: Arc<Informers>,
    pub services: CachedApi<Service>,
    pub configurations: CachedApi<Configuration>,
    /// Indexed by Configuration.
    pub revisions: CachedApi<Revision>,
    /// Indexed by [`indexes::targets`].
    pub routes: CachedApi<Route>,
    pub autoscalers: CachedApi<PodAutoscaler>,
    /// Indexed by [`indexes::of_ingress`].
    pub ingresses: CachedApi<Ingress>,
    /// Indexed by [`indexes::of_mapping`].
    pub mappings: CachedApi<DomainMapping>,
    pub claims: CachedApi<ClusterDomainClaim>,
    pub images: CachedApi<Image>,
    pub plugins: CachedApi<Plugin>,
    pub deployments: CachedApi<Deployment>,
    pub helper_secrets: CachedApi<HelperSecret>,
    pub shared_pull_secrets: CachedApi<core::Secret>,
    pub pull_secret_copies: CachedApi<core::Secret>,
    /// Empty where the API lacks the kind.
    pub hpas: CachedApi<HorizontalPodAutoscaler>,
    /// Indexed by Revision.
    pub pods: CachedApi<Pod>,
    /// The pods of the shared runners, indexed by their namespace with an empty name.
    pub runner_pods: CachedApi<Pod>,
    pub runner_deployments: CachedApi<Deployment>,
    /// Indexed by Route.
    pub core_services: CachedApi<core::Service>,
    /// ebb's controllers and proxies.
    pub system_pods: CachedApi<Pod>,
    /// Knative's controllers, during a migration.
    pub knative_pods: CachedApi<Pod>,
    pub config_maps: CachedApi<core::ConfigMap>,
}

fn indexed<K: Kind>(client: &Client, index: fn(&K) -> Vec<Key>) -> CachedApi<K> {
    CachedApi::with_cache(client, Cache::indexed(index))
}

impl Cluster {
    pub fn new(client: &Client, environment: Environment) -> Arc<Self> {
        Arc::new(Self {
            client: client.clone(),
            environment,
            config: watch::Sender::default(),
            informers: Informers::new(client.clone()),
            services: CachedApi::all_of(client),
            configurations: CachedApi::all_of(client),
            revisions: indexed(client, |revision| by_label(revision, keys::CONFIGURATION)),
            routes: indexed(client, indexes::targets),
            autoscalers: CachedApi::all_of(client),
            ingresses: indexed(client, indexes::of_ingress),
            mappings: indexed(client, indexes::of_mapping),
            claims: CachedApi::all_of(client),
            images: CachedApi::all_of(client),
            plugins: CachedApi::all_of(client),
            deployments: CachedApi::all_of(client).labelled(keys::REVISION_UID),
            helper_secrets: CachedApi::all_of(client).labelled(keys::HELPER_SECRET),
            shared_pull_secrets: CachedApi::all_of(client)
                .in_namespace(SYSTEM_NAMESPACE)
                .labelled(keys::SHARED_PULL_SECRETS),
            pull_secret_copies: CachedApi::all_of(client).labelled(keys::PULL_SECRET_COPY),
            hpas: CachedApi::all_of(client).labelled(keys::REVISION_UID),
            pods: indexed(client, |pod| by_label(pod, keys::REVISION)).labelled(keys::REVISION_UID),
            runner_pods: indexed(client, |pod| vec![Key::of(pod).sibling("")]).labelled(runner::SELECTOR),
            runner_deployments: CachedApi::all_of(client).labelled(runner::SELECTOR),
            core_services: indexed(client, |service| by_label(service, keys::ROUTE)).labelled(keys::ROUTE),
            system_pods: CachedApi::all_of(client).in_namespace(SYSTEM_NAMESPACE).labelled(keys::SYSTEM_SELECTOR),
            knative_pods: CachedApi::all_of(client)
                .in_namespace(SYSTEM_NAMESPACE)
                .labelled(keys::KNATIVE_PODS_SELECTOR),
            config_maps: CachedApi::all_of(client).in_namespace(SYSTEM_NAMESPACE),
        })
    }

    /// Starts the watches. The future is ready once every cache has its first list.
    pub fn start(&self, tasks: &mut Tasks) -> impl Future<Output = ()> + Send + use<> {
        let mut lists = vec![
            self.services.start(tasks).boxed(),
            self.configurations.start(tasks).boxed(),
            self.revisions.start(tasks).boxed(),
            self.routes.start(tasks).boxed(),
            self.autoscalers.start(tasks).boxed(),
            self.ingresses.start(tasks).boxed(),
            self.mappings.start(tasks).boxed(),
            self.claims.start(tasks).boxed(),
            self.images.start(tasks).boxed(),
            self.plugins.start(tasks).boxed(),
            self.deployments.start(tasks).boxed(),
            self.helper_secrets.start(tasks).boxed(),
            self.shared_pull_secrets.start(tasks).boxed(),
            self.pull_secret_copies.start(tasks).boxed(),
            self.pods.start(tasks).boxed(),
            self.runner_pods.start(tasks).boxed(),
            self.runner_deployments.start(tasks).boxed(),
            self.core_services.start(tasks).boxed(),
            self.system_pods.start(tasks).boxed(),
            self.knative_pods.start(tasks).boxed(),
            self.config_maps.start(tasks).boxed(),
        ];
        lists.extend(self.environment.capabilities.has_hpas.then(|| self.hpas.start(tasks).boxed()));
        join_all(lists).map(drop)
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// The pods of this Revision, and not of an earlier one of its name, that are not on their way out.
    pub fn pods_of(&self, revision: &Revision) -> Vec<Arc<Pod>> {
        let mut pods = self.pods.by_index(&Key::of(revision));
        pods.retain(|pod| {
            pod.labels().get(keys::REVISION_UID) == revision.metadata.uid.as_ref() && !pod.is_terminating()
        });
        pods
    }

    /// The names of the proxies that take traffic.
    pub fn ready_proxies(&self) -> Vec<String> {
        let pods = self.system_pods.all().into_iter();
        let ready = pods.filter(|pod| pod.is_component("proxy") && pod.is_ready());
        ready.map(|pod| pod.name_any()).chain(self.environment.capabilities.static_proxies.clone()).collect()
    }
}
