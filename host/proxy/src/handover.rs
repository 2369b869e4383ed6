//! How one proxy asks another to yield a revision's slots: `POST /NAMESPACE/NAME` on the peers' listener.
//!
//! No client can say this, because a request that is forwarded always names its revision in a header.

use std::{io::ErrorKind, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use ebb_kube::Key;
use futures::{FutureExt, future::join_all};
use http::{Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use crate::{
    Proxy,
    backend::{Rivals, Slots},
    body::Body,
};

/// A proxy that has not answered by then is taken to be gone, and its slots to be free.
const PATIENCE: Duration = Duration::from_secs(2);

/// For this long after that, it is not asked.
const RESPITE: Duration = Duration::from_secs(10);

/// A proxy hangs up on one that it does not know yet.
const RETRY: Duration = Duration::from_millis(50);

pub fn answer(proxy: &Proxy, path: &str) -> Response<Body> {
    let slots = proxy.backend_named(path.trim_start_matches('/')).map(|backend| backend.yield_slots());
    Response::new(Body::Whole(serde_json::json!(slots.unwrap_or_default()).to_string().into()))
}

/// `None` if there are none.
pub fn rivals(addresses: impl IntoIterator<Item = SocketAddr>) -> Option<Rivals> {
    let rivals: Arc<[_]> =
        addresses.into_iter().map(|address| Rival { address, silent_at: Mutex::default() }).collect();
    if rivals.is_empty() {
        return None;
    }
    Some(Arc::new(move |revision| {
        let (rivals, revision) = (rivals.clone(), revision.clone());
        async move {
            let mut all = Slots::new();
            for (pod, used) in join_all(rivals.iter().map(|rival| rival.ask(&revision))).await.into_iter().flatten() {
                *all.entry(pod).or_default() += used;
            }
            all
        }
        .boxed()
    }))
}

struct Rival {
    address: SocketAddr,
    silent_at: Mutex<Option<Instant>>,
}

impl Rival {
    async fn ask(&self, revision: &Key) -> Slots {
        if self.silent_at.lock().is_some_and(|time| time.elapsed() < RESPITE) {
            return Slots::new();
        }
        let insist = async {
            loop {
                match self.try_to_ask(revision).await {
                    Ok(slots) => return slots,
                    Err(error) => tracing::debug!("the proxy at {} has not yielded {revision}: {error}", self.address),
                }
                sleep(RETRY).await;
            }
        };
        timeout(PATIENCE, insist).await.unwrap_or_else(|_| {
            tracing::warn!("the proxy at {} does not answer, so its requests do not count in limits", self.address);
            *self.silent_at.lock() = Some(Instant::now());
            Slots::new()
        })
    }

    async fn try_to_ask(&self, revision: &Key) -> anyhow::Result<Slots> {
        let stream = match TcpStream::connect(self.address).await {
            // A proxy listens here from its start until its last request has ended.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(Slots::new()),
            stream => stream?,
        };
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let exchange = async move {
            let request = Request::post(format!("/{revision}")).body(Empty::<Bytes>::new())?;
            let body = sender.send_request(request).await?.collect().await?;
            Ok(serde_json::from_slice(&body.to_bytes())?)
        };
        tokio::join!(exchange, connection).0
    }
}
