//! Accepts links, and gives each one a task.

use std::{net::SocketAddr, sync::Arc};

use ebb_kube::Key;
use ebb_link::{AcceptedLink, Identity, proxy::REPORT_INTERVAL};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{MissedTickBehavior, interval},
};

use crate::{LinkServer, helper, pods::HelperIdentity, proxy};

impl LinkServer {
    /// Also calls [`Self::end_second`] every second. It never returns.
    pub async fn serve(self: &Arc<Self>, listener: TcpListener) {
        let mut seconds = interval(REPORT_INTERVAL);
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = seconds.tick() => self.end_second(),
                (stream, from) = ebb_net::accept(&listener) => {
                    tokio::spawn(serve_link(self.clone(), stream, from));
                }
            }
        }
    }
}

async fn serve_link(links: Arc<LinkServer>, stream: TcpStream, from: SocketAddr) {
    // Before the handshake, so that a slow handshake cannot make an old link look newer than its replacement.
    let session = links.sessions.lock().next_id();
    let AcceptedLink { identity, source, channel } = match links.certificates.tls.accept_link(stream).await {
        Ok(accepted) => accepted,
        Err(error) => return tracing::debug!("refused a link from {}: {error}", from.ip().to_canonical()),
    };
    match identity {
        Identity::Proxy { pod, knows_runners } => proxy::serve(&links, &pod, knows_runners, channel).await,
        Identity::Helper { namespace, pod, address, revision_uid } => {
            let identity = HelperIdentity { pod: Key::new(namespace, pod), revision_uid, address, source };
            helper::serve(&links, session, &identity, channel).await;
        }
    }
}
