//! The client's end of every internal channel.

use tokio::{
    net::{TcpStream, ToSocketAddrs},
    time::timeout,
};
use tokio_rustls::TlsConnector;

use crate::{Channel, Error, Identity, MutualTls, Principal, Stream, credentials::HANDSHAKE_TIMEOUT};

impl MutualTls {
    /// Fails unless `server` answers. If the server refuses this client, the first read says so.
    pub async fn connect(&self, address: impl ToSocketAddrs, server: Principal<'_>) -> Result<Stream, Error> {
        let (connector, name) = (TlsConnector::from(self.configs()?.client.clone()), server.server_name()?);
        let connect = async {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            connector.connect(name, stream).await
        };
        Ok(timeout(HANDSHAKE_TIMEOUT, connect).await.map_err(|_| Error::TimedOut)??.into())
    }

    /// Like [`Self::connect`], for messages.
    pub async fn connect_channel(&self, address: impl ToSocketAddrs, server: Principal<'_>) -> Result<Channel, Error> {
        Ok(Channel::new(self.connect(address, server).await?))
    }

    /// Opens a link to a controller.
    pub async fn connect_link(&self, address: impl ToSocketAddrs, identity: &Identity) -> Result<Channel, Error> {
        let mut channel = self.connect_channel(address, Principal::Controller).await?;
        channel.sender.send(identity).await?;
        Ok(channel)
    }
}
