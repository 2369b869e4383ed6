//! Which change wakes which reconciler.

mod certificates;
mod collection;
mod configuration;
mod exposure;
mod mapping;
mod pace;
mod revision;
mod route;
mod service;

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use ebb_api::{
    Entries,
    ingress::Visibility,
    keys,
    serving::Configuration,
    status::{Condition, HasConditions, Status},
};
use ebb_kube::{
    Cache, Key, Kind,
    children::{Child, NOT_OWNED},
    dynamic::Subscription,
    failures::{Failures, RECONCILE_FAILED, describe},
    indexes::{by_label, targets},
    queue::{BLOCKED_RETRY, Outcome, Queue},
};
use ebb_link_server::LinkEvent;
use ebb_registry::{LocalImages, Resolver};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;

use self::pace::{Pace, Pacer};
use crate::context::Context;

/// How many objects are reconciled at once.
const WIDTH: usize = 8;

/// About how long a first pod takes. A mass of new Services leaves it room in the API server for that time.
const WAKE_UP: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Task {
    Service(Key),
    Configuration(Key),
    Revision(Key),
    Route(Key),
    Mapping(Key),
}

impl Task {
    /// The owner of a KIngress. Only a DomainMapping has dots in its name.
    fn exposed_by(ingress: Key) -> Self {
        if ingress.name.contains('.') { Self::Mapping(ingress) } else { Self::Route(ingress) }
    }

    fn subject(&self) -> (&'static str, &Key) {
        match self {
            Self::Service(key) => ("Service", key),
            Self::Configuration(key) => ("Configuration", key),
            Self::Revision(key) => ("Revision", key),
            Self::Route(key) => ("Route", key),
            Self::Mapping(key) => ("DomainMapping", key),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (kind, key) = self.subject();
        write!(formatter, "{kind} {key}")
    }
}

pub struct Reconciler {
    context: Arc<Context>,
    queue: Arc<Queue<Task>>,
    resolutions: revision::Resolutions,
    /// Of the tasks that look at objects outside the caches.
    subscriptions: Mutex<HashMap<Task, Subscription>>,
    pacer: Pacer<Task>,
    failures: Failures<Task>,
}

impl Reconciler {
    pub fn new(context: &Arc<Context>, local_images: Option<Arc<dyn LocalImages>>) -> Self {
        let queue = Arc::new(Queue::default());
        let resolver = Resolver::new(context.cluster.client.clone(), local_images);
        let resolutions = revision::Resolutions::new(resolver, queue.clone());
        let (subscriptions, pacer, failures) = Default::default();
        let this = Self { context: context.clone(), queue, resolutions, subscriptions, pacer, failures };
        let cluster = &context.cluster;

        let queue = this.queue.clone();
        cluster.services.subscribe(move |old, new| match (old, new) {
            (None, Some(created)) => queue.add_new(Task::Service(Key::of(created))),
            (Some(changed), _) => queue.add(Task::Service(Key::of(changed))),
            (None, None) => {}
        });
        // Until a Service has its Route, its own traffic decides the routing state.
        this.on(&cluster.services, |Context { cluster, .. }, service| {
            let key = Key::of(service);
            let unrouted = cluster.configurations.get(&key).filter(|_| cluster.routes.get(&key).is_none());
            Vec::from_iter(unrouted.as_deref().map(newest_of))
        });
        this.on(&cluster.configurations, |context, configuration| {
            let key = Key::of(configuration);
            let own = [Task::Configuration(key.clone()), Task::Service(key.clone())];
            routes_to(context, &key).chain(own).chain([newest_of(configuration)]).collect()
        });
        this.on(&cluster.revisions, |context, revision| {
            let (key, parent) = (Key::of(revision), by_label(revision, keys::CONFIGURATION));
            routes_to(context, &key)
                .chain(parent.into_iter().map(Task::Configuration))
                .chain([Task::Revision(key.clone())])
                .collect()
        });
        this.on(&cluster.routes, |context, route| {
            let own = [Task::Route(Key::of(route)), Task::Service(Key::of(route))];
            let revisions = targets(route).into_iter().flat_map(|target| {
                let newest = context.cluster.configurations.get(&target).map(|parent| newest_of(&parent));
                newest.into_iter().chain([Task::Revision(target)])
            });
            own.into_iter().chain(revisions).chain(mappings_of(context, &Key::of(route))).collect()
        });
        this.on(&cluster.mappings, |_, mapping| vec![Task::Mapping(Key::of(mapping))]);
        this.on(&cluster.claims, |context, claim| {
            let users =
                context.cluster.ingresses.related(&ebb_kube::indexes::host_key(&claim.name_any(), Visibility::Public));
            let holder = Task::Mapping(Key::new(&claim.spec.namespace, claim.name_any()));
            let routes = users.iter().map(|user| Task::Route(Key::of(&**user)));
            mappings_of(context, &Key::of(claim)).chain([holder]).chain(routes).collect()
        });
        this.on(&cluster.deployments, |_, deployment| labelled(deployment, keys::REVISION, Task::Revision));
        this.on(&cluster.pods, |_, pod| labelled(pod, keys::REVISION, Task::Revision));
        this.on(&cluster.ingresses, |_, ingress| vec![Task::exposed_by(Key::of(ingress))]);
        this.on(&cluster.core_services, |_, service| labelled(service, keys::ROUTE, Task::Route));
        this.on(&cluster.system_pods, |context, _| {
            let routes = context.cluster.routes.all().into_iter();
            let mappings = context.cluster.mappings.all().into_iter().filter(|mapping| !mapping.is_ready());
            let routes = routes.filter(|route| !route.is_ready()).map(|route| Task::Route(Key::of(&*route)));
            routes.chain(mappings.map(|mapping| Task::Mapping(Key::of(&*mapping)))).collect()
        });

        let queue = this.queue.clone();
        cluster.images.subscribe(move |old, new| {
            let gone = old.filter(|_| new.is_none()).and_then(|image| Key::from_label(image, keys::REVISION));
            gone.into_iter().for_each(|revision| queue.add(Task::Revision(revision)));
        });
        let (queue, deployed) = (this.queue.clone(), cluster.clone());
        cluster.autoscalers.subscribe(move |old, new| match new.or(old) {
            Some(autoscaler) if new.is_some() && revision::awaits_deployment(&deployed, autoscaler) => {
                queue.add_urgent(Task::Revision(Key::of(autoscaler)));
            }
            Some(autoscaler) if old.zip(new).is_none_or(|(old, new)| revision::is_concerned(old, new)) => {
                queue.add(Task::Revision(Key::of(autoscaler)));
            }
            _ => {}
        });
        let (queue, known) = (this.queue.clone(), cluster.clone());
        context.links.subscribe(move |news| match news {
            LinkEvent::Serving(key) => queue.add(Task::exposed_by(key.clone())),
            LinkEvent::Demand(key) if known.pods.related(key).iter().all(|pod| pod.is_leaving()) => {
                queue.defer_new(WAKE_UP)
            }
            LinkEvent::Demand(_) | LinkEvent::Activity(_) => {}
        });
        let (queue, known) = (this.queue.clone(), cluster.clone());
        context.links.subscribe_to_answers(move |key| {
            if known.revisions.get(key).is_some_and(|revision| !revision::trial::has_answered(&revision)) {
                queue.add(Task::Revision(key.clone()));
            }
        });
        this
    }

    pub async fn run(&self) {
        let Context { cluster, links, .. } = &*self.context;
        let feed = async {
            let (mut config, mut key) = (cluster.config.subscribe(), links.key.subscribe());
            self.add_all(&cluster.services, Task::Service);
            for autoscaler in cluster.autoscalers.all().iter().filter(|one| revision::awaits_deployment(cluster, one)) {
                self.queue.add_urgent(Task::Revision(Key::of(&**autoscaler)));
            }
            for claim in cluster.claims.all() {
                self.queue.add(Task::Mapping(Key::new(&claim.spec.namespace, claim.name_any())));
            }
            loop {
                self.add_all(&cluster.configurations, Task::Configuration);
                self.add_all(&cluster.mappings, Task::Mapping);
                self.add_all(&cluster.revisions, Task::Revision);
                self.add_all(&cluster.routes, Task::Route);
                tokio::select! {
                    _ = config.changed() => {}
                    _ = key.changed() => {}
                }
            }
        };
        self.queue.run(WIDTH, feed, |task| async move { self.reconcile(&task).await }).await;
    }

    pub fn has_backlog(&self) -> bool {
        self.queue.has_backlog()
    }

    async fn reconcile(&self, task: &Task) -> Outcome {
        let context = &*self.context;
        let attempt = context.reconciles.begin(task.subject().0);
        let subscription = context.cluster.informers.subscribe(&self.queue, task.clone());
        let pace = self.pacer.begin(task, self.has_backlog());
        let outcome = match task {
            Task::Service(key) => Box::pin(service::reconcile(&context.cluster, &pace, key)).await,
            Task::Configuration(key) => Box::pin(configuration::reconcile(context, &pace, key)).await,
            Task::Revision(key) => {
                Box::pin(revision::reconcile(context, &subscription, &self.resolutions, &pace, key)).await
            }
            Task::Route(key) => Box::pin(route::reconcile(context, &subscription, &pace, key)).await,
            Task::Mapping(key) => Box::pin(mapping::reconcile(context, &subscription, key)).await,
        };
        if self.pacer.end(task, &pace) {
            self.queue.add_background(task.clone());
        }
        match subscription.is_empty() {
            true => self.subscriptions.lock().remove(task),
            false => self.subscriptions.lock().insert(task.clone(), subscription),
        };
        if let Some(condition) = self.failures.record(task, &outcome) {
            Box::pin(self.report_failure(task, condition)).await;
        }
        attempt.end(outcome)
    }

    async fn report_failure(&self, task: &Task, condition: Condition) {
        let cluster = &self.context.cluster;
        match task {
            Task::Service(key) => cluster.services.report_failure(key, condition).await,
            Task::Configuration(key) => cluster.configurations.report_failure(key, condition).await,
            Task::Revision(key) => cluster.revisions.report_failure(key, condition).await,
            Task::Route(key) => cluster.routes.report_failure(key, condition).await,
            Task::Mapping(key) => cluster.mappings.report_failure(key, condition).await,
        }
    }

    /// Queues the tasks of both the old and the new version of each object that changes.
    fn on<K: Kind>(&self, cache: &Cache<K>, tasks: fn(&Context, &K) -> Vec<Task>) {
        let (context, queue) = (self.context.clone(), self.queue.clone());
        cache.subscribe(move |old, new| {
            new.into_iter().chain(old).flat_map(|object| tasks(&context, object)).for_each(|task| queue.add(task));
        });
    }

    fn add_all<K: Kind>(&self, cache: &Cache<K>, task: fn(Key) -> Task) {
        cache.all().iter().for_each(|object| self.queue.add_background(task(Key::of(&**object))));
    }
}

fn routes_to(context: &Context, target: &Key) -> impl Iterator<Item = Task> {
    context.cluster.routes.related(target).into_iter().map(|route| Task::Route(Key::of(&*route)))
}

/// Its routing state depends on being the newest.
fn newest_of(configuration: &Configuration) -> Task {
    Task::Revision(Key::of(configuration).sibling(configuration.revision_name()))
}

/// Those of a Route, or of a claim.
fn mappings_of(context: &Context, key: &Key) -> impl Iterator<Item = Task> + use<> {
    context.cluster.mappings.related(key).into_iter().map(|mapping| Task::Mapping(Key::of(&*mapping)))
}

fn labelled(object: &impl Kind, label: &str, task: fn(Key) -> Task) -> Vec<Task> {
    Key::from_label(object, label).map(task).into_iter().collect()
}

/// When to try again for a child that could not be written.
fn retry<K>(child: &Child<K>) -> Option<Duration> {
    let is_leftover = |condition: &Condition| condition.reason == NOT_OWNED && !condition.is_false();
    child.as_ref().err().map(|condition| if is_leftover(condition) { Duration::from_secs(1) } else { BLOCKED_RETRY })
}

/// Shows the failure of a write that the owner's readiness does not depend on, in a condition that only informs.
fn side_effect<T>(status: &mut Status, condition: &str, outcome: &anyhow::Result<T>, now: Timestamp) {
    // New words each time would bring a write of the status each time, and each write another try.
    if outcome.is_ok() || status.find(condition).is_none() {
        let failure = outcome.as_ref().err().map(|error| Condition::failed(RECONCILE_FAILED, describe(error)));
        status.set_info_condition(condition, failure, now);
    }
}

/// An owner's labels, with more.
fn labels<const N: usize>(owner: &impl Kind, more: [(&str, String); N]) -> Entries {
    let mut labels = owner.labels().clone();
    labels.extend(more.map(|(key, value)| (key.into(), value)));
    labels
}
