//! The HTTP requests that a component sends.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use ebb_api::keys::ALLOWED_HOSTS;
use http::{Request, Response, Uri, header::HOST, uri::Scheme};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use crate::config::GuestConfig;

type BoxedFuture<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// A response, and the future that must be polled to receive its body.
type Exchange = (Response<WasiBody>, BoxedFuture<()>);

/// Trusts the public authorities, and this machine's.
static TLS: LazyLock<Option<TlsConnector>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(ebb_net::tls::provider());
    let config = config.with_safe_default_protocol_versions().ok()?.with_root_certificates(roots);
    Some(Arc::new(config.with_no_client_auth()).into())
});

pub struct Outbound(pub Arc<GuestConfig>);

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: BoxedFuture<()>,
    ) -> BoxedFuture<Exchange> {
        Box::new(send(self.0.clone(), request, options.unwrap_or_default()))
    }
}

async fn send(
    config: Arc<GuestConfig>,
    mut request: Request<WasiBody>,
    options: RequestOptions,
) -> Result<Exchange, Error> {
    let uri = std::mem::take(request.uri_mut());
    let (host, is_secure) = (uri.host().ok_or(Error::HttpRequestUriInvalid)?, uri.scheme() == Some(&Scheme::HTTPS));
    let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
    if !config.settings.allowed_hosts.allow(host, port) {
        config.log_message(format_args!(
            "denied a request to {host}:{port}; to allow it, add it to the annotation {ALLOWED_HOSTS}"
        ));
        return Err(Error::HttpRequestDenied);
    }
    *request.uri_mut() = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    let authority = uri.port().map_or(host.into(), |port| format!("{host}:{port}"));
    request.headers_mut().insert(HOST, authority.parse().map_err(|_| Error::HttpRequestUriInvalid)?);

    // If the component sets no timeout, that of the incoming request still applies.
    let limit = |limit: Option<Duration>| limit.unwrap_or(Duration::MAX);
    let connect = async {
        match (config.resolver)(host).filter(|_| port == 80) {
            Some(address) => TcpStream::connect(address).await,
            None => TcpStream::connect((host, port)).await,
        }
    };
    let stream = timeout(limit(options.connect_timeout), connect).await.map_err(|_| Error::ConnectionTimeout)?;
    let stream = stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream)).map_err(Error::Connect)?;
    let answer = async {
        if !is_secure {
            return exchange(stream, request).await;
        }
        let name = ServerName::try_from(host.to_owned()).map_err(|_| Error::HttpRequestUriInvalid)?;
        exchange(
            TLS.as_ref().ok_or(Error::ConfigurationError)?.connect(name, stream).await.map_err(Error::Tls)?,
            request,
        )
        .await
    };
    timeout(limit(options.first_byte_timeout), answer).await.map_err(|_| Error::ConnectionReadTimeout)?
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<WasiBody>,
) -> Result<Exchange, Error> {
    let (mut sender, connection) = ebb_net::http::http1_client().handshake(TokioIo::new(stream)).await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let response = sender.send_request(request).await?.map(|body| body.map_err(Error::from).boxed_unsync());
    Ok((response, Box::new(async { Ok(connection.await.unwrap_or(Ok(()))?) })))
}
