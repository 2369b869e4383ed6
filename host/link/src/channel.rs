//! Messages in both directions, with limits on their size and on how long they may take.

use std::time::Duration;

use futures::StreamExt;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncWriteExt, ReadHalf, WriteHalf, split},
    net::TcpStream,
    time::timeout,
};
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::Error;

/// A helper runs in a tenant's pod, so only an authenticated proxy may send more than this.
const SMALL_MESSAGE_BYTES: usize = 4 << 10;
pub(crate) const LARGE_MESSAGE_BYTES: usize = 16 << 20;
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// The transport of every internal channel.
pub type Stream = tokio_rustls::TlsStream<TcpStream>;

pub struct Channel {
    pub receiver: Receiver,
    pub sender: Sender,
}

impl Channel {
    pub(crate) fn new(stream: Stream) -> Self {
        let (read, write) = split(stream);
        let lines = FramedRead::with_capacity(read, LinesCodec::new_with_max_length(SMALL_MESSAGE_BYTES), 512);
        Self { receiver: Receiver(lines), sender: Sender(write) }
    }

    #[cfg(feature = "kubernetes")]
    pub(crate) fn for_large_messages(stream: Stream) -> Self {
        let mut channel = Self::new(stream);
        channel.receiver.allow_large_messages();
        channel
    }
}

pub struct Receiver(FramedRead<ReadHalf<Stream>, LinesCodec>);

impl Receiver {
    /// Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        Ok(serde_json::from_str(&self.0.next().await.ok_or(Error::Closed)??)?)
    }

    pub async fn receive_within<T: DeserializeOwned>(&mut self, limit: Duration) -> Result<T, Error> {
        timeout(limit, self.receive()).await.map_err(|_| Error::TimedOut)?
    }

    pub(crate) fn allow_large_messages(&mut self) {
        self.set_limit(LARGE_MESSAGE_BYTES);
    }

    /// A message of more bytes is an error.
    pub fn set_limit(&mut self, bytes: usize) {
        *self.0.decoder_mut() = LinesCodec::new_with_max_length(bytes);
    }
}

pub struct Sender(WriteHalf<Stream>);

impl Sender {
    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), Error> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let send = async {
            self.0.write_all(&line).await?;
            self.0.flush().await
        };
        Ok(timeout(SEND_TIMEOUT, send).await.map_err(|_| Error::TimedOut)??)
    }
}
