//! A link to every controller, so that a new leader already knows the load.

use std::{any::Any, collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::Context;
use ebb_kube::Key;
use ebb_link::{
    Channel, Identity, LinkTasks, MutualTls, Reconnect,
    proxy::{FromProxy, ToProxy},
};
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    time::sleep,
};

use super::event::{Event, LinkId, Outbox};

const RECONNECT: Reconnect = Reconnect::new(Duration::from_millis(50), Duration::from_secs(1), Duration::from_secs(1));

pub struct Links {
    client: LinkClient,
    tasks: LinkTasks<LinkId>,
    /// A link that cannot be written to fails within seconds, which bounds its outbox.
    outboxes: HashMap<LinkId, Outbox>,
}

#[derive(Clone)]
struct LinkClient {
    tls: MutualTls,
    name: String,
    events: UnboundedSender<Event>,
}

impl Links {
    pub fn new(tls: MutualTls, name: String, events: UnboundedSender<Event>) -> Self {
        let client = LinkClient { tls, name, events };
        Self { client, tasks: LinkTasks::default(), outboxes: HashMap::new() }
    }

    pub fn set_controllers(&mut self, controllers: impl IntoIterator<Item = LinkId>) {
        self.tasks.replace(|_| true, controllers.into_iter().collect(), |link| self.client.clone().run(link));
    }

    pub async fn panicked(&mut self) -> Box<dyn Any + Send> {
        self.tasks.panicked().await
    }

    pub fn open(&mut self, link: LinkId, outbox: Outbox, first: impl Iterator<Item = FromProxy>) {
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

    pub fn send_to(&self, link: LinkId, message: FromProxy) {
        if let Some(outbox) = self.outboxes.get(&link) {
            let _ = outbox.send(Arc::new(message));
        }
    }
}

/// Reports the end of a link, also when its task is aborted.
struct UnlinkOnDrop<'a>(&'a LinkClient, LinkId);

impl Drop for UnlinkOnDrop<'_> {
    fn drop(&mut self) {
        let _ = self.0.events.send(Event::Unlinked(self.1));
    }
}

impl LinkClient {
    async fn run(self, link: LinkId) -> Infallible {
        let mut reconnect = RECONNECT;
        self.tls.loaded().await;
        loop {
            let warn = |error| tracing::warn!("cannot link to the controller at {link}: {error:#}");
            sleep(reconnect.attempt(self.run_link(link), warn).await).await;
        }
    }

    async fn run_link(&self, link: LinkId) -> anyhow::Result<Infallible> {
        let Channel { mut receiver, mut sender } =
            self.tls.connect_link(link, &Identity::Proxy { pod: self.name.clone(), knows_runners: true }).await?;
        let (outbox, mut messages) = mpsc::unbounded_channel();
        self.events.send(Event::Linked(link, outbox)).ok().context("the proxy has stopped")?;
        let _unlink = UnlinkOnDrop(self, link);
        loop {
            tokio::select! {
                Some(message) = messages.recv() => sender.send(&message).await?,
                message = receiver.receive() => {
                    let _ = self.events.send(match message? {
                        ToProxy::Instance(announcement) => Event::Announced(link, announcement),
                        ToProxy::Measure { namespace, revision, wanted } => {
                            Event::Measure(link, Key::new(&namespace, &revision), wanted)
                        }
                        ToProxy::Unknown => continue,
                    });
                }
            }
        }
    }
}
