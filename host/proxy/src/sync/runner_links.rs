//! A link to every shared runner, so that neither a wake nor a runner's replacement needs the controller.

use std::{any::Any, convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use ebb_api::pod::Pod;
use ebb_link::{
    Channel, LinkTasks, MutualTls, Receiver, Reconnect,
    runner::{self, FromProxy, HEARTBEAT, Hello, MAX_REVISIONS, SILENCE_TIMEOUT, ToProxy},
};
use tokio::{
    sync::{
        Semaphore,
        mpsc::{self, UnboundedSender},
    },
    time::{sleep, timeout},
};

use super::{event::Event, runners::RunnerId};

const RECONNECT: Reconnect =
    Reconnect::new(Duration::from_millis(10), Duration::from_millis(500), Duration::from_secs(1));

/// A runner is a tenant's pod, so it must not fill the queue of the sync loop, nor the proxy's memory.
const MAX_PENDING_MESSAGES: usize = 16;
const MAX_UID_BYTES: usize = 64;

pub struct RunnerLinks {
    client: LinkClient,
    tasks: LinkTasks<RunnerId>,
}

#[derive(Clone)]
struct LinkClient {
    tls: MutualTls,
    events: UnboundedSender<Event>,
}

impl RunnerLinks {
    pub fn new(tls: MutualTls, events: UnboundedSender<Event>) -> Self {
        Self { client: LinkClient { tls, events }, tasks: LinkTasks::default() }
    }

    /// With `is_local` the pods share an address, and an annotation gives each one's port.
    pub fn set_pods(&mut self, namespace: &str, pods: &[Arc<Pod>], is_local: bool) {
        let id = |pod: &Arc<Pod>| {
            Some(RunnerId {
                namespace: namespace.into(),
                pod: pod.id().into(),
                address: runner::address(pod, is_local)?,
            })
        };
        let wanted = pods.iter().filter_map(id).collect();
        self.tasks.replace(|id| id.namespace == namespace, wanted, |id| self.client.clone().run(id));
    }

    pub async fn panicked(&mut self) -> Box<dyn Any + Send> {
        self.tasks.panicked().await
    }
}

/// Reports the end of a link, also when its task is aborted.
struct UnlinkOnDrop<'a>(&'a LinkClient, &'a RunnerId);

impl Drop for UnlinkOnDrop<'_> {
    fn drop(&mut self) {
        let _ = self.0.events.send(Event::RunnerUnlinked(self.1.clone()));
    }
}

impl LinkClient {
    async fn run(self, id: RunnerId) -> Infallible {
        let (mut reconnect, RunnerId { namespace, address, .. }) = (RECONNECT, &id);
        self.tls.loaded().await;
        loop {
            let warn = |error| tracing::info!("cannot link to the runner of {namespace} at {address}: {error:#}");
            sleep(reconnect.attempt(self.run_link(&id), warn).await).await;
        }
    }

    async fn run_link(&self, id: &RunnerId) -> anyhow::Result<Infallible> {
        let Channel { receiver, mut sender } =
            self.tls.link_to_runner(id.address, &id.namespace, &Hello::Proxy).await?;
        let (outbox, mut messages) = mpsc::unbounded_channel();
        self.events.send(Event::RunnerLinked(id.clone(), outbox)).ok().context("the proxy has stopped")?;
        let _unlink = UnlinkOnDrop(self, id);
        let send = async {
            loop {
                let message = timeout(HEARTBEAT, messages.recv()).await.unwrap_or(Some(FromProxy::Heartbeat));
                sender.send(&message.context("the link has been replaced")?).await?;
            }
        };
        tokio::select! {
            ended = send => ended,
            ended = self.receive(id, receiver) => ended,
        }
    }

    async fn receive(&self, id: &RunnerId, mut receiver: Receiver) -> anyhow::Result<Infallible> {
        let (pending, mut count) = (Arc::new(Semaphore::new(MAX_PENDING_MESSAGES)), None);
        loop {
            let message = receiver.receive_within(SILENCE_TIMEOUT).await?;
            let (uids, total) = match (&message, count) {
                (ToProxy::Heartbeat, _) => continue,
                (ToProxy::All { revision_uids }, None) => (&revision_uids[..], revision_uids.len()),
                (ToProxy::Added { revision_uid }, Some(count)) => (std::slice::from_ref(revision_uid), count + 1),
                (ToProxy::Removed { .. } | ToProxy::Stopping, Some(count)) => (&[][..], count),
                _ => anyhow::bail!("its messages are out of order"),
            };
            // Removals do not count, since a runner could name what it never added. A new link counts afresh.
            ensure!(total <= 10 * MAX_REVISIONS, "it has named too many revisions");
            ensure!(uids.iter().all(|uid| uid.len() <= MAX_UID_BYTES), "it has sent a uid that is too long");
            count = Some(total);
            let _ = self.events.send(Event::Runner(id.clone(), message, pending.clone().acquire_owned().await?));
        }
    }
}
