//! One proxy's link.

use std::{convert::Infallible, sync::Arc, time::Duration};

use ebb_link::{
    Channel, Error,
    proxy::{FromProxy, ToProxy},
};
use tokio::sync::mpsc;

use crate::{LinkEvent, LinkServer, sessions::SessionId};

/// A proxy reports every second, so one that sends nothing for this long is gone.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);

/// One proxy's link, apart from its transport. Dropping it ends the link.
pub struct ProxySession {
    links: Arc<LinkServer>,
    id: SessionId,
}

impl ProxySession {
    /// Also returns the messages for the proxy.
    pub fn open(links: &Arc<LinkServer>, name: &str) -> (Self, mpsc::UnboundedReceiver<ToProxy>) {
        Self::open_as(links, name, true)
    }

    /// As [`Self::open`], for a proxy that may be of an earlier release.
    pub fn open_as(
        links: &Arc<LinkServer>,
        name: &str,
        knows_runners: bool,
    ) -> (Self, mpsc::UnboundedReceiver<ToProxy>) {
        let measurements = links.measurements.lock();
        let (id, messages) = links.sessions.lock().add_proxy(name, knows_runners, measurements.orders());
        (Self { links: links.clone(), id }, messages)
    }

    pub fn receive(&self, message: FromProxy) {
        // Subscribers may call the server, so each lock is released before they run.
        let links = &self.links;
        match message {
            FromProxy::Report { loads } => {
                let answering = links.loads.lock().report(self.id, loads);
                answering.iter().for_each(|revision| links.publish_answer(revision));
            }
            FromProxy::Demand(demand) => {
                let revision = links.loads.lock().set_demand(self.id, demand);
                links.publish(LinkEvent::Demand(revision));
            }
            FromProxy::Serving(serving) => {
                let ingress = links.sessions.lock().set_serving(self.id, serving);
                ingress.into_iter().for_each(|ingress| links.publish(LinkEvent::Serving(ingress)));
            }
            FromProxy::Drained { instance } => {
                links.sessions.lock().mark_drained(&instance, self.id);
                links.drain_changes.send_replace(());
            }
            FromProxy::Refused(refused) => links.publish(LinkEvent::Refused(refused)),
            FromProxy::Responses { revisions } => links.measurements.lock().report(revisions),
            FromProxy::Unknown => {}
        }
    }
}

impl Drop for ProxySession {
    fn drop(&mut self) {
        self.links.sessions.lock().remove_proxy(self.id);
        self.links.loads.lock().remove_source(self.id);
        self.links.drain_changes.send_replace(());
    }
}

pub async fn serve(
    links: &Arc<LinkServer>,
    name: &str,
    knows_runners: bool,
    Channel { mut receiver, mut sender }: Channel,
) {
    let (session, mut messages) = ProxySession::open_as(links, name, knows_runners);
    tracing::info!("linked to the proxy {name}");
    let receive = async {
        loop {
            session.receive(receiver.receive_within(REPORT_TIMEOUT).await?);
        }
    };
    let send = async {
        loop {
            // The outbox closes when a later session of this proxy replaces this one.
            sender.send(&messages.recv().await.ok_or(Error::Closed)?).await?;
        }
    };
    let Err(error): Result<Infallible, Error> = tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    };
    tracing::info!("the link to the proxy {name} ended: {error}");
}
