//! The client's end of every internal channel.

use std::io;

use tokio::{
    net::{TcpStream, ToSocketAddrs},
    time::timeout,
};

use crate::{
    Channel, Error, Identity, Secret, Stream,
    handshake::{self, STEP_TIMEOUT},
};

/// Opens a connection to another of ebb's processes, for a protocol other than the link's. A proxy uses this to reach
/// another proxy, which admits it by [`crate::Acceptor::is_peer`].
pub async fn connect_stream(address: impl ToSocketAddrs) -> io::Result<Stream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Opens a link to a controller.
pub async fn connect(address: impl ToSocketAddrs, identity: Identity, secret: &Secret) -> Result<Channel, Error> {
    let stream = timeout(STEP_TIMEOUT, connect_stream(address)).await.map_err(|_| Error::TimedOut)??;
    let mut channel = Channel::new(stream);
    handshake::as_client(&mut channel, identity, secret).await?;
    Ok(channel)
}
