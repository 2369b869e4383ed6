//! A link to every controller, so that a new leader already knows the load.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use ebb_api::SYSTEM_NAMESPACE;
use ebb_link::{
    Channel, Identity, SECRET_ENTRY, SECRET_NAME, Secret,
    proxy::{FromProxy, ToProxy},
};
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client};
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::Event;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(1);

/// A link is known by its controller's address.
pub type LinkId = SocketAddr;

pub struct Links {
    dialer: Dialer,
    tasks: HashMap<LinkId, AbortOnDropHandle<()>>,
    /// A link that cannot be written to fails within seconds, which bounds its outbox.
    outboxes: HashMap<LinkId, UnboundedSender<Arc<FromProxy>>>,
}

#[derive(Clone)]
struct Dialer {
    secrets: Api<core::Secret>,
    name: String,
    events: UnboundedSender<Event>,
}

impl Links {
    pub fn new(client: Client, name: String, events: UnboundedSender<Event>) -> Self {
        let dialer = Dialer { secrets: Api::namespaced(client, SYSTEM_NAMESPACE), name, events };
        Self { dialer, tasks: HashMap::new(), outboxes: HashMap::new() }
    }

    pub fn follow(&mut self, controllers: impl IntoIterator<Item = LinkId>) {
        let wanted: HashSet<_> = controllers.into_iter().collect();
        self.tasks.retain(|link, _| wanted.contains(link));
        for link in wanted {
            self.tasks
                .entry(link)
                .or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(self.dialer.clone().keep(link))));
        }
    }

    pub fn open(
        &mut self,
        link: LinkId,
        outbox: UnboundedSender<Arc<FromProxy>>,
        first: impl Iterator<Item = FromProxy>,
    ) {
        first.for_each(|message| drop(outbox.send(Arc::new(message))));
        self.outboxes.insert(link, outbox);
    }

    pub fn close(&mut self, link: LinkId) {
        self.outboxes.remove(&link);
    }

    pub fn send(&self, message: FromProxy) {
        let message = Arc::new(message);
        self.outboxes.values().for_each(|outbox| drop(outbox.send(message.clone())));
    }
}

/// Reports the end of a link, also when its task is aborted.
struct Open<'a>(&'a Dialer, LinkId);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let _ = self.0.events.send(Event::Unlinked(self.1));
    }
}

impl Dialer {
    async fn keep(self, link: LinkId) {
        let (mut delay, mut secret) = (FIRST_RETRY, None);
        loop {
            let started = Instant::now();
            let Err(error) = self.talk(link, &mut secret).await;
            if started.elapsed() > LAST_RETRY {
                delay = FIRST_RETRY;
            } else if delay < LAST_RETRY && delay * 2 >= LAST_RETRY {
                tracing::warn!("cannot link to the controller at {link}: {error:#}");
            }
            sleep(delay).await;
            delay = LAST_RETRY.min(delay * 2);
        }
    }

    async fn talk(&self, link: LinkId, known: &mut Option<Secret>) -> anyhow::Result<Infallible> {
        // The Secret may have been replaced. While the API is down, the last one read will do.
        let secret = match (self.read_secret().await, known.take()) {
            (Ok(secret), _) | (Err(_), Some(secret)) => known.insert(secret),
            (Err(error), None) => return Err(error),
        };
        let Channel { mut receiver, mut sender } =
            ebb_link::connect(link, Identity::Proxy { pod: self.name.clone() }, secret).await?;
        let (outbox, mut messages) = mpsc::unbounded_channel();
        self.events.send(Event::Linked(link, outbox)).ok().context("the proxy has stopped")?;
        let _open = Open(self, link);
        loop {
            tokio::select! {
                Some(message) = messages.recv() => sender.send(&message).await?,
                message = receiver.receive() => {
                    let _ = self.events.send(match message? {
                        ToProxy::Pod(announcement) => Event::Announced(link, announcement),
                        ToProxy::Trust(trust) => Event::Trust(trust),
                        ToProxy::Unknown => continue,
                    });
                }
            }
        }
    }

    async fn read_secret(&self) -> anyhow::Result<Secret> {
        let stored = timeout(LAST_RETRY * 3, self.secrets.get(SECRET_NAME)).await??;
        let key = stored.data.and_then(|mut data| data.remove(SECRET_ENTRY));
        Ok(Secret(String::from_utf8(key.with_context(|| format!("{SECRET_NAME} has no {SECRET_ENTRY}"))?.0)?))
    }
}
