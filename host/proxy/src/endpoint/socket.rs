//! A connection to an app, as hyper reads and writes it.

use std::{
    io::{self, ErrorKind, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
};

use super::ack_timeout::AckTimeout;
use crate::{
    backpressure::{READ_SIZE, TLS_BUFFER_SIZE},
    write_batch::BatchedStream,
};

pub enum Transport {
    Plain(BatchedStream),
    Tls(Box<ebb_link::Stream>),
}

impl From<ebb_link::Stream> for Transport {
    fn from(mut stream: ebb_link::Stream) -> Self {
        if let ebb_link::Stream::Client(stream) = &mut stream {
            stream.get_mut().1.set_buffer_limit(Some(TLS_BUFFER_SIZE));
        }
        Self::Tls(stream.into())
    }
}

trait Io: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}

impl Transport {
    pub fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(stream) => stream.tcp(),
            Self::Tls(stream) => stream.get_ref().0,
        }
    }

    fn io(&mut self) -> Pin<&mut dyn Io> {
        Pin::new(match self {
            Self::Plain(stream) => stream,
            Self::Tls(stream) => stream,
        })
    }
}

pub struct Socket {
    stream: Transport,
    pub control: Arc<Control>,
    ack_timeout: AckTimeout,
    is_http2: bool,
    _descriptor: OwnedSemaphorePermit,
}

/// Lets the request that drives an HTTP/1 connection control the socket, which hyper owns.
#[derive(Default)]
pub struct Control {
    /// At 0 nothing is read, and whoever raises it polls the connection again.
    pub read_size: AtomicUsize,
    /// Makes the next write ask the kernel first whether the app has closed the connection.
    pub must_check_open: AtomicBool,
    /// Lets the request's head leave with the worker's next batch. It then counts as written, even if that fails.
    pub may_batch: AtomicBool,
    /// Whether the connection carries HTTP, and not the protocol of an upgrade.
    pub is_in_exchange: AtomicBool,
    /// Whether any byte of the current request has left.
    pub has_written: AtomicBool,
}

impl Socket {
    pub fn new(stream: Transport, descriptor: OwnedSemaphorePermit) -> Self {
        let control = Control { read_size: READ_SIZE.into(), ..Control::default() };
        Self { stream, control: control.into(), ack_timeout: AckTimeout::OFF, is_http2: false, _descriptor: descriptor }
    }

    pub fn for_http2(self) -> Self {
        Self { is_http2: true, ..self }
    }

    /// The app may have refused an upload and hung up. Reading finds its answer, or else the same error.
    fn defer_to_read<T>(&self, written: io::Result<T>) -> Poll<io::Result<T>> {
        let Control { is_in_exchange, has_written, .. } = &*self.control;
        match written {
            Err(_) if is_in_exchange.load(Relaxed) && has_written.load(Relaxed) => Poll::Pending,
            written => Poll::Ready(written),
        }
    }

    fn is_open_and_idle(&self) -> bool {
        let peeked = SockRef::from(self.stream.tcp()).peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = match self.control.read_size.load(Relaxed) {
            0 => Poll::Pending,
            size => Pin::new(&mut self.stream.io().take(size as u64)).poll_read(context, buffer),
        };
        // HTTP/2 has flow control of its own, so a server that runs reads whatever comes.
        if self.is_http2 && read.is_ready() {
            self.ack_timeout.reset();
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.control.must_check_open.swap(false, Relaxed) && !self.is_open_and_idle() {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        let Self { stream, control, .. } = &mut *self;
        let batched = match stream {
            Transport::Plain(stream) if control.may_batch.load(Relaxed) && !control.has_written.load(Relaxed) => {
                stream.write_in_batch(context, slices)
            }
            _ => None,
        };
        let written = match batched {
            Some(length) => Ok(length),
            None => ready!(stream.io().poll_write_vectored(context, slices)),
        };
        if let Ok(bytes) = written {
            let Self { stream, control, ack_timeout, .. } = &mut *self;
            if !control.has_written.swap(true, Relaxed) {
                ack_timeout.reset();
            }
            ack_timeout.record_write(stream.tcp(), bytes)?;
        }
        self.defer_to_read(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let flushed = ready!(self.stream.io().poll_flush(context));
        self.defer_to_read(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream.io().poll_shutdown(context)
    }
}
