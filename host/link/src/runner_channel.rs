//! Opens and admits the connections to a shared runner.

use std::net::SocketAddr;

use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::{
    Channel, Error, MutualTls, Principal, Stream,
    acceptor::{check_name, client_certificate},
    credentials::HANDSHAKE_TIMEOUT,
    runner::{Hello, Welcome},
};

const MAX_GREETING_BYTES: usize = 1 << 10;

/// A client that has proved its role, and waits for an answer.
pub struct RunnerClient {
    pub hello: Hello,
    stream: Stream,
}

impl MutualTls {
    /// Fails unless a runner of this namespace accepts `hello`.
    pub async fn connect_runner(&self, address: SocketAddr, namespace: &str, hello: &Hello) -> Result<Stream, Error> {
        let mut stream = self.connect(address, Principal::Runner(namespace)).await?;
        write_line(&mut stream, hello).await?;
        match read_line(&mut stream).await? {
            Welcome::Accepted => Ok(stream),
            Welcome::Refused => Err(Error::NotServed),
        }
    }

    /// Like [`Self::connect_runner`], for messages.
    pub async fn link_to_runner(&self, address: SocketAddr, namespace: &str, hello: &Hello) -> Result<Channel, Error> {
        self.connect_runner(address, namespace, hello).await.map(Channel::for_large_messages)
    }

    /// Admits the controller and the proxies, each only in its own role.
    pub async fn accept_runner_client(&self, stream: TcpStream) -> Result<RunnerClient, Error> {
        let stream = self.accept_any(stream).await?;
        let certificate = client_certificate(&stream)?.clone();
        let mut stream = stream.into();
        let hello = read_line(&mut stream).await?;
        check_name(&certificate, if hello == Hello::Controller { Principal::Controller } else { Principal::Proxy })?;
        Ok(RunnerClient { hello, stream })
    }
}

impl RunnerClient {
    pub async fn accept(mut self) -> Result<Stream, Error> {
        write_line(&mut self.stream, &Welcome::Accepted).await.map(|()| self.stream)
    }

    pub async fn accept_link(self) -> Result<Channel, Error> {
        self.accept().await.map(Channel::for_large_messages)
    }

    pub async fn refuse(mut self) -> Result<(), Error> {
        write_line(&mut self.stream, &Welcome::Refused).await
    }
}

async fn write_line(stream: &mut Stream, message: &impl Serialize) -> Result<(), Error> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line).await?;
    Ok(stream.flush().await?)
}

/// Leaves whatever follows the line in the stream.
async fn read_line<T: DeserializeOwned>(stream: &mut Stream) -> Result<T, Error> {
    let read = async {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') && line.len() < MAX_GREETING_BYTES {
            line.push(stream.read_u8().await?);
        }
        Ok(serde_json::from_slice(&line)?)
    };
    timeout(HANDSHAKE_TIMEOUT, read).await.map_err(|_| Error::TimedOut)?
}
