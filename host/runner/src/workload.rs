//! One revision in a runner.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::oneshot,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use wasmtime_wasi_http::WasiBody;

use crate::{config::GuestConfig, limits::Limits, memory::MemoryPool, runtime::Component};

pub struct Workload {
    component: Component,
    config: Mutex<Arc<GuestConfig>>,
    instances: Mutex<HashMap<u32, Arc<Limits>>>,
    network: Arc<crate::network::Network>,
    ended: CancellationToken,
}

impl Workload {
    pub fn new(component: Component, config: GuestConfig) -> Arc<Self> {
        Arc::new(Self {
            component,
            config: Mutex::new(config.into()),
            instances: Mutex::default(),
            network: Arc::default(),
            ended: CancellationToken::new(),
        })
    }

    /// Applies to the requests that start from now on.
    pub fn set_config(&self, config: GuestConfig) {
        *self.config.lock() = config.into();
    }

    /// Whether the code stays in memory while there are no requests.
    pub fn keep_loaded(&self, _is_kept: bool) {}

    /// Ends every connection and every request at once, and refuses new ones.
    pub fn end(&self) {
        self.ended.cancel();
    }

    /// Serves HTTP until the connection closes. Call it in a task of [`crate::Runtime::spawn`].
    pub async fn serve(self: &Arc<Self>, instance: u32, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let new_limits = || Arc::new(Limits { memory: MemoryPool::new(self.config.lock().settings.memory_bytes) });
        let (workload, limits) =
            (self.clone(), self.instances.lock().entry(instance).or_insert_with(new_limits).clone());
        let service = service_fn(move |request| respond(workload.clone(), limits.clone(), request));
        let server = ebb_net::http::server(TokioExecutor::new());
        // A client that hangs up is no fault of the component's.
        let _ = self.ended.run_until_cancelled(server.serve_connection(TokioIo::new(stream), service)).await;
    }
}

async fn respond(
    workload: Arc<Workload>,
    limits: Arc<Limits>,
    request: Request<Incoming>,
) -> Result<Response<WasiBody>, Infallible> {
    let ((reply, response), stop) = (oneshot::channel(), workload.ended.child_token());
    // An instance ends if its client disconnects before the response starts. After that it may run until the timeout.
    let on_disconnect = stop.clone().drop_guard();
    let instance = tokio::spawn(async move {
        let (config, _ticking) = (workload.config.lock().clone(), workload.component.runtime.keep_ticking());
        let limit = Duration::from_secs(config.settings.timeout_seconds);
        let (status, message) = match stop
            .run_until_cancelled(timeout(
                limit,
                workload.component.handler.handle(&config, &workload.network, &limits, request, reply),
            ))
            .await?
        {
            Ok(Ok(())) => return None,
            Ok(Err(error)) => {
                (StatusCode::INTERNAL_SERVER_ERROR, format!("the component failed: {}", error.root_cause()))
            }
            Err(_) => (StatusCode::GATEWAY_TIMEOUT, format!("the component ran past its timeout of {limit:?}")),
        };
        config.log_message(&message);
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
