//! The gRPC end of the xDS server.

use std::{convert::Infallible, sync::Arc, time::Duration};

use ebb_api::ingress::CLASS_SUFFIX;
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
    Xds,
    messages::{Request, Response},
    stream::Session,
};
use crate::{context::Context, translation};

const METHOD: &str = "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";
const PATIENCE: Duration = Duration::from_secs(10);

/// Between two rounds of answers, so that a burst of changes makes few.
const PAUSE: Duration = Duration::from_millis(10);

type Answers = mpsc::Sender<Result<Response, Status>>;

struct Server {
    xds: Arc<Xds>,
    context: Arc<Context>,
}

pub async fn serve(listener: TcpListener, xds: Arc<Xds>, context: Arc<Context>) {
    let (server, mut connections) = (Arc::new(Server { xds, context }), JoinSet::new());
    loop {
        let (stream, _) = ebb_net::accept(&listener).await;
        connections.spawn(server.clone().converse(stream));
        while connections.try_join_next().is_some() {}
    }
}

impl Server {
    async fn converse(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(move |request: http::Request<_>| {
            let server = self.clone();
            let method = tower::service_fn(move |call: tonic::Request<Streaming<Request>>| {
                let ((answers, stream), server) = (mpsc::channel(1), server.clone());
                tokio::spawn(async move {
                    if let Err(status) = server.stream(call.into_inner(), &answers).await {
                        let _ = answers.send(Err(status)).await;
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
            .keep_alive_interval(PATIENCE)
            .keep_alive_timeout(PATIENCE)
            .max_concurrent_streams(4);
        // An Envoy that hangs up connects again.
        let _ = server.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn stream(&self, mut requests: Streaming<Request>, answers: &Answers) -> Result<(), Status> {
        let first =
            timeout(PATIENCE, requests.message()).await.map_err(|_| Status::deadline_exceeded("no request came"))??;
        let mut first = first.ok_or_else(|| Status::invalid_argument("no request came"))?;
        let node = first.node.take().unwrap_or_default();
        // Digests are compared, so that the time taken says nothing of the token.
        let expected = self.context.links.key.get().map(|root| ebb_registry::sha256(root.xds_token().as_bytes()));
        if expected != Some(ebb_registry::sha256(node.id.as_bytes())) {
            return Err(Status::unauthenticated("the node's id must be the token in the Secret ebb-xds"));
        }
        let name = format!("{}{CLASS_SUFFIX}", node.cluster);
        let mut changes = self.xds.changes.subscribe();
        let mut config = self.context.cluster.config.subscribe();
        self.xds.caught_up(&name).await;

        let mut session = Session::new(&self.xds, &name);
        session.hear(first);
        loop {
            let class = self.context.plugins.classes.get(&name);
            let class =
                class.ok_or_else(|| Status::not_found("the node's cluster must be the name of an ingress plugin"))?;
            let setup = translation::setup(&self.context, &class).await;
            self.xds.set_up(&name, &setup.map_err(|condition| Status::unavailable(condition.message))?);
            changes.mark_unchanged();
            while let Some(response) = session.next() {
                answers.send(Ok(response)).await.map_err(|_| Status::cancelled("the Envoy has gone"))?;
            }
            tokio::select! {
                request = requests.message() => match request? {
                    Some(request) => session.hear(request),
                    None => return Ok(()),
                },
                _ = changes.changed() => sleep(PAUSE).await,
                _ = config.changed() => {}
            }
        }
    }
}
