//! One pod's listener, and the life of each request.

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
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use wasmtime_wasi_http::{
    WasiBody, WasiHttpView,
    p2::bindings::http::types::{ErrorCode, Scheme},
};

use crate::{Component, Grant, guest::Guest, memory::Pool};

/// Serves until dropped, which also ends every instance.
pub struct Serving {
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

struct Pod {
    component: Component,
    grant: Arc<Grant>,
    memory: Arc<Pool>,
    ended: CancellationToken,
}

type Reply = oneshot::Sender<Result<Response<WasiBody>, ErrorCode>>;

impl Component {
    pub fn serve(&self, listener: TcpListener, grant: Grant) -> std::io::Result<Serving> {
        // It moves to the runtime of the components.
        let listener = listener.into_std()?;
        let memory = Pool::new(grant.settings.memory_bytes);
        let pod =
            Arc::new(Pod { component: self.clone(), grant: grant.into(), memory, ended: CancellationToken::new() });
        Ok(Serving { _task: AbortOnDropHandle::new(self.runtime.threads().spawn(accept(listener, pod))) })
    }
}

async fn accept(listener: net::TcpListener, pod: Arc<Pod>) -> std::io::Result<()> {
    let (listener, mut connections) = (TcpListener::from_std(listener)?, JoinSet::new());
    let _end = pod.ended.drop_guard_ref();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(converse(stream, pod.clone()))),
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn converse(stream: TcpStream, pod: Arc<Pod>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(move |request| answer(pod.clone(), request));
    // A client that hangs up is no fault of the component's.
    let _ = ebb_net::http::server(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(pod: Arc<Pod>, request: Request<Incoming>) -> Result<Response<WasiBody>, Infallible> {
    let ((reply, response), stop) = (oneshot::channel(), pod.ended.child_token());
    // An instance ends if its client leaves before the response starts. After that it may work on until the timeout.
    let abandoned = stop.clone().drop_guard();
    let instance = tokio::spawn(async move {
        let limit = Duration::from_secs(pod.grant.settings.timeout_seconds);
        let (status, remark) = match stop.run_until_cancelled(timeout(limit, pod.handle(request, reply))).await? {
            Ok(Ok(())) => return None,
            Ok(Err(error)) => {
                (StatusCode::INTERNAL_SERVER_ERROR, format!("the component failed: {}", error.root_cause()))
            }
            Err(_) => (StatusCode::GATEWAY_TIMEOUT, format!("the component ran past its timeout of {limit:?}")),
        };
        pod.grant.remark(&remark);
        Some((status, remark))
    });
    let (status, text) = match response.await {
        Ok(Ok(response)) => {
            abandoned.disarm();
            return Ok(response);
        }
        Ok(Err(code)) => (StatusCode::INTERNAL_SERVER_ERROR, format!("the component answered with the error {code:?}")),
        Err(_) => {
            let silent = || (StatusCode::INTERNAL_SERVER_ERROR, "the component gave no response".into());
            instance.await.ok().flatten().unwrap_or_else(silent)
        }
    };
    let mut response =
        Response::new(Full::new(Bytes::from(text + "\n")).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    Ok(response)
}

impl Pod {
    async fn handle(&self, request: Request<Incoming>, reply: Reply) -> wasmtime::Result<()> {
        let _running = self.component.runtime.run();
        let (mut store, proxy) = Guest::start(&self.component, &self.grant, &self.memory).await?;
        let is_secure = request.headers().get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let mut http = store.data_mut().http();
        let request = http.new_incoming_request(if is_secure { Scheme::Https } else { Scheme::Http }, request)?;
        let reply = http.new_response_outparam(reply)?;
        proxy.wasi_http_incoming_handler().call_handle(&mut store, request, reply).await?;
        store.data_mut().has_returned = true;
        Ok(())
    }
}
