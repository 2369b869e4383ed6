//! A client's TCP connection, which ends with a reset if its last response was aborted.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
    time::Duration,
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::Client;
use crate::{descriptors::Accepted, memory::InUse};

/// About what an idle connection takes.
const CONNECTION_BYTES: usize = 21 << 10;

pub struct Socket {
    stream: TcpStream,
    client: Arc<Client>,
    _descriptor: Accepted,
    _memory: InUse,
}

impl Socket {
    pub fn new(stream: std::net::TcpStream, client: Arc<Client>, descriptor: Accepted) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let stream = TcpStream::from_std(stream)?;
        Ok(Self { stream, client, _descriptor: descriptor, _memory: InUse::new(CONNECTION_BYTES) })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.client.must_reset.load(Relaxed) {
            let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
