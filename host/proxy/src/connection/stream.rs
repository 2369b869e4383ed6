//! A client's socket, as hyper reads and writes it.
//!
//! It limits reads, encodes request targets that hyper would refuse, and adds a text to hyper's error responses.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    time::{Sleep, sleep},
};
use tokio_rustls::server::TlsStream;
use tokio_util::sync::PollSemaphore;

use super::request_line::RequestLine;
use crate::{
    backpressure::READ_SIZE, client::Client, descriptors::ClientPermit, error::RequestError, memory::MemoryEstimate,
    write_batch::BatchedStream,
};

/// Reading a head above this size needs one of the proxy's few permits for large heads.
const LARGE_HEAD_BYTES: usize = 64 << 10;

/// Closing a socket with unread bytes resets it, and the client would lose the response. So they are read for this
/// long.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);

/// The most that a parked connection reads. hyper's first read takes no more.
const FIRST_READ_SIZE: usize = 8 << 10;

/// TCP, or TLS over TCP.
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin + 'static {
    /// Makes dropping it send a TCP reset.
    fn reset_on_drop(&self);

    /// See [`BatchedStream::write_in_batch`].
    fn write_in_batch(&mut self, _: &Context, _: &[IoSlice]) -> Option<usize> {
        None
    }
}

impl Transport for BatchedStream {
    fn reset_on_drop(&self) {
        reset_on_drop(self.tcp());
    }

    fn write_in_batch(&mut self, context: &Context, slices: &[IoSlice]) -> Option<usize> {
        self.write_in_batch(context, slices)
    }
}

impl Transport for Box<TlsStream<TcpStream>> {
    fn reset_on_drop(&self) {
        reset_on_drop(self.get_ref().0);
    }
}

fn reset_on_drop(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

pub struct ClientStream<S: Transport> {
    inner: S,
    _permit: ClientPermit,
    client: Arc<Client>,
    /// How many requests hyper had read when `line` and `head_bytes` began.
    requests: u32,
    line: RequestLine,
    head_bytes: usize,
    large_head: Option<Box<LargeHead>>,
    /// Read and encoded, but not yet passed on.
    encoded: Bytes,
    error: Option<Box<ErrorResponse>>,
}

struct LargeHead {
    permits: PollSemaphore,
    permit: Option<OwnedSemaphorePermit>,
    _memory: MemoryEstimate,
}

/// Replaces hyper's response to a head that it cannot parse, because that response has no text.
struct ErrorResponse {
    unsent: Bytes,
    linger: Pin<Box<Sleep>>,
}

impl<S: Transport> ClientStream<S> {
    pub fn new(inner: S, permit: ClientPermit, client: Arc<Client>) -> Self {
        let (requests, line, head_bytes, large_head, encoded, error) = Default::default();
        Self { inner, _permit: permit, client, requests, line, head_bytes, large_head, encoded, error }
    }

    /// Waits for the client's next bytes without holding a buffer. Returns false if the client has closed its side.
    pub fn poll_has_bytes(&mut self, context: &mut Context) -> Poll<io::Result<bool>> {
        // The last response may have been left to a batch, and TLS may have a message of its own to send.
        let _ = Pin::new(&mut self.inner).poll_flush(context)?;
        if self.encoded.is_empty() {
            let mut buffer = [MaybeUninit::uninit(); FIRST_READ_SIZE];
            let mut buffer = ReadBuf::uninit(&mut buffer);
            ready!(Pin::new(&mut *self).poll_read(context, &mut buffer))?;
            self.unread(buffer.filled());
        }
        Poll::Ready(Ok(!self.encoded.is_empty()))
    }

    /// Makes the next reads return `bytes` again.
    pub fn unread(&mut self, bytes: &[u8]) {
        self.encoded = [bytes, &self.encoded].concat().into();
    }

    fn reset_after_request(&mut self) {
        let requests = self.client.connection.requests();
        if self.requests != requests {
            (self.requests, self.line, self.head_bytes, self.large_head) = (requests, RequestLine::Start, 0, None);
        }
    }

    fn poll_large_head_permit(&mut self, context: &mut Context) -> Poll<()> {
        let large = self.large_head.get_or_insert_with(|| {
            let permits = PollSemaphore::new(self.client.proxy.large_heads.0.clone());
            LargeHead { permits, permit: None, _memory: MemoryEstimate::new(ebb_net::http::MAX_HEAD_BYTES) }.into()
        });
        if large.permit.is_none() {
            large.permit = ready!(large.permits.poll_acquire(context));
        }
        Poll::Ready(())
    }
}

impl<S: Transport> Drop for ClientStream<S> {
    fn drop(&mut self) {
        if self.client.connection.must_reset() {
            self.inner.reset_on_drop();
        }
    }
}

impl<S: Transport> AsyncRead for ClientStream<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.encoded.is_empty() {
            self.reset_after_request();
            // hyper reads for a head only once it has parsed all that it holds, so what comes next is no body.
            let is_head = self.client.connection.expects_head();
            if is_head && self.head_bytes > LARGE_HEAD_BYTES {
                ready!(self.poll_large_head_permit(context));
            }
            let start = buffer.filled().len();
            ready!(Pin::new(&mut (&mut self.inner).take(READ_SIZE as u64)).poll_read(context, buffer))?;
            let bytes = &buffer.filled()[start..];
            if !is_head {
                return Poll::Ready(Ok(()));
            }
            self.client.connection.record_head_bytes(bytes);
            self.head_bytes += bytes.len();
            let Some(encoded) = self.line.encode(bytes) else { return Poll::Ready(Ok(())) };
            buffer.set_filled(start);
            self.encoded = encoded.into();
        }
        let length = self.encoded.len().min(buffer.remaining());
        buffer.put_slice(&self.encoded.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl<S: Transport> AsyncWrite for ClientStream<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.reset_after_request();
        self.client.connection.set_flushed(false);
        if self.client.connection.is_in_head()
            && let [response] = slices
            && let Some(unsent) = with_error_text(response)
        {
            self.error = Some(ErrorResponse { unsent, linger: Box::pin(sleep(LINGER_TIMEOUT)) }.into());
            return Poll::Ready(Ok(response.len()));
        }
        // Only the end of a response, after which both hyper and a parked connection keep flushing. A tunnel does not.
        if self.client.connection.has_answered_all()
            && let Some(length) = self.inner.write_in_batch(context, slices)
        {
            return Poll::Ready(Ok(length));
        }
        Pin::new(&mut self.inner).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { inner, error, client, .. } = self.get_mut();
        while let Some(ErrorResponse { unsent, .. }) = error.as_deref_mut().filter(|it| !it.unsent.is_empty()) {
            match ready!(Pin::new(&mut *inner).poll_write(context, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => unsent.advance(written),
            }
        }
        // hyper flushes the stream only once its own buffer is empty.
        let flushed = Pin::new(inner).poll_flush(context);
        client.connection.set_flushed(flushed.is_ready());
        flushed
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { inner, error, client, .. } = self.get_mut();
        client.connection.set_flushed(false);
        ready!(Pin::new(&mut *inner).poll_shutdown(context))?;
        while error.as_mut().is_some_and(|error| error.linger.as_mut().poll(context).is_pending()) {
            let mut unwanted = [0; 8 << 10];
            let mut unwanted = ReadBuf::new(&mut unwanted);
            ready!(Pin::new(&mut *inner).poll_read(context, &mut unwanted))?;
            if unwanted.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// If `response` is hyper's whole response to a head that it cannot parse, returns that response with the cause as its
/// body.
fn with_error_text(response: &[u8]) -> Option<Bytes> {
    let (status, rest) = str::from_utf8(response).ok()?.split_once("\r\nconnection: close\r\ncontent-length: 0\r\n")?;
    let error = match status {
        "HTTP/1.1 400 Bad Request" => RequestError::Malformed,
        "HTTP/1.1 414 URI Too Long" => RequestError::TargetTooLong,
        "HTTP/1.1 431 Request Header Fields Too Large" => RequestError::HeadTooLarge,
        _ => return None,
    };
    let (text, date) = (format!("{error}\n"), rest.strip_suffix("\r\n\r\n").filter(|rest| !rest.contains('\n'))?);
    let fields = format!("connection: close\r\ncontent-type: text/plain\r\ncontent-length: {}", text.len());
    Some(format!("{status}\r\n{fields}\r\n{date}\r\n\r\n{text}").into())
}
