//! A client's bytes, as hyper reads and writes them.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    sync::OwnedSemaphorePermit,
    time::{Sleep, sleep},
};
use tokio_util::sync::PollSemaphore;

use super::{Client, target::RequestLine};
use crate::{backpressure::READ_SIZE, memory::InUse, refusal::Refusal};

/// Only so many connections at once may be reading a head above this size. The others wait.
const LARGE_HEAD: usize = 64 << 10;
pub const MAX_LARGE_HEADS: usize = 64;

/// Closing a socket with unread bytes resets it, and the client would lose its answer. So they are read for this long.
const LINGER: Duration = Duration::from_secs(5);

pub struct Stream<S> {
    inner: S,
    client: Arc<Client>,
    /// How many requests hyper had read when `line` and `head_bytes` began.
    requests: u32,
    line: RequestLine,
    head_bytes: usize,
    large_head: Option<Box<LargeHead>>,
    /// Read and encoded, but not yet passed on.
    encoded: Bytes,
    refusal: Option<Box<Explanation>>,
}

struct LargeHead {
    turns: PollSemaphore,
    turn: Option<OwnedSemaphorePermit>,
    _memory: InUse,
}

/// Replaces hyper's answer to a head that it cannot parse, which has no text.
struct Explanation {
    unsent: Bytes,
    linger: Pin<Box<Sleep>>,
}

impl<S> Stream<S> {
    pub fn new(inner: S, client: Arc<Client>) -> Self {
        let (requests, line, head_bytes, large_head, encoded, refusal) = Default::default();
        Self { inner, client, requests, line, head_bytes, large_head, encoded, refusal }
    }

    fn follow_requests(&mut self) {
        let requests = self.client.requests.load(Relaxed);
        if self.requests != requests {
            (self.requests, self.line, self.head_bytes, self.large_head) = (requests, RequestLine::Start, 0, None);
        }
    }

    fn poll_turn(&mut self, context: &mut Context) -> Poll<()> {
        let large = self.large_head.get_or_insert_with(|| {
            let turns = PollSemaphore::new(self.client.proxy.large_heads.0.clone());
            LargeHead { turns, turn: None, _memory: InUse::new(ebb_net::http::MAX_HEAD_BYTES) }.into()
        });
        if large.turn.is_none() {
            large.turn = ready!(large.turns.poll_acquire(context));
        }
        Poll::Ready(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Stream<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.encoded.is_empty() {
            self.follow_requests();
            // hyper reads for a head only once it has parsed all that it holds, so what comes next is no body.
            let is_head = self.client.expects_head();
            if is_head && self.head_bytes > LARGE_HEAD {
                ready!(self.poll_turn(context));
            }
            let start = buffer.filled().len();
            ready!(Pin::new(&mut (&mut self.inner).take(READ_SIZE as u64)).poll_read(context, buffer))?;
            let bytes = &buffer.filled()[start..];
            if !is_head {
                return Poll::Ready(Ok(()));
            }
            self.client.note_head(bytes);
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

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Stream<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.follow_requests();
        if self.client.is_in_head.load(Relaxed)
            && let [answer] = slices
            && let Some(unsent) = explain(answer)
        {
            self.refusal = Some(Explanation { unsent, linger: Box::pin(sleep(LINGER)) }.into());
            return Poll::Ready(Ok(answer.len()));
        }
        Pin::new(&mut self.inner).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { inner, refusal, .. } = self.get_mut();
        while let Some(Explanation { unsent, .. }) = refusal.as_deref_mut().filter(|it| !it.unsent.is_empty()) {
            match ready!(Pin::new(&mut *inner).poll_write(context, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => unsent.advance(written),
            }
        }
        Pin::new(inner).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { inner, refusal, .. } = self.get_mut();
        ready!(Pin::new(&mut *inner).poll_shutdown(context))?;
        while refusal.as_mut().is_some_and(|refusal| refusal.linger.as_mut().poll(context).is_pending()) {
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

/// The same answer with its cause, if `answer` is all of what hyper says to a head that it refuses.
fn explain(answer: &[u8]) -> Option<Bytes> {
    let (status, rest) = str::from_utf8(answer).ok()?.split_once("\r\nconnection: close\r\ncontent-length: 0\r\n")?;
    let refusal = match status {
        "HTTP/1.1 400 Bad Request" => Refusal::Malformed,
        "HTTP/1.1 414 URI Too Long" => Refusal::TargetTooLong,
        "HTTP/1.1 431 Request Header Fields Too Large" => Refusal::HeadTooLarge,
        _ => return None,
    };
    let (text, date) = (format!("{refusal}\n"), rest.strip_suffix("\r\n\r\n").filter(|rest| !rest.contains('\n'))?);
    let fields = format!("connection: close\r\ncontent-type: text/plain\r\ncontent-length: {}", text.len());
    Some(format!("{status}\r\n{fields}\r\n{date}\r\n\r\n{text}").into())
}
