//! Which change queues which item.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    autoscaling::{CLASS, PodAutoscaler},
    domains::ClusterDomainClaim,
    ingress::Visibility,
    keys,
    pod::Pod,
    rollout::strategy,
    serving::{ALL_TRAFFIC_ASSIGNED, Configuration, Revision, Route, Service},
    status::HasConditions,
};
use ebb_kube::{Cache, Key, Kind, indexes, queue::Queue};
use ebb_link_server::LinkEvent;
use kube::ResourceExt;

use crate::{
    context::Context,
    revision::{autoscaler, build, first_response},
    route::LOADING,
    runner,
    work_item::WorkItem,
};

/// About how long a first pod takes. For this long, new Services leave the API server to a cold start.
const COLD_START_TIME: Duration = Duration::from_secs(2);

/// Call this before the watches start.
pub fn subscribe(context: &Arc<Context>, queue: &Arc<Queue<WorkItem>>) {
    let (cluster, triggers) = (&context.cluster, Triggers { context: context.clone(), queue: queue.clone() });
    triggers.on(&cluster.services, Triggers::service_changed);
    triggers.on_each_version(&cluster.configurations, Triggers::configuration_changed);
    triggers.on(&cluster.revisions, Triggers::revision_changed);
    triggers.on_each_version(&cluster.routes, Triggers::route_changed);
    triggers.on(&cluster.autoscalers, Triggers::autoscaler_changed);
    triggers.on_each_version(&cluster.deployments, Triggers::workload_changed);
    triggers.on_each_version(&cluster.pods, Triggers::workload_changed);
    triggers.on(&cluster.pods, Triggers::pod_changed);
    triggers.on_each_version(&cluster.claims, Triggers::claim_changed);
    triggers
        .on_each_version(&cluster.mappings, |this, mapping| this.queue.add(WorkItem::DomainMapping(Key::of(mapping))));
    triggers.on_each_version(&cluster.ingresses, |this, it| this.queue.add(WorkItem::owner_of_ingress(Key::of(it))));
    triggers.on_each_version(&cluster.core_services, |this, it| {
        this.add(WorkItem::Route, Key::from_label(it, keys::ROUTE))
    });
    triggers.on(&cluster.images, Triggers::replace_if_deleted);
    triggers.on(&cluster.hpas, |this, old, new| {
        // Without it, a Wasm Revision may share the runner.
        this.add(WorkItem::Revision, old.filter(|_| new.is_none()).map(Key::of));
    });
    triggers.on(&cluster.helper_secrets, Triggers::replace_if_deleted);
    triggers.on_each_version(&cluster.pull_secret_copies, |this, it| {
        this.add(WorkItem::Revision, Key::from_label(it, keys::REVISION))
    });
    triggers.on(&cluster.system_pods, |this, _, _| this.proxies_changed());

    runner::triggers::subscribe(context, queue);
    let this = triggers.clone();
    context.links.subscribe(move |event| this.link_event(event));
    context.links.subscribe_to_answers(move |revision| triggers.revision_answered(revision));
}

/// Queues every object at the start of a term as leader, and again when a config map, the root certificate or the
/// helper's pull secret changes.
pub async fn resync(Context { cluster, links, .. }: &Context, queue: &Queue<WorkItem>) {
    fn add_all<K: Kind>(queue: &Queue<WorkItem>, cache: &Cache<K>, item: fn(Key) -> WorkItem) {
        cache.all().iter().for_each(|object| queue.add_background(item(Key::of(&**object))));
    }

    let (mut config, mut authority) = (cluster.config.subscribe(), links.certificates.subscribe());
    let mut pull_secrets = cluster.shared_pull_secrets.changes();
    add_all(queue, &cluster.services, WorkItem::Service);
    for waiting in cluster.autoscalers.all().iter().filter(|it| autoscaler::awaits_deployment(cluster, it)) {
        queue.add_urgent(WorkItem::Revision(Key::of(&**waiting)));
    }
    // A claim's DomainMapping may have been deleted while no controller ran.
    cluster.claims.all().iter().for_each(|claim| queue.add(WorkItem::DomainMapping(mapping_of(claim))));
    loop {
        add_all(queue, &cluster.configurations, WorkItem::Configuration);
        add_all(queue, &cluster.mappings, WorkItem::DomainMapping);
        add_all(queue, &cluster.revisions, WorkItem::Revision);
        add_all(queue, &cluster.routes, WorkItem::Route);
        runner::triggers::add_all(cluster, queue);
        tokio::select! {
            _ = config.changed() => {}
            _ = authority.changed() => {}
            _ = pull_secrets.changed() => {}
        }
    }
}

#[derive(Clone)]
struct Triggers {
    context: Arc<Context>,
    queue: Arc<Queue<WorkItem>>,
}

impl Triggers {
    fn service_changed(&self, old: Option<&Service>, new: Option<&Service>) {
        let (cluster, Some(key)) = (&self.context.cluster, new.or(old).map(Key::of)) else { return };
        match old {
            None => self.queue.add_new(WorkItem::Service(key.clone())),
            Some(_) => self.queue.add(WorkItem::Service(key.clone())),
        }
        // With some policies, a Wasm Revision needs pods of its own.
        if old.zip(new).is_some_and(|(old, new)| old.annotations().get(CLASS) != new.annotations().get(CLASS)) {
            self.add(WorkItem::Revision, keys_of(cluster.revisions.by_index(&key)));
        }
        // Until a Service has its Route, the routing state and the DomainMappings depend on the Service.
        if cluster.routes.get_live(&key).is_none() {
            self.add(WorkItem::DomainMapping, keys_of(cluster.mappings.by_index(&key)));
            self.add(WorkItem::Revision, cluster.configurations.get(&key).as_deref().map(newest_revision));
        }
        if self.context.awaiting_restore.lock().contains(&key) {
            self.queue.add(WorkItem::Configuration(key));
        }
    }

    fn configuration_changed(&self, configuration: &Configuration) {
        let key = Key::of(configuration);
        self.add(WorkItem::Route, keys_of(self.context.cluster.routes.by_index(&key)));
        self.queue.add(WorkItem::Configuration(key.clone()));
        self.queue.add(WorkItem::Service(key));
        self.queue.add(WorkItem::Revision(newest_revision(configuration)));
        // The runner keeps the latest ready Revision, with or without a Route.
        let ready = configuration.status().and_then(|status| status.latest.ready.as_ref());
        let ready = ready.and_then(|name| self.context.cluster.revisions.get(&Key::of(configuration).sibling(name)));
        self.add(WorkItem::Revision, keys_of(ready.filter(|revision| revision.spec.is_wasm())));
    }

    fn revision_changed(&self, old: Option<&Revision>, new: Option<&Revision>) {
        let (cluster, Some(revision)) = (&self.context.cluster, new.or(old)) else { return };
        let key = Key::of(revision);
        self.add(WorkItem::Route, keys_of(cluster.routes.by_index(&key)));
        self.add(
            WorkItem::Configuration,
            new.into_iter().chain(old).flat_map(|it| Key::from_label(it, keys::CONFIGURATION)),
        );
        if old.zip(new).is_none() {
            self.recheck_restores(&key.namespace);
        }
        self.queue.add(WorkItem::Revision(key));
        if old.zip(new).is_none_or(|(old, new)| build::related::affects_other_builds(old, new)) {
            self.add(WorkItem::Revision, keys_of(build::related::unfinished(cluster, revision)));
        }
    }

    fn route_changed(&self, route: &Route) {
        let (cluster, key) = (&self.context.cluster, Key::of(route));
        self.queue.add(WorkItem::Route(key.clone()));
        self.queue.add(WorkItem::Service(key.clone()));
        // A target is a Configuration or a Revision.
        for target in indexes::targets(route) {
            self.add(WorkItem::Revision, cluster.configurations.get(&target).as_deref().map(newest_revision));
            self.queue.add(WorkItem::Revision(target));
        }
        self.add(WorkItem::DomainMapping, keys_of(cluster.mappings.by_index(&key)));
        self.recheck_restores(&key.namespace);
    }

    fn autoscaler_changed(&self, old: Option<&PodAutoscaler>, new: Option<&PodAutoscaler>) {
        let Some(key) = new.or(old).map(Key::of) else { return };
        if new.is_some_and(|new| autoscaler::awaits_deployment(&self.context.cluster, new)) {
            self.queue.add_urgent(WorkItem::Revision(key));
        } else if old.zip(new).is_none_or(|(old, new)| autoscaler::affects_revision(old, new)) {
            self.recheck_warmups(&key);
            self.queue.add(WorkItem::Revision(key));
        }
    }

    /// For a Deployment or a Pod.
    fn workload_changed<K: Kind>(&self, object: &K) {
        if let Some(revision) = Key::from_label(object, keys::REVISION) {
            self.recheck_warmups(&revision);
            self.queue.add(WorkItem::Revision(revision));
        }
    }

    /// A Route with no traffic yet writes its core Service once a node has taken a pod.
    fn pod_changed(&self, old: Option<&Pod>, new: Option<&Pod>) {
        let is_taken = |pod: &&Pod| !pod.status.container_statuses.is_empty();
        let Some(pod) = new.filter(|new| is_taken(new) && old.filter(is_taken).is_none()) else { return };
        let targets = [keys::REVISION, keys::CONFIGURATION].into_iter().filter_map(|label| Key::from_label(pod, label));
        let routes = targets.flat_map(|target| self.context.cluster.routes.by_index(&target));
        let has_no_traffic = |route: &Arc<Route>| route.status().is_none_or(|it| it.routing.traffic.is_empty());
        self.add(WorkItem::Route, keys_of(routes.filter(has_no_traffic)));
    }

    /// For a child of a Revision that never changes.
    fn replace_if_deleted<K: Kind>(&self, old: Option<&K>, new: Option<&K>) {
        let deleted = old.filter(|_| new.is_none());
        self.add(WorkItem::Revision, deleted.and_then(|child| Key::from_label(child, keys::REVISION)));
    }

    fn claim_changed(&self, claim: &ClusterDomainClaim) {
        let cluster = &self.context.cluster;
        self.add(
            WorkItem::DomainMapping,
            keys_of(cluster.mappings.by_index(&Key::of(claim))).chain([mapping_of(claim)]),
        );
        let host = indexes::host_key(&claim.name_any(), Visibility::Public);
        self.add(WorkItem::Route, keys_of(cluster.ingresses.by_index(&host)));
    }

    /// What is not ready may have been waiting for a proxy that has now come or gone.
    fn proxies_changed(&self) {
        let cluster = &self.context.cluster;
        self.add(WorkItem::Route, keys_of(cluster.routes.all().into_iter().filter(|route| !route.is_ready())));
        self.add(
            WorkItem::DomainMapping,
            keys_of(cluster.mappings.all().into_iter().filter(|mapping| !mapping.is_ready())),
        );
    }

    fn link_event(&self, event: &LinkEvent) {
        match event {
            LinkEvent::Serving(ingress) => self.queue.add(WorkItem::owner_of_ingress(ingress.clone())),
            LinkEvent::Activity(revision) => {
                self.recheck_warmups(revision);
                let routes = self.context.cluster.routes.by_index(revision).into_iter();
                self.add(WorkItem::Route, keys_of(routes.filter(|route| strategy(route.annotations()).is_some())));
            }
            LinkEvent::Loading(revision) => self.load_state_changed(revision),
            LinkEvent::Refused(_) | LinkEvent::Runners(_) => {}
            LinkEvent::Demand(revision) => {
                let cluster = &self.context.cluster;
                if !cluster.revisions.get(revision).is_some_and(|revision| revision.is_shared())
                    && cluster.pods.by_index(revision).iter().all(|pod| pod.is_terminating())
                {
                    self.queue.defer_new(COLD_START_TIME);
                }
            }
        }
    }

    fn load_state_changed(&self, key: &Key) {
        let cluster = &self.context.cluster;
        self.queue.add(WorkItem::Revision(key.clone()));
        let parent = cluster.revisions.get(key).and_then(|revision| Key::from_label(&*revision, keys::CONFIGURATION));
        let routes = parent.iter().chain([key]).flat_map(|target| cluster.routes.by_index(target));
        let is_waiting = |route: &Arc<Route>| route.condition(ALL_TRAFFIC_ASSIGNED).reason == LOADING;
        self.add(WorkItem::Route, keys_of(routes.filter(is_waiting)));
    }

    fn revision_answered(&self, key: &Key) {
        if self.context.cluster.revisions.get(key).is_some_and(|revision| !first_response::is_recorded(&revision)) {
            self.queue.add(WorkItem::Revision(key.clone()));
        }
    }

    /// Queues the Routes that wait for this Revision's pods before they move traffic to it.
    fn recheck_warmups(&self, revision: &Key) {
        self.add(WorkItem::Route, self.context.scaling.warmups.routes_waiting_for(revision));
    }

    /// As background work, since a large restore makes many changes, and each concerns few of the Configurations.
    fn recheck_restores(&self, namespace: &str) {
        let waiting = self.context.awaiting_restore.lock();
        let in_namespace = waiting.range(Key::new(namespace, "")..).take_while(|key| key.namespace == namespace);
        in_namespace.for_each(|key| self.queue.add_background(WorkItem::Configuration(key.clone())));
    }

    fn add(&self, item: fn(Key) -> WorkItem, keys: impl IntoIterator<Item = Key>) {
        keys.into_iter().for_each(|key| self.queue.add(item(key)));
    }

    /// Calls `trigger` with the old and the new version of each object that changes.
    fn on<K: Kind>(&self, cache: &Cache<K>, trigger: fn(&Self, Option<&K>, Option<&K>)) {
        let this = self.clone();
        cache.subscribe(move |old, new| trigger(&this, old, new));
    }

    /// Calls `trigger` once with the new version of each object that changes, and once with the old.
    fn on_each_version<K: Kind>(&self, cache: &Cache<K>, trigger: fn(&Self, &K)) {
        let this = self.clone();
        cache.subscribe(move |old, new| new.into_iter().chain(old).for_each(|object| trigger(&this, object)));
    }
}

fn keys_of<K: Kind>(objects: impl IntoIterator<Item = Arc<K>>) -> impl Iterator<Item = Key> {
    objects.into_iter().map(|object| Key::of(&*object))
}

/// Its routing state depends on the Routes that follow the Configuration.
fn newest_revision(configuration: &Configuration) -> Key {
    Key::of(configuration).sibling(configuration.revision_name())
}

fn mapping_of(claim: &ClusterDomainClaim) -> Key {
    Key::new(&claim.spec.namespace, claim.name_any())
}
