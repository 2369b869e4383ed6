//! The gRPC end of the xDS server.

use std::{convert::Infallible, sync::Arc, time::Duration};

use ebb_api::ingress::CLASS_SUFFIX;
use ebb_link::Principal;
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming, server::Grpc};
use tonic_prost::ProstCodec;

use super::{
    messages::{DiscoveryRequest, DiscoveryResponse},
    session::Session,
    store::XdsStore,
};
use crate::{context::Context, log, setup};

pub const METHOD: &str = "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(10);

/// The wait after a change, so that a burst of changes leads to few responses.
const DEBOUNCE: Duration = Duration::from_millis(10);

type Responses = mpsc::Sender<Result<DiscoveryResponse, Status>>;

struct Server {
    xds: Arc<XdsStore>,
    context: Arc<Context>,
}

pub async fn serve(listener: TcpListener, xds: Arc<XdsStore>, context: Arc<Context>) {
    let (server, mut connections) = (Arc::new(Server { xds, context }), JoinSet::new());
    loop {
        let (stream, _) = ebb_net::accept(&listener).await;
        connections.spawn(server.clone().serve_connection(stream));
        while let Some(ended) = connections.try_join_next() {
            if let Err(error) = ended {
                tracing::error!(target: log::INGRESS, "an xDS connection has ended: {error}");
            }
        }
    }
}

impl Server {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        let stream = match self.context.links.certificates.tls.accept(stream, Principal::Gateway).await {
            Ok(stream) => stream,
            Err(error) => return tracing::debug!(target: log::INGRESS, "refused an xDS connection: {error}"),
        };
        let service = service_fn(move |request: http::Request<_>| {
            let server = self.clone();
            let method = tower::service_fn(move |call: tonic::Request<Streaming<DiscoveryRequest>>| {
                let ((responses, stream), server) = (mpsc::channel(1), server.clone());
                tokio::spawn(async move {
                    if let Err(status) = server.stream(call.into_inner(), &responses).await {
                        let _ = responses.send(Err(status)).await;
                    }
                });
                std::future::ready(Ok::<_, Status>(tonic::Response::new(ReceiverStream::new(stream))))
            });
            async move {
                Ok::<_, Infallible>(match request.uri().path() {
                    METHOD => Grpc::new(ProstCodec::default()).streaming(method, request).await,
                    _ => Status::unimplemented("only the aggregated state-of-the-world stream is served").into_http(),
                })
            }
        });
        let mut server = http2::Builder::new(TokioExecutor::new());
        server
            .timer(TokioTimer::new())
            .keep_alive_interval(KEEP_ALIVE_INTERVAL)
            .keep_alive_timeout(KEEP_ALIVE_TIMEOUT)
            .max_concurrent_streams(4);
        // An Envoy that hangs up connects again.
        let _ = server.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn stream(&self, mut requests: Streaming<DiscoveryRequest>, responses: &Responses) -> Result<(), Status> {
        let first = timeout(FIRST_REQUEST_TIMEOUT, requests.message())
            .await
            .map_err(|_| Status::deadline_exceeded("no request came"))??;
        let mut first = first.ok_or_else(|| Status::invalid_argument("no request came"))?;
        let node = first.node.take().unwrap_or_default();
        let name = format!("{}{CLASS_SUFFIX}", node.cluster);
        let mut changes = self.xds.changes();
        let mut config = self.context.cluster.config.subscribe();
        self.xds.synced(&name).await;

        let mut session = Session::new(&self.xds, &name);
        session.on_request(first);
        loop {
            let class = self.context.plugins.classes.of_class(&name);
            let class =
                class.ok_or_else(|| Status::not_found("the node's cluster must be the name of an ingress plugin"))?;
            let setup = setup::current(&self.context, &class).await;
            self.xds.set_setup(&name, &setup.map_err(|condition| Status::unavailable(condition.message))?);
            changes.mark_unchanged();
            while let Some(response) = session.next() {
                responses.send(Ok(response)).await.map_err(|_| Status::cancelled("the Envoy has gone"))?;
            }
            tokio::select! {
                request = requests.message() => match request? {
                    Some(request) => session.on_request(request),
                    None => return Ok(()),
                },
                _ = changes.changed() => sleep(DEBOUNCE).await,
                _ = config.changed() => {}
            }
        }
    }
}
