//! Answers the kubelet: its probes, and the preStop hook of the app's containers.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use ebb_link::helper::{DRAIN_PATH, PROBE_PATH, READY_PATH, STARTED_PATH};
use http::{Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::{
    app::App,
    drain::SIGNAL_SKEW,
    state::{Pod, Startup},
};

pub async fn serve(listener: TcpListener, app: Arc<App>) {
    loop {
        let (stream, _) = ebb_net::accept(&listener).await;
        tokio::spawn(serve_connection(stream, app.clone()));
    }
}

async fn serve_connection(stream: TcpStream, app: Arc<App>) {
    let (pod, released_hook) = (&*app.pod, AtomicBool::new(false));
    let service = service_fn(|request: Request<Incoming>| {
        let (app, released_hook) = (&*app, &released_hook);
        async move {
            let mut response = Response::new(Empty::<Bytes>::new());
            *response.status_mut() = match request.uri().path() {
                READY_PATH if pod.state.borrow().takes_requests() => StatusCode::OK,
                STARTED_PATH if has_started(pod) => StatusCode::OK,
                READY_PATH | STARTED_PATH => StatusCode::SERVICE_UNAVAILABLE,
                DRAIN_PATH => {
                    released_hook.store(hold_hook(pod).await, Relaxed);
                    StatusCode::OK
                }
                path => probe_app(app, path).await.unwrap_or(StatusCode::NOT_FOUND),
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

/// `None` if `path` names no probe.
async fn probe_app(app: &App, path: &str) -> Option<StatusCode> {
    let index: usize = path.strip_prefix(PROBE_PATH)?.parse().ok()?;
    let probe = app.pod.settings.standby.as_ref()?.probes.get(index)?;
    let outcome = app.pass_if_asleep(app.run_kubelet_probe(index, probe)).await;
    // The kubelet reports only the status.
    let outcome = outcome.inspect_err(|error| eprintln!("{error:#}"));
    Some(outcome.map_or(StatusCode::SERVICE_UNAVAILABLE, |()| StatusCode::OK))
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
