//! Looks digests up in the background, so that a slow registry holds up no other revision.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ebb_api::{config::Config, serving::Revision};
use ebb_kube::{Key, queue::Queue};
use ebb_registry::{Digests, Resolver};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use crate::reconcile::Task;

/// How many lookups run at once.
const WIDTH: usize = 64;

/// The image may be pushed, or the pull secret made, after the Revision.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub enum Resolution {
    Pending,
    Done(Digests),
    Failed(String),
}

struct Lookup {
    uid: Option<String>,
    config: Arc<Config>,
    latest: watch::Receiver<Resolution>,
    _task: AbortOnDropHandle<()>,
}

pub struct Resolutions {
    resolver: Arc<Resolver>,
    queue: Arc<Queue<Task>>,
    turns: Arc<Semaphore>,
    lookups: Mutex<HashMap<Key, Lookup>>,
}

impl Resolutions {
    pub(in crate::reconcile) fn new(resolver: Arc<Resolver>, queue: Arc<Queue<Task>>) -> Self {
        Self { resolver, queue, turns: Arc::new(Semaphore::new(WIDTH)), lookups: Mutex::default() }
    }

    /// Starts a lookup unless one runs with these settings. The revision is queued whenever there is news.
    pub(super) fn poll(&self, revision: &Arc<Revision>, config: Arc<Config>) -> Resolution {
        let (key, mut lookups) = (Key::of(&**revision), self.lookups.lock());
        let known = lookups.get(&key).filter(|lookup| lookup.uid == revision.metadata.uid);
        let latest = known.map_or(Resolution::Pending, |lookup| lookup.latest.borrow().clone());
        if known.is_none_or(|lookup| lookup.config.deployment != config.deployment) {
            lookups.insert(key, self.start(revision.clone(), config, latest.clone()));
        }
        latest
    }

    pub(super) fn forget(&self, key: &Key) {
        self.lookups.lock().remove(key);
    }

    fn start(&self, revision: Arc<Revision>, config: Arc<Config>, first: Resolution) -> Lookup {
        let (resolver, queue, turns) = (self.resolver.clone(), self.queue.clone(), self.turns.clone());
        let (uid, settings) = (revision.metadata.uid.clone(), config.clone());
        let (news, latest) = watch::channel(first);
        let task = tokio::spawn(async move {
            let mut delay = FIRST_RETRY;
            loop {
                let turn = turns.acquire().await;
                let result = resolver.resolve(&revision, &settings.deployment).await;
                drop(turn);
                let is_done = result.is_ok();
                news.send_replace(result.map_or_else(Resolution::Failed, Resolution::Done));
                queue.add(Task::Revision(Key::of(&*revision)));
                if is_done {
                    return;
                }
                sleep(delay).await;
                delay = LAST_RETRY.min(delay * 2);
            }
        });
        Lookup { uid, config, latest, _task: AbortOnDropHandle::new(task) }
    }
}
