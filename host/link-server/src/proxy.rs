//! One proxy's link.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use ebb_kube::Key;
use ebb_link::{
    Channel, Error,
    proxy::{FromProxy, ToProxy},
};
use tokio::sync::mpsc;

use super::{LinkEvent, LinkServer, Proxy, Session};

const MAX_SILENCE: Duration = Duration::from_secs(10);

pub async fn converse(links: &LinkServer, session: Session, name: &str, Channel { mut receiver, mut sender }: Channel) {
    let (outbox, mut messages) = mpsc::unbounded_channel();
    {
        let mut state = links.state.lock();
        state.pods.values().for_each(|pod| drop(outbox.send(ToProxy::Pod(pod.announcement.clone()))));
        state.trust.iter().for_each(|trust| drop(outbox.send(ToProxy::Trust(trust.clone()))));
        state.proxies.insert(name.into(), Proxy { session, outbox, serving: HashMap::new() });
    }
    tracing::info!("linked to the proxy {name}");

    let listen = async {
        loop {
            hear(links, session, name, receiver.receive_within(MAX_SILENCE).await?);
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

    let mut state = links.state.lock();
    state.proxies.retain(|_, proxy| proxy.session != session);
    state.loads.forget(session);
    links.drains.send_replace(());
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
