//! Answers the kubelet: its readiness and startup probes, and the preStop hook of the app's containers.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use ebb_link::helper::{DRAIN_PATH, READY_PATH, STARTED_PATH};
use http::{Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::{
    drain::SIGNAL_SKEW,
    state::{Pod, Startup},
};

pub async fn serve(listener: TcpListener, pod: Arc<Pod>) {
    loop {
        let (stream, _) = ebb_net::accept(&listener).await;
        tokio::spawn(serve_connection(stream, pod.clone()));
    }
}

async fn serve_connection(stream: TcpStream, pod: Arc<Pod>) {
    let released_hook = AtomicBool::new(false);
    let service = service_fn(|request: Request<Incoming>| {
        let (pod, released_hook) = (&pod, &released_hook);
        async move {
            let mut response = Response::new(Empty::<Bytes>::new());
            *response.status_mut() = match request.uri().path() {
                READY_PATH if pod.state.borrow().ready => StatusCode::OK,
                STARTED_PATH if has_started(pod) => StatusCode::OK,
                READY_PATH | STARTED_PATH => StatusCode::SERVICE_UNAVAILABLE,
                DRAIN_PATH => {
                    released_hook.store(hold_hook(pod).await, Relaxed);
                    StatusCode::OK
                }
                _ => StatusCode::NOT_FOUND,
            };
            Ok::<_, Infallible>(response)
        }
    });
    let mut server = http1::Builder::new();
    // An error means that the kubelet has closed the connection.
    let _ = server.keep_alive(false).timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await;
    if released_hook.load(Relaxed) {
        pod.state.send_modify(|state| state.hooks_answered += 1);
    }
}

fn has_started(pod: &Pod) -> bool {
    let mut has_passed = false;
    pod.state.send_modify(|state| {
        has_passed = state.startup == Startup::Passed;
        state.startup = if has_passed { Startup::Reported } else { Startup::Pending };
    });
    has_passed
}

/// Holds a hook until the pod is drained. A failed liveness probe fires the hook too, while the pod stays: then the
/// helper gets no SIGTERM, and this returns false soon.
async fn hold_hook(pod: &Pod) -> bool {
    let is_stopping = timeout(SIGNAL_SKEW, pod.until(|state| state.stopping)).await.is_ok();
    if is_stopping {
        pod.until(|state| state.drained).await;
    }
    is_stopping
}
