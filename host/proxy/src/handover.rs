//! How one proxy asks another to yield a revision's slots: `POST /NAMESPACE/NAME` on the peer listener.
//!
//! A client's request cannot be mistaken for this, because a forwarded request always names its revision in a header.

use std::{io::ErrorKind, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use ebb_kube::Key;
use ebb_link::{Error, MutualTls, Principal};
use futures::{FutureExt, future::join_all};
use http::{Request, Response, request::Parts};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    backend::{AskPeers, Slots},
    body::Body,
    proxy::Proxy,
};

/// A proxy that has not answered by then is taken to be gone, and its slots to be free.
const YIELD_TIMEOUT: Duration = Duration::from_secs(2);

/// After a timeout, the proxy is not asked again for this long.
const SKIP_AFTER_TIMEOUT: Duration = Duration::from_secs(10);

const RETRY_DELAY: Duration = Duration::from_millis(50);

/// The header with the longest wait in the asking proxy's queue.
const WAITED_MS: &str = "ebb-waited-ms";

pub fn respond(proxy: &Proxy, head: &Parts) -> Response<Body> {
    let waited = head.headers.get(WAITED_MS).and_then(|value| value.to_str().ok()?.parse().ok());
    let backend = proxy.backend_named(head.uri.path().trim_start_matches('/'));
    let slots = backend.map(|backend| backend.yield_slots(Duration::from_millis(waited.unwrap_or(0))));
    Response::new(Body::Whole(serde_json::json!(slots.unwrap_or_default()).to_string().into()))
}

/// `None` if there are no other proxies.
pub fn ask_peers(tls: &MutualTls, addresses: impl IntoIterator<Item = SocketAddr>) -> Option<AskPeers> {
    let peers: Arc<[_]> = addresses
        .into_iter()
        .map(|address| Peer { address, tls: tls.clone(), timed_out_at: Mutex::default() })
        .collect();
    if peers.is_empty() {
        return None;
    }
    Some(Arc::new(move |revision, waited| {
        let (peers, revision) = (peers.clone(), revision.clone());
        async move {
            let mut all = Slots::new();
            for (pod, used) in
                join_all(peers.iter().map(|peer| peer.ask(&revision, waited))).await.into_iter().flatten()
            {
                *all.entry(pod).or_default() += used;
            }
            all
        }
        .boxed()
    }))
}

struct Peer {
    address: SocketAddr,
    tls: MutualTls,
    timed_out_at: Mutex<Option<Instant>>,
}

impl Peer {
    async fn ask(&self, revision: &Key, waited: Duration) -> Slots {
        if self.timed_out_at.lock().is_some_and(|time| time.elapsed() < SKIP_AFTER_TIMEOUT) {
            return Slots::new();
        }
        let ask_until_answered = async {
            loop {
                match self.try_to_ask(revision, waited).await {
                    Ok(slots) => return slots,
                    Err(error) => tracing::debug!("the proxy at {} has not yielded {revision}: {error}", self.address),
                }
                sleep(RETRY_DELAY).await;
            }
        };
        timeout(YIELD_TIMEOUT, ask_until_answered).await.unwrap_or_else(|_| {
            tracing::warn!("the proxy at {} does not answer, so its requests do not count in limits", self.address);
            *self.timed_out_at.lock() = Some(Instant::now());
            Slots::new()
        })
    }

    async fn try_to_ask(&self, revision: &Key, waited: Duration) -> anyhow::Result<Slots> {
        let stream = match self.tls.connect(self.address, Principal::Proxy).await {
            // A proxy listens here from its start until its last request has ended.
            Err(Error::Io(error)) if error.kind() == ErrorKind::ConnectionRefused => return Ok(Slots::new()),
            stream => stream?,
        };
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let exchange = async move {
            let request = Request::post(format!("/{revision}")).header(WAITED_MS, waited.as_millis().to_string());
            let body = sender.send_request(request.body(Empty::<Bytes>::new())?).await?.collect().await?;
            Ok(serde_json::from_slice(&body.to_bytes())?)
        };
        tokio::join!(exchange, connection).0
    }
}
