//! Serves each KIngress through the plugin of its class.
//!
//! Every replica translates, since every replica serves xDS. Only the leader writes objects and statuses.

mod backends;
mod certificates;
mod context;
mod input;
mod probe;
mod proxy_service;
mod reconcile;
mod status;
mod translation;
mod trust;
mod xds;

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

pub use backends::service;
use ebb_api::status::Condition;
use ebb_kube::{
    Key,
    dynamic::KindName,
    failures::Failures,
    managed::{self},
    queue::{Outcome, Queue},
};
use ebb_link_server::LinkEvent;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
    core::GroupVersion,
    discovery,
};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use self::{reconcile::Memory, trust::Gateways, xds::Xds};
pub use crate::context::Context;

/// How many KIngresses are worked on at once.
const WORKERS: usize = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Task {
    Ingress(Key),
    /// The Service in this namespace through which gateways reach the proxies.
    ProxyService(String),
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ingress(key) => write!(formatter, "KIngress {key}"),
            Self::ProxyService(namespace) => write!(formatter, "the gateways' Service in {namespace}"),
        }
    }
}

pub struct Ingresses {
    context: Arc<Context>,
    queue: Arc<Queue<Task>>,
    is_leading: AtomicBool,
    memories: Mutex<HashMap<Task, Memory>>,
    /// The kinds in which an earlier leader has left objects, by the task that looks after them.
    inherited: Mutex<HashMap<Task, BTreeSet<KindName>>>,
    /// Whether the KIngresses that existed at the start have been translated, so that nobody is told of only some.
    is_caught_up: AtomicBool,
    xds: Arc<Xds>,
    gateways: Gateways,
    failures: Failures<Task>,
    /// By namespace: why the Service through which gateways reach the proxies cannot be written.
    proxy_service_failures: Mutex<HashMap<String, Condition>>,
}

impl Ingresses {
    pub fn new(context: &Arc<Context>) -> Self {
        let (queue, cluster) = (Arc::new(Queue::default()), &context.cluster);
        let (tasks, known) = (queue.clone(), cluster.clone());
        cluster.ingresses.subscribe(move |old, new| {
            for ingress in old.into_iter().chain(new) {
                tasks.add(Task::Ingress(Key::of(ingress)));
                for key in ebb_kube::indexes::of_ingress(ingress) {
                    match key.name.is_empty() {
                        true => tasks.add(Task::ProxyService(key.namespace)),
                        false => known
                            .ingresses
                            .related(&key)
                            .iter()
                            .for_each(|rival| tasks.add(Task::Ingress(Key::of(&**rival)))),
                    }
                }
            }
        });
        let tasks = queue.clone();
        context.links.subscribe(move |news| {
            if let LinkEvent::Serving(key) = news {
                tasks.add(Task::Ingress(key.clone()));
            }
        });
        Self {
            context: context.clone(),
            queue,
            is_leading: AtomicBool::new(false),
            memories: Mutex::default(),
            inherited: Mutex::default(),
            is_caught_up: AtomicBool::new(false),
            xds: Arc::default(),
            gateways: Gateways::default(),
            failures: Failures::default(),
            proxy_service_failures: Mutex::default(),
        }
    }

    /// For as long as this replica runs.
    pub async fn run(&self, listener: Option<TcpListener>) {
        let (context, cluster) = (&self.context, &self.context.cluster);
        // A KIngress whose plugin had not loaded yet would be taken for somebody else's.
        context.plugins.settled(ebb_sandbox::World::Ingress).await;
        let feed = async {
            let (mut config, mut system) = (context.cluster.config.subscribe(), cluster.system_pods.changes());
            let mut classes = context.plugins.class_swaps();
            self.xds.expect(&cluster.ingresses.all());
            self.has_seen(None);
            loop {
                let proxies = (cluster.ready_proxies(), backends::proxies(cluster));
                self.add_all();
                self.publish_trust();
                // Most changes to ebb's own pods change nothing here.
                let moved = async {
                    while proxies == (cluster.ready_proxies(), backends::proxies(cluster)) {
                        let _ = system.changed().await;
                    }
                };
                tokio::select! {
                    _ = config.changed() => {}
                    _ = classes.changed() => {}
                    () = moved => {}
                }
            }
        };
        let serve = async {
            let Some(listener) = listener else { return };
            xds::serve(listener, self.xds.clone(), context.clone()).await;
        };
        let work = self.queue.run(WORKERS, feed, |task| async move {
            let attempt = context.reconciles.begin("Ingress");
            attempt.end(Box::pin(self.work(&task)).await)
        });
        tokio::join!(work, serve);
    }

    /// For as long as this replica leads.
    pub async fn lead(&self) {
        struct Term<'a>(&'a AtomicBool);
        impl Drop for Term<'_> {
            fn drop(&mut self) {
                self.0.store(false, Relaxed);
            }
        }
        let _term = Term(&self.is_leading);
        self.context.plugins.settled(ebb_sandbox::World::Ingress).await;
        self.is_leading.store(true, Relaxed);
        self.add_all();
        for kind in self.context.plugins.classes.written_kinds().into_iter().chain(proxy_service::kinds()) {
            while let Err(error) = self.inherit(&kind).await {
                tracing::warn!("cannot list {}: {error}", kind.1);
                tokio::time::sleep(Duration::from_secs(5)).await;
            }
        }
        std::future::pending().await
    }

    /// Queues the owner of each object of this kind, which may be gone.
    async fn inherit(&self, kind: &KindName) -> anyhow::Result<()> {
        let (client, named) = (&self.context.cluster.client, kind.0.parse::<GroupVersion>()?.with_kind(&kind.1));
        let list = async {
            let api = Api::<DynamicObject>::all_with(client.clone(), &discovery::pinned_kind(client, &named).await?.0);
            api.list_metadata(&ListParams::default().labels(managed::scope(kind).labels)).await
        };
        let found = match list.await {
            Err(kube::Error::Discovery(_)) => return Ok(()),
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 403 | 404) => return Ok(()),
            found => found?,
        };
        for task in
            found.iter().flat_map(|object| ebb_kube::dynamic::owners(object.annotations())).filter_map(Task::of_owner)
        {
            self.inherited.lock().entry(task.clone()).or_default().insert(kind.clone());
            self.queue.add(task);
        }
        Ok(())
    }

    async fn work(&self, task: &Task) -> Outcome {
        // A copy, since the queue may cut the work short.
        let mut memory = self.memories.lock().get(task).cloned().unwrap_or_default();
        memory.kinds.extend(self.inherited.lock().get(task).into_iter().flatten().cloned());
        let subscription = Arc::new(self.context.cluster.informers.subscribe(&self.queue, task.clone()));
        let outcome = match task {
            Task::Ingress(key) => reconcile::reconcile(self, key, &subscription, &mut memory).await,
            Task::ProxyService(namespace) => {
                proxy_service::reconcile(self, namespace, &subscription, &mut memory).await
            }
        };
        memory.subscription = Some(subscription);
        match (task, self.failures.record(task, &outcome).filter(|_| self.is_leading())) {
            (Task::Ingress(key), Some(condition)) => status::report_failure(self, key, condition).await,
            (Task::ProxyService(namespace), Some(condition)) => proxy_service::tell(self, namespace, Some(condition)),
            (_, None) => {}
        }
        if memory.is_spent() && outcome.is_ok() {
            self.memories.lock().remove(task);
            self.inherited.lock().remove(task);
        } else {
            self.memories.lock().insert(task.clone(), memory);
        }
        outcome
    }

    fn add_all(&self) {
        let cluster = &self.context.cluster;
        self.inherited.lock().keys().for_each(|task| self.queue.add(task.clone()));
        for ingress in cluster.ingresses.all() {
            if ebb_kube::indexes::needs_proxy_service(&ingress) {
                self.queue.add_urgent(Task::ProxyService(Key::of(&*ingress).namespace));
            }
            self.queue.add_background(Task::Ingress(Key::of(&*ingress)));
        }
    }

    fn has_seen(&self, key: Option<&Key>) {
        if self.xds.note_translated(key) && !self.is_caught_up.swap(true, Relaxed) {
            self.publish_trust();
        }
    }

    fn publish_trust(&self) {
        if self.is_caught_up.load(Relaxed) {
            self.context.links.trust(self.gateways.trust(&self.context.cluster.config().network));
        }
    }

    fn is_leading(&self) -> bool {
        self.is_leading.load(Relaxed)
    }
}

impl Task {
    /// Its name as the owner of objects.
    fn owner(&self) -> String {
        match self {
            Self::Ingress(key) => format!("ingress/{key}"),
            Self::ProxyService(namespace) => format!("gateways/{namespace}"),
        }
    }

    fn of_owner(owner: &str) -> Option<Self> {
        match owner.split('/').collect::<Vec<_>>()[..] {
            ["ingress", namespace, name] => Some(Self::Ingress(Key::new(namespace, name))),
            ["gateways", namespace] => Some(Self::ProxyService(namespace.into())),
            _ => None,
        }
    }
}
