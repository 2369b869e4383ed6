//! The server's end of every internal channel: who may connect, and how they prove it.

use std::net::IpAddr;

use rustls::{client::verify_server_name, pki_types::CertificateDer, server::ParsedCertificate};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{Channel, Error, Identity, MutualTls, Principal, credentials::HANDSHAKE_TIMEOUT};

pub struct AcceptedLink {
    /// A helper has proved its revision, but not its pod or its address.
    pub identity: Identity,
    /// Where the connection comes from.
    pub source: IpAddr,
    pub channel: Channel,
}

impl MutualTls {
    /// Admits only `client`.
    pub async fn accept(&self, stream: TcpStream, client: Principal<'_>) -> Result<TlsStream<TcpStream>, Error> {
        let stream = self.accept_any(stream).await?;
        check_name(client_certificate(&stream)?, client).map(|()| stream)
    }

    /// Admits only `client`, for messages.
    pub async fn accept_channel(&self, stream: TcpStream, client: Principal<'_>) -> Result<Channel, Error> {
        Ok(Channel::new(self.accept(stream, client).await?.into()))
    }

    /// Admits a link from a proxy or a helper.
    pub async fn accept_link(&self, stream: TcpStream) -> Result<AcceptedLink, Error> {
        let source = stream.peer_addr()?.ip().to_canonical();
        let stream = self.accept_any(stream).await?;
        let certificate = client_certificate(&stream)?.clone();
        let mut channel = Channel::new(stream.into());
        let identity: Identity = channel.receiver.receive_within(HANDSHAKE_TIMEOUT).await?;
        check_name(&certificate, identity.principal())?;
        if identity.principal() == Principal::Proxy {
            channel.receiver.allow_large_messages();
        }
        Ok(AcceptedLink { identity, source, channel })
    }

    /// Admits every certificate from ebb's authority, and so any tenant's helper.
    pub(crate) async fn accept_any(&self, stream: TcpStream) -> Result<TlsStream<TcpStream>, Error> {
        stream.set_nodelay(true)?;
        let handshake = TlsAcceptor::from(self.configs()?.server.clone()).accept(stream);
        Ok(timeout(HANDSHAKE_TIMEOUT, handshake).await.map_err(|_| Error::TimedOut)??)
    }
}

pub(crate) fn client_certificate(stream: &TlsStream<TcpStream>) -> Result<&CertificateDer<'static>, rustls::Error> {
    stream.get_ref().1.peer_certificates().and_then(<[_]>::first).ok_or(rustls::Error::NoCertificatesPresented)
}

pub(crate) fn check_name(certificate: &CertificateDer, expected: Principal) -> Result<(), Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, &expected.server_name()?)
        .map_err(|_| Error::WrongPrincipal(expected.name()))
}
