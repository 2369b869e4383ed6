//! Finds where the app listens, and opens the pod's address to an app that listens only on loopback.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, bail};
use tokio::{
    io::{self, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub struct Locator {
    pod: IpAddr,
    port: u16,
    /// The loopback address to which the pod's address is relayed.
    relayed: Option<IpAddr>,
    /// Whether the app has been seen to listen on the pod's address itself.
    is_direct: bool,
}

impl Locator {
    pub fn new(pod: IpAddr, port: u16) -> Self {
        Self { pod, port, relayed: None, is_direct: false }
    }

    /// The address at which the app accepts connections now.
    pub async fn locate(&mut self) -> anyhow::Result<IpAddr> {
        let host = self.relayed.unwrap_or(self.pod);
        if self.accepts(host).await {
            self.is_direct = self.relayed.is_none();
            return Ok(host);
        }
        for loopback in LOOPBACK.into_iter().filter(|_| self.relayed.is_none() && !self.is_direct) {
            if !self.accepts(loopback).await {
                continue;
            }
            // The app may have opened every address since the first look.
            if self.accepts(self.pod).await {
                return Ok(self.pod);
            }
            let listener = ebb_net::listen((self.pod, self.port).into()).context("cannot relay to loopback")?;
            tokio::spawn(relay(listener, (loopback, self.port).into()));
            self.relayed = Some(loopback);
            return Ok(loopback);
        }
        bail!("nothing listens on port {}", self.port)
    }

    async fn accepts(&self, host: IpAddr) -> bool {
        // With nothing listening, a socket can be given that very port as its source port, and connect to itself.
        let stream = TcpStream::connect((host, self.port)).await;
        stream.is_ok_and(|stream| stream.local_addr().ok() != stream.peer_addr().ok())
    }
}

async fn relay(listener: TcpListener, app: SocketAddr) {
    loop {
        let (client, _) = ebb_net::accept(&listener).await;
        tokio::spawn(relay_connection(client, app));
    }
}

async fn relay_connection(mut client: TcpStream, app: SocketAddr) -> io::Result<()> {
    let mut app = TcpStream::connect(app).await?;
    app.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut app).await.map(drop)
}
