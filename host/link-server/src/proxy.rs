//! One proxy's link.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use ebb_kube::Key;
use ebb_link::{
    Channel, Error,
    proxy::{FromProxy, ToProxy},
};
use tokio::sync::mpsc;

use super::{LinkEvent, LinkServer, Proxy, Session};

const MAX_SILENCE: Duration = Duration::from_secs(10);

/// One proxy's link, apart from its transport. Dropping it ends the link.
pub struct ProxySession {
    links: Arc<LinkServer>,
    session: Session,
    name: String,
}

impl ProxySession {
    /// Also returns the messages for the proxy.
    pub fn open(links: &Arc<LinkServer>, name: &str) -> (Self, mpsc::UnboundedReceiver<ToProxy>) {
        let ((outbox, messages), mut state) = (mpsc::unbounded_channel(), links.state.lock());
        state.sessions += 1;
        let session = state.sessions;
        state.pods.values().for_each(|pod| drop(outbox.send(ToProxy::Pod(pod.announcement.clone()))));
        state.trust.iter().for_each(|trust| drop(outbox.send(ToProxy::Trust(trust.clone()))));
        state.proxies.insert(name.into(), Proxy { session, outbox, serving: HashMap::new() });
        (Self { links: links.clone(), session, name: name.into() }, messages)
    }

    pub fn receive(&self, message: FromProxy) {
        hear(&self.links, self.session, &self.name, message);
    }
}

impl Drop for ProxySession {
    fn drop(&mut self) {
        let mut state = self.links.state.lock();
        state.proxies.retain(|_, proxy| proxy.session != self.session);
        state.loads.forget(self.session);
        self.links.drains.send_replace(());
    }
}

pub async fn converse(links: &Arc<LinkServer>, name: &str, Channel { mut receiver, mut sender }: Channel) {
    let (session, mut messages) = ProxySession::open(links, name);
    tracing::info!("linked to the proxy {name}");
    let listen = async {
        loop {
            session.receive(receiver.receive_within(MAX_SILENCE).await?);
        }
    };
    let speak = async {
        loop {
            // The outbox closes when a later session of this proxy takes its place.
            sender.send(&messages.recv().await.ok_or(Error::Closed)?).await?;
        }
    };
    let Err(error): Result<Infallible, Error> = tokio::select! {
        ended = listen => ended,
        ended = speak => ended,
    };
    tracing::info!("the link to the proxy {name} ended: {error}");
}

fn hear(links: &LinkServer, session: Session, name: &str, message: FromProxy) {
    let mut state = links.state.lock();
    let news = match message {
        FromProxy::Report { loads } => {
            let answering = state.loads.report(session, loads);
            drop(state);
            return answering
                .iter()
                .for_each(|revision| links.answer_listeners.read().iter().for_each(|it| it(revision)));
        }
        FromProxy::Demand(demand) => LinkEvent::Demand(state.loads.demand(session, demand)),
        FromProxy::Serving(serving) => {
            let Some(proxy) = state.proxies.get_mut(name).filter(|proxy| proxy.session == session) else { return };
            let key = Key::new(&serving.namespace, &serving.name);
            match serving.fingerprint {
                Some(_) => proxy.serving.insert(key.clone(), serving),
                None => proxy.serving.remove(&key),
            };
            LinkEvent::Serving(key)
        }
        FromProxy::Drained { pod } => {
            state.pods.get_mut(&pod).map(|pod| pod.drained.insert(session));
            return links.drains.send_replace(());
        }
        FromProxy::Unknown => return,
    };
    drop(state);
    links.publish(news);
}
