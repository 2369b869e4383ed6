//! Accepts the connections of the controller and the proxies, and ends once the proxies have let go.

use std::{convert::Infallible, io, os::fd::AsFd, sync::Arc, time::Duration};

use ebb_link::{Error, Stream, runner::Hello};
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{controller_link, options::SharedOptions, proxy_link, revisions::Revisions};

/// A proxy whose node has died closes no connection, and would hold up a drain.
const TCP_KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(2));

/// Serves until dropped, which also ends every request.
pub struct SharedRunner {
    state: Arc<State>,
    _task: AbortOnDropHandle<Infallible>,
}

struct State {
    options: Arc<SharedOptions>,
    revisions: Revisions,
    /// Ends the link of the latest controller.
    controller: Mutex<CancellationToken>,
    stopping: CancellationToken,
    /// The connections for requests, and the proxies that have not released the runner.
    users: TaskTracker,
}

impl SharedRunner {
    pub fn start(listener: TcpListener, options: SharedOptions) -> Self {
        let options = Arc::new(options);
        let state = Arc::new(State {
            revisions: Revisions::restore(options.clone()),
            options,
            controller: Mutex::default(),
            stopping: CancellationToken::new(),
            users: TaskTracker::new(),
        });
        Self { _task: AbortOnDropHandle::new(tokio::spawn(accept(listener, state.clone()))), state }
    }

    /// Whether it has loaded the revisions that it was first given, except those that no runner can load.
    pub fn is_ready(&self) -> bool {
        self.state.revisions.ready.is_cancelled()
    }

    pub async fn ready(&self) {
        self.state.revisions.ready.cancelled().await;
    }

    /// Waits until every proxy has another runner for each revision, and has no request left on this one.
    pub async fn drain(&self) {
        self.state.stopping.cancel();
        self.state.users.close();
        self.state.users.wait().await;
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (stream, from) = ebb_net::accept(&listener) => {
                let state = state.clone();
                connections.spawn(async move {
                    if let Err(error) = serve(stream, &state).await {
                        tracing::debug!("the connection from {from} ended: {error}");
                    }
                });
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn serve(stream: TcpStream, state: &State) -> Result<(), Error> {
    SockRef::from(&stream).set_tcp_keepalive(&TCP_KEEPALIVE)?;
    let client = Box::pin(state.options.tls.accept_runner_client(stream)).await?;
    match client.hello.clone() {
        Hello::Controller => {
            let replaced = CancellationToken::new();
            std::mem::replace(&mut *state.controller.lock(), replaced.clone()).cancel();
            let link = controller_link::serve(client, &state.revisions, &state.options.runtime);
            replaced.run_until_cancelled(Box::pin(link)).await.transpose().map(drop)
        }
        Hello::Proxy => {
            Box::pin(proxy_link::serve(client, &state.revisions, &state.stopping, state.users.token())).await.map(drop)
        }
        Hello::Requests { revision_uid, instance } => {
            let revision = state.revisions.get(&revision_uid);
            let Some(workload) = revision.as_ref().and_then(|revision| revision.workload()) else {
                return client.refuse().await;
            };
            let _user = state.users.token();
            let mut stream = client.accept().await?;
            let requests = state.options.runtime.spawn(async move {
                register_here(&mut stream)?;
                workload.serve(instance, stream).await;
                io::Result::Ok(())
            });
            Ok(AbortOnDropHandle::new(requests).await.map_err(io::Error::other)??)
        }
    }
}

/// Has the current thread's runtime watch the socket, so that a request wakes no other thread.
fn register_here(stream: &mut Stream) -> io::Result<()> {
    let socket = stream.get_mut().0;
    *socket = TcpStream::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
    Ok(())
}
