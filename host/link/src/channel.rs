//! Messages in both directions, with limits on their size and on silence.

use std::{io, time::Duration};

use futures::StreamExt;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::AsyncWriteExt,
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    time::timeout,
};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

const SMALL_MESSAGE_BYTES: usize = 4 << 10;
const LARGE_MESSAGE_BYTES: usize = 16 << 20;
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the connection closed")]
    Closed,
    #[error("the peer does not respond")]
    Silent,
    #[error("the peer does not hold the right key")]
    Unauthenticated,
    #[error("the peer speaks version {0} of the protocol, and this is version {ours}", ours = crate::VERSION)]
    Version(u32),
    #[error("the system has no randomness to give")]
    Randomness,
    #[error("a message is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Framing(#[from] LinesCodecError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Channel {
    pub receiver: Receiver,
    pub sender: Sender,
}

impl Channel {
    pub(crate) fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let (read, write) = stream.into_split();
        let lines = FramedRead::with_capacity(read, LinesCodec::new_with_max_length(SMALL_MESSAGE_BYTES), 512);
        Ok(Self { receiver: Receiver(lines), sender: Sender(write) })
    }
}

pub struct Receiver(FramedRead<OwnedReadHalf, LinesCodec>);

impl Receiver {
    /// Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        Ok(serde_json::from_str(&self.0.next().await.ok_or(Error::Closed)??)?)
    }

    pub async fn receive_within<T: DeserializeOwned>(&mut self, limit: Duration) -> Result<T, Error> {
        timeout(limit, self.receive()).await.map_err(|_| Error::Silent)?
    }

    pub(crate) fn allow_large_messages(&mut self) {
        *self.0.decoder_mut() = LinesCodec::new_with_max_length(LARGE_MESSAGE_BYTES);
    }
}

pub struct Sender(OwnedWriteHalf);

impl Sender {
    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), Error> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        Ok(timeout(SEND_TIMEOUT, self.0.write_all(&line)).await.map_err(|_| Error::Silent)??)
    }
}
