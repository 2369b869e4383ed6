//! The HTTP requests that a component sends.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use ebb_api::{keys::ALLOWED_HOSTS, wasm::canonical_host};
use http::{
    Method, Request, Response, Uri,
    header::{CONTENT_LENGTH, HOST},
    uri::Scheme,
};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore, client::Resumption, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, oneshot},
    time::{sleep, timeout},
};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use crate::{
    config::GuestConfig,
    host_memory::{self, Meter},
    network::{Connection, MAX_IDLE, MAX_SOCKETS, Network, Origin},
};

/// A server may close an idle connection just as a request is on its way. A request that cannot be sent twice
/// therefore takes only a connection that is younger than the idle timeout of common servers, the shortest of which
/// is two seconds.
const MAX_IDLE_WITHOUT_RETRY: Duration = Duration::from_secs(1);

/// How long a connection may take to become idle once the component has dropped the response.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection has one such buffer in each direction, also while it is idle. The head of a response must fit into it.
const MAX_BUFFER_BYTES: usize = 256 << 10;

type BoxedFuture<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// A response, and a future that the component holds for as long as it wants the connection.
type Exchange = (Response<WasiBody>, BoxedFuture<()>);

/// Trusts the public authorities, and this machine's.
static TLS: LazyLock<Option<TlsConnector>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(ebb_net::tls::provider());
    let config = config.with_safe_default_protocol_versions().ok()?.with_root_certificates(roots);
    let mut config = config.with_no_client_auth();
    // All revisions share this configuration, and a resumed session would link one revision's requests to another's.
    config.resumption = Resumption::disabled();
    Some(Arc::new(config).into())
});

pub struct Outbound {
    client: Client,
    pub meter: Meter,
    bodies: usize,
}

#[derive(Clone)]
struct Client {
    config: Arc<GuestConfig>,
    network: Arc<Network>,
}

impl Outbound {
    pub fn new(config: Arc<GuestConfig>, network: Arc<Network>) -> Self {
        Self { client: Client { config, network }, meter: Meter::default(), bodies: 0 }
    }
}

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: BoxedFuture<()>,
    ) -> BoxedFuture<Exchange> {
        let (client, mut held) = (self.client.clone(), self.meter.begin_request(request.headers()));
        Box::new(async move {
            let (response, connection) = client.send(request, options.unwrap_or_default()).await?;
            held.add(response.headers());
            let response = response.map(|body| {
                let keep_held = move |error| {
                    let _held = &held;
                    Error::from(error)
                };
                body.map_err(keep_held).boxed_unsync()
            });
            Ok((response, release_when_idle(client.network, connection)))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        self.bodies += 1;
        host_memory::chunk_bytes(self.bodies)
    }

    fn p3_outgoing_body_chunk_size(&mut self) -> usize {
        host_memory::CHUNK_BYTES
    }
}

impl Client {
    async fn send(
        &self,
        mut request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<(Response<Incoming>, Connection), Error> {
        let origin = self.admit(&mut request)?;
        // If the component sets no timeout, that of the incoming request still applies.
        let [connect_timeout, first_byte_timeout] =
            [options.connect_timeout, options.first_byte_timeout].map(|limit| limit.unwrap_or(Duration::MAX));

        let is_repeatable = is_repeatable(&request);
        let max_idle = if is_repeatable { MAX_IDLE } else { MAX_IDLE_WITHOUT_RETRY };
        if let Some(mut connection) = self.network.pool.take(&origin, max_idle) {
            let copy = is_repeatable.then(|| without_body(&request));
            let answer = timeout(first_byte_timeout, connection.sender.try_send_request(request)).await;
            request = match answer.map_err(|_| Error::ConnectionReadTimeout)? {
                Ok(response) => return Ok((response, connection)),
                Err(mut error) => error.take_message().or(copy).ok_or_else(|| error.into_error())?,
            };
        }

        let connected = timeout(connect_timeout, self.connect(&origin)).await;
        let (stream, permit) = connected.map_err(|_| Error::ConnectionTimeout)?.map_err(Error::Connect)?;
        let answer = async {
            let mut connection = if origin.is_secure {
                let name = ServerName::try_from(origin.host.clone()).map_err(|_| Error::HttpRequestUriInvalid)?;
                let stream = TLS.as_ref().ok_or(Error::ConfigurationError)?.connect(name, stream).await;
                handshake(origin, stream.map_err(Error::Tls)?, permit).await?
            } else {
                handshake(origin, stream, permit).await?
            };
            Ok((connection.sender.send_request(request).await?, connection))
        };
        timeout(first_byte_timeout, answer).await.map_err(|_| Error::ConnectionReadTimeout)?
    }

    /// Checks where the request goes, and gives it the form that HTTP/1.1 sends.
    fn admit(&self, request: &mut Request<WasiBody>) -> Result<Origin, Error> {
        let uri = std::mem::take(request.uri_mut());
        let (host, is_secure) = (uri.host().ok_or(Error::HttpRequestUriInvalid)?, uri.scheme() == Some(&Scheme::HTTPS));
        let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        if !self.config.settings.allowed_hosts.allow(host, port) {
            self.config.log_message(format_args!(
                "denied a request to {host}:{port}; to allow it, add it to the template's annotation {ALLOWED_HOSTS}"
            ));
            return Err(Error::HttpRequestDenied);
        }
        *request.uri_mut() = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        let authority = uri.port().map_or(host.into(), |port| format!("{host}:{port}"));
        request.headers_mut().insert(HOST, authority.parse().map_err(|_| Error::HttpRequestUriInvalid)?);
        Ok(Origin { is_secure, host: canonical_host(host), port })
    }

    async fn connect(&self, Origin { host, port, .. }: &Origin) -> std::io::Result<(TcpStream, OwnedSemaphorePermit)> {
        let permit = match self.network.try_reserve_socket() {
            Some(permit) => permit,
            None => {
                self.config.log_message(format_args!(
                    "a request to {host}:{port} waits, because the revision is at its limit of {} open connections",
                    *MAX_SOCKETS
                ));
                self.network.reserve_socket().await?
            }
        };
        let addresses = match (self.config.resolver)(host).filter(|_| *port == 80) {
            Some(address) => vec![address],
            None => self.network.look_up(host).await?.into_iter().map(|ip| SocketAddr::new(ip, *port)).collect(),
        };
        let stream = TcpStream::connect(&*addresses).await?;
        stream.set_nodelay(true)?;
        Ok((stream, permit))
    }
}

/// Whether the request may be sent again when it is unknown if the server saw it.
fn is_repeatable(request: &Request<WasiBody>) -> bool {
    let has_no_body = match request.headers().get(CONTENT_LENGTH) {
        Some(length) => length == "0",
        // hyper sends no body of unknown length with these two methods.
        None if matches!(*request.method(), Method::GET | Method::HEAD) => request.body().size_hint().lower() == 0,
        None => request.body().is_end_stream(),
    };
    has_no_body && request.method().is_idempotent()
}

fn without_body(request: &Request<WasiBody>) -> Request<WasiBody> {
    let mut copy = Request::default();
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    copy
}

async fn handshake(
    origin: Origin,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    permit: OwnedSemaphorePermit,
) -> Result<Connection, Error> {
    let mut client = ebb_net::http::http1_client();
    let (sender, connection) = client.max_buf_size(MAX_BUFFER_BYTES).handshake(TokioIo::new(stream)).await?;
    let task = tokio::spawn(async move {
        // The response, or its body, carries any error.
        let _ = connection.await;
        drop(permit);
    });
    Ok(Connection { origin, sender, _task: AbortOnDropHandle::new(task) })
}

/// The future ends when both bodies have. Dropping it closes a connection that is still busy.
fn release_when_idle(network: Arc<Network>, mut connection: Connection) -> BoxedFuture<()> {
    let (mut in_use, ended) = oneshot::channel::<()>();
    tokio::spawn(async move {
        let abandoned = async {
            in_use.closed().await;
            sleep(DRAIN_TIMEOUT).await;
        };
        let is_idle = tokio::select! {
            ready = connection.sender.ready() => ready.is_ok(),
            () = abandoned => false,
        };
        if is_idle {
            network.release(connection);
        }
    });
    Box::new(async {
        let _ = ended.await;
        Ok(())
    })
}
