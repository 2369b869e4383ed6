//! The server's end of every internal channel: who may connect, and how they prove it.

use std::{collections::HashSet, io, net::IpAddr};

use tokio::{net::TcpStream, sync::watch};

use crate::{Channel, Error, Identity, Secret, Stream, handshake};

/// The default admits nobody.
#[derive(Default)]
pub struct Acceptor {
    /// The root secret, once a controller has it.
    root: watch::Sender<Option<Secret>>,
    /// The addresses of the proxies' pods.
    peers: watch::Sender<HashSet<IpAddr>>,
}

pub struct AcceptedLink {
    /// A helper has proved its revision, but not its pod or its address.
    pub identity: Identity,
    /// Where the connection comes from.
    pub source: IpAddr,
    pub channel: Channel,
}

impl Acceptor {
    /// For a controller. Each connection is checked against the value that `root` has at that time.
    pub fn new(root: watch::Sender<Option<Secret>>) -> Self {
        Self { root, ..Self::default() }
    }

    /// Sets up a connection for a protocol other than the link's. The server must still authenticate its client, as the
    /// xDS server does with [`Self::is_xds_token`].
    pub async fn accept_stream(&self, stream: TcpStream) -> io::Result<Stream> {
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Authenticates a link from a proxy or a helper.
    pub async fn accept_link(&self, stream: TcpStream) -> Result<AcceptedLink, Error> {
        let root = self.root.borrow().clone().ok_or(Error::NoKey)?;
        let source = stream.peer_addr()?.ip().to_canonical();
        let mut channel = Channel::new(self.accept_stream(stream).await?);
        let identity = handshake::as_server(&mut channel, &root).await?;
        Ok(AcceptedLink { identity, source, channel })
    }

    pub fn is_xds_token(&self, token: &str) -> bool {
        // Signatures are compared, so that the time taken says nothing about the token.
        self.root.borrow().as_ref().is_some_and(|root| root.verify(token, &root.sign(&root.xds_token())).is_ok())
    }

    pub fn set_peers(&self, addresses: impl IntoIterator<Item = IpAddr>) {
        self.peers.send_replace(addresses.into_iter().collect());
    }

    /// Whether a connection comes from a proxy. Proxies trust each other by source address alone.
    pub fn is_peer(&self, source: IpAddr) -> bool {
        self.peers.borrow().contains(&source)
    }
}
