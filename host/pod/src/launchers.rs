//! The helper's connections to the launchers in the app's containers.

use std::{collections::HashMap, fs, os::unix::fs::PermissionsExt};

use anyhow::{Context, anyhow, ensure};
use ebb_launcher::{Action, Hello, Reply, Request};
use ebb_pod::standby::Standby;
use futures::{SinkExt, StreamExt};
use tokio::{
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot, watch},
};
use tokio_util::codec::{Framed, LinesCodec};

const MAX_MESSAGE_BYTES: usize = 16 << 10;

type Outbox = mpsc::UnboundedSender<(Action, oneshot::Sender<Option<String>>)>;

/// Those that are connected, by the name of the container.
#[derive(Clone, Default)]
pub struct Launchers(watch::Sender<HashMap<String, Outbox>>);

impl Launchers {
    /// Returns once the action is done.
    pub async fn request(&self, container: &str, action: Action) -> anyhow::Result<()> {
        let (sender, reply) = oneshot::channel();
        self.0
            .borrow()
            .get(container)
            .into_iter()
            .zip([sender])
            .for_each(|(outbox, it)| drop(outbox.send((action, it))));
        reply.await.context("its launcher is not connected")?.map_or(Ok(()), |error| Err(anyhow!(error)))
    }

    pub async fn until_count(&self, mut condition: impl FnMut(usize) -> bool) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|connected| condition(connected.len())).await;
    }
}

pub fn listen(path: &str) -> anyhow::Result<UnixListener> {
    // It is there if the helper has restarted. If it stays, binding fails.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path).with_context(|| format!("cannot listen at {path}"))?;
    // Each container may run as another user.
    fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
    Ok(listener)
}

pub async fn serve(listener: UnixListener, containers: Vec<String>, launchers: Launchers, standby: Standby) {
    loop {
        let (stream, _) = ebb_net::retry_accept(|| listener.accept()).await;
        // An error means that the client is no launcher, or has gone.
        tokio::spawn(serve_launcher(stream, containers.clone(), launchers.clone(), standby.clone()));
    }
}

async fn serve_launcher(
    stream: UnixStream,
    containers: Vec<String>,
    launchers: Launchers,
    standby: Standby,
) -> anyhow::Result<()> {
    let mut lines = Framed::with_capacity(stream, LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES), 256);
    let Hello { container } = serde_json::from_str(&lines.next().await.context("closed")??)?;
    ensure!(containers.contains(&container), "no such container");
    let (outbox, mut requests) = mpsc::unbounded_channel();
    launchers.0.send_modify(|connected| drop(connected.insert(container.clone(), outbox)));
    let (mut waiting, mut id) = (HashMap::new(), 0);
    let ended = async {
        loop {
            tokio::select! {
                Some((action, sender)) = requests.recv() => {
                    id += 1;
                    waiting.insert(id, sender);
                    lines.send(serde_json::to_string(&Request { id, action })?).await?;
                }
                line = lines.next() => {
                    let Reply { id, error } = serde_json::from_str(&line.context("closed")??)?;
                    waiting.remove(&id).map(|sender| sender.send(error));
                }
            }
        }
    }
    .await;
    drop(requests);
    launchers.0.send_modify(|connected| connected.retain(|_, outbox| !outbox.is_closed()));
    // The container will restart with its app running, and that app may need the others.
    standby.wake();
    ended
}
