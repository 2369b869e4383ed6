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

    /// Opens a link to a controller.
    pub async fn connect_link(&self, address: impl ToSocketAddrs, identity: &Identity) -> Result<Channel, Error> {
        let mut channel = Channel::new(self.connect(address, Principal::Controller).await?);
        channel.sender.send(identity).await?;
        Ok(channel)
    }
}
