//! One revision in a runner: its connections, and its instances with their limits.

use std::{
    collections::HashMap,
    convert::Infallible,
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use ebb_link::runner::RevisionUsage;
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
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use wasmtime_wasi_http::WasiBody;

use crate::{
    budget::Share, component::Component, config::GuestConfig, cpu_meter::CpuMeter, handler::Reply, limits::Limits,
    network::Network, slot_pool, turns::Turns,
};

/// Dropping it ends the requests that still run.
pub struct Workload {
    revision: Arc<Revision>,
    memory: Arc<Share>,
    /// An instance exists while it has a connection or a request.
    instances: Mutex<HashMap<u32, Weak<Limits>>>,
    is_kept_loaded: AtomicBool,
}

/// What a request needs of its workload.
struct Revision {
    component: Component,
    config: Mutex<Arc<GuestConfig>>,
    network: Arc<Network>,
    turns: Turns,
    meter: CpuMeter,
    ended: CancellationToken,
}

type Failure = (StatusCode, String);

impl Workload {
    pub fn new(component: Component, config: GuestConfig) -> Arc<Self> {
        let (memory, turns) = (component.host.budget.share(), Turns::new(component.host.cores));
        let config = Mutex::new(config.into());
        let revision = Arc::new(Revision {
            component,
            config,
            network: Arc::default(),
            turns,
            meter: CpuMeter::default(),
            ended: CancellationToken::new(),
        });
        Arc::new(Self { revision, memory, instances: Mutex::default(), is_kept_loaded: AtomicBool::new(false) })
    }

    /// Applies to the requests that start from now on. An instance keeps its limits, which a Revision never changes.
    pub fn set_config(&self, config: GuestConfig) {
        *self.revision.config.lock() = config.into();
    }

    /// Whether the code stays in memory while there are no requests.
    pub fn keep_loaded(&self, is_kept: bool) {
        let component = self.revision.component.clone();
        if self.is_kept_loaded.swap(is_kept, Relaxed) == is_kept {
            return;
        }
        component.code.count_keeper(is_kept);
        if is_kept {
            // A request that needs the code reports a failure.
            self.revision.component.host.background().spawn(async move { component.load().await });
        } else {
            component.host.loader.sweep_soon();
        }
    }

    /// `None` if this call starts the measuring, which ends a while after the last call.
    pub fn measure(&self) -> Option<RevisionUsage> {
        Some(RevisionUsage { cpu_cores: self.revision.meter.take()?, memory_bytes: self.memory.used() })
    }

    /// Ends every connection and every request at once, and refuses new ones.
    pub fn end(&self) {
        self.revision.ended.cancel();
    }

    /// Serves HTTP until the connection closes. Call it in a task of [`crate::Runtime::spawn`].
    pub async fn serve(&self, instance: u32, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let (revision, limits) = (self.revision.clone(), self.limits(instance));
        let service = service_fn(move |request| respond(revision.clone(), limits.clone(), request));
        let server = ebb_net::http::server(TokioExecutor::new());
        // A client that hangs up is no fault of the component's.
        let _ = self.revision.ended.run_until_cancelled(server.serve_connection(TokioIo::new(stream), service)).await;
    }

    fn limits(&self, instance: u32) -> Arc<Limits> {
        let mut instances = self.instances.lock();
        instances.get(&instance).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limits = Arc::new(Limits::new(&self.revision.config.lock().settings, self.memory.clone()));
            instances.retain(|_, limits| limits.strong_count() > 0);
            instances.insert(instance, Arc::downgrade(&limits));
            limits
        })
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.keep_loaded(false);
        self.end();
    }
}

async fn respond(
    revision: Arc<Revision>,
    limits: Arc<Limits>,
    request: Request<Incoming>,
) -> Result<Response<WasiBody>, Infallible> {
    let (reply, response) = oneshot::channel();
    // A request ends if its client disconnects before the response starts. After that it may run until the timeout.
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        let config = revision.config.lock().clone();
        let limit = Duration::from_secs(config.settings.timeout_seconds);
        let run = pin!(revision.run(&config, &limits, request, reply));
        let late = |_| Err((StatusCode::GATEWAY_TIMEOUT, format!("the component ran past its timeout of {limit:?}")));
        let failure = revision.ended.run_until_cancelled(timeout(limit, run)).await?.unwrap_or_else(late).err()?;
        config.log_message(&failure.1);
        Some(failure)
    }));
    let (status, text) = match response.await {
        Ok(Ok(response)) => {
            task.detach();
            return Ok(response);
        }
        Ok(Err(code)) => (StatusCode::INTERNAL_SERVER_ERROR, format!("the component answered with the error {code:?}")),
        Err(_) => {
            let no_response = || (StatusCode::INTERNAL_SERVER_ERROR, "the component gave no response".into());
            task.await.ok().flatten().unwrap_or_else(no_response)
        }
    };
    let mut response =
        Response::new(Full::new(Bytes::from(text + "\n")).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    Ok(response)
}

impl Revision {
    async fn run(
        &self,
        config: &Arc<GuestConfig>,
        limits: &Limits,
        request: Request<Incoming>,
        reply: Reply,
    ) -> Result<(), Failure> {
        let handle = pin!(async {
            let handler = self.component.lease(config.settings.memory_bytes <= slot_pool::MAX_MEMORY_BYTES).await;
            let handler = handler.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
            let result = handler.handle(config, &self.network, limits, request, reply).await;
            result.map_err(|error| {
                (StatusCode::INTERNAL_SERVER_ERROR, format!("the component failed: {}", error.root_cause()))
            })
        });
        limits.run(&self.turns, &self.meter, &self.component.host.loader.epochs, handle).await
    }
}
