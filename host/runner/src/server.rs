//! Accepts a pod's connections, and runs an instance for each request.

use std::{convert::Infallible, net, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    task::JoinSet,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use wasmtime_wasi_http::{
    WasiBody, WasiHttpView,
    p2::bindings::http::types::{ErrorCode, Scheme},
};

use crate::{config::GuestConfig, guest::Guest, memory::MemoryPool, runtime::Component};

/// Serves until dropped, which also ends every instance.
pub struct Server {
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

struct Pod {
    component: Component,
    config: Arc<GuestConfig>,
    memory: Arc<MemoryPool>,
    ended: CancellationToken,
}

type Reply = oneshot::Sender<Result<Response<WasiBody>, ErrorCode>>;

impl Server {
    pub fn start(component: &Component, listener: TcpListener, config: GuestConfig) -> std::io::Result<Server> {
        // The listener moves to the runtime of the components.
        let listener = listener.into_std()?;
        let memory = MemoryPool::new(config.settings.memory_bytes);
        let pod = Arc::new(Pod {
            component: component.clone(),
            config: config.into(),
            memory,
            ended: CancellationToken::new(),
        });
        Ok(Self { _task: AbortOnDropHandle::new(component.runtime.threads().spawn(accept(listener, pod))) })
    }
}

async fn accept(listener: net::TcpListener, pod: Arc<Pod>) -> std::io::Result<()> {
    let (listener, mut connections) = (TcpListener::from_std(listener)?, JoinSet::new());
    let _end = pod.ended.drop_guard_ref();
    loop {
        let (stream, _) = ebb_net::accept(&listener).await;
        connections.spawn(serve_connection(stream, pod.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve_connection(stream: TcpStream, pod: Arc<Pod>) {
    let service = service_fn(move |request| respond(pod.clone(), request));
    // A client that hangs up is no fault of the component's.
    let _ = ebb_net::http::server(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
}

async fn respond(pod: Arc<Pod>, request: Request<Incoming>) -> Result<Response<WasiBody>, Infallible> {
    let ((reply, response), stop) = (oneshot::channel(), pod.ended.child_token());
    // An instance ends if its client disconnects before the response starts. After that it may run until the timeout.
    let on_disconnect = stop.clone().drop_guard();
    let instance = tokio::spawn(async move {
        let limit = Duration::from_secs(pod.config.settings.timeout_seconds);
        let (status, message) = match stop.run_until_cancelled(timeout(limit, pod.handle(request, reply))).await? {
            Ok(Ok(())) => return None,
            Ok(Err(error)) => {
                (StatusCode::INTERNAL_SERVER_ERROR, format!("the component failed: {}", error.root_cause()))
            }
            Err(_) => (StatusCode::GATEWAY_TIMEOUT, format!("the component ran past its timeout of {limit:?}")),
        };
        pod.config.log_message(&message);
        Some((status, message))
    });
    let (status, text) = match response.await {
        Ok(Ok(response)) => {
            on_disconnect.disarm();
            return Ok(response);
        }
        Ok(Err(code)) => (StatusCode::INTERNAL_SERVER_ERROR, format!("the component answered with the error {code:?}")),
        Err(_) => {
            let no_response = || (StatusCode::INTERNAL_SERVER_ERROR, "the component gave no response".into());
            instance.await.ok().flatten().unwrap_or_else(no_response)
        }
    };
    let mut response =
        Response::new(Full::new(Bytes::from(text + "\n")).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    Ok(response)
}

impl Pod {
    async fn handle(&self, request: Request<Incoming>, reply: Reply) -> wasmtime::Result<()> {
        let _ticking = self.component.runtime.keep_ticking();
        let (mut store, proxy) = Guest::start(&self.component.proxy, &self.config, &self.memory).await?;
        let is_secure = request.headers().get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let mut http = store.data_mut().http();
        let request = http.new_incoming_request(if is_secure { Scheme::Https } else { Scheme::Http }, request)?;
        let reply = http.new_response_outparam(reply)?;
        proxy.wasi_http_incoming_handler().call_handle(&mut store, request, reply).await?;
        store.data_mut().has_returned = true;
        Ok(())
    }
}
