//! A request on its way to an app. It keeps its head and the start of its body, so that it can be sent again.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use ebb_net::http::UPLOAD_WINDOW;
use http::{Request, Version, header::EXPECT, request::Parts};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use parking_lot::Mutex;
use tokio::{runtime::Handle, time::timeout};

use crate::{
    backpressure::{FRAME_OVERHEAD, READ_SIZE, Unwritten},
    connection_state::OpenBody,
    memory::MemoryEstimate,
    queue_budget::Reservation,
};

/// A request cannot be sent again once more of its body than this has left.
const MAX_REPLAY_BYTES: usize = 128 << 10;

/// How much is read of a queued HTTP/2 body that gave no length, to learn whether it is small.
const MAX_PREFETCH_BYTES: usize = 32 << 10;

/// hyper holds this much of an HTTP/1 body that nobody reads yet.
const HTTP1_BUFFERED_BYTES: usize = 8 << 10;

/// A frame below this size is copied, or it would keep a whole read buffer alive.
const SMALL_FRAME_BYTES: usize = 4 << 10;

/// An HTTP/1 client may not read its answer before it has sent its body. So an unwanted body is read for this long.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(30);

type PolledFrame = Poll<Option<io::Result<Frame<Bytes>>>>;

pub struct OutgoingRequest {
    pub head: Parts,
    /// The key that keeps its client with one instance.
    pub affinity: Option<u64>,
    body: Option<Arc<Mutex<ReplayBuffer>>>,
}

impl OutgoingRequest {
    /// `open` is kept until the end of an HTTP/1 body.
    pub fn new(request: Request<Incoming>, open: Option<OpenBody>) -> Self {
        let (head, body) = request.into_parts();
        let body = (!body.is_end_stream()).then(|| Arc::new(ReplayBuffer::new(&head, body, open).into()));
        Self { head, affinity: None, body }
    }

    pub fn without_body(head: Parts) -> Self {
        Self { head, affinity: None, body: None }
    }

    pub fn has_body(&self) -> bool {
        self.body.is_some()
    }

    /// The request from its start. An earlier attempt can no longer read the body.
    pub fn attempt(&self) -> Request<Upload> {
        let reader = self.body.clone().map(|buffer| {
            let attempt = buffer.lock().rewind();
            Reader { buffer, attempt, unwritten: Arc::default() }
        });
        Request::from_parts(self.head.clone(), Upload(reader))
    }

    /// Ends the attempt under way. Returns whether another attempt could send the whole body.
    pub fn cancel_attempt(&self) -> bool {
        self.body.as_ref().is_none_or(|buffer| {
            let mut buffer = buffer.lock();
            buffer.rewind();
            buffer.is_replayable
        })
    }

    /// The most that the proxy holds of the body while nothing takes it.
    pub fn max_buffered(&self) -> usize {
        self.body.as_ref().map_or(0, |buffer| buffer.lock().max_buffered())
    }

    /// What the proxy holds of the body, as far as that can be known. The task wakes when it grows.
    ///
    /// gRPC gives no length, and most of its bodies are far smaller than their window.
    pub fn poll_buffered(&self, context: &mut Context) -> usize {
        let Some(mut buffer) = self.body.as_ref().map(|buffer| buffer.lock()) else { return 0 };
        while buffer.is_http2 && buffer.remaining().is_none() && buffer.kept_bytes < MAX_PREFETCH_BYTES {
            match buffer.poll_client(context) {
                Poll::Ready(Some(Ok(frame))) => buffer.keep(frame),
                Poll::Ready(_) => break,
                Poll::Pending => return buffer.kept_bytes,
            }
        }
        buffer.max_buffered()
    }

    /// Keeps `reservation` until the whole body has been read.
    pub fn set_reservation(&self, reservation: Option<Reservation>) {
        if let Some(buffer) = &self.body {
            buffer.lock().reservation = reservation;
        }
    }
}

impl Drop for OutgoingRequest {
    fn drop(&mut self) {
        self.body.iter().for_each(|buffer| buffer.lock().stop_keeping());
    }
}

/// The body of one attempt.
pub struct Upload(Option<Reader>);

struct Reader {
    buffer: Arc<Mutex<ReplayBuffer>>,
    attempt: u32,
    unwritten: Arc<Unwritten>,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> PolledFrame {
        let Some(Reader { buffer, attempt, unwritten }) = &self.0 else { return Poll::Ready(None) };
        ready!(unwritten.poll_room(context));
        let mut buffer = buffer.lock();
        if buffer.attempt != *attempt {
            return Poll::Ready(Some(Err(io::Error::other("the request has been sent again"))));
        }
        buffer.poll_next(context).map_ok(|frame| unwritten.track(frame))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|reader| {
            let buffer = reader.buffer.lock();
            buffer.attempt == reader.attempt && buffer.sent == buffer.kept.len() && buffer.has_ended
        })
    }
}

/// Reads the client's body, and keeps its first frames for another attempt.
struct ReplayBuffer {
    /// `None` once it has ended or failed.
    client: Option<Incoming>,
    has_ended: bool,
    open: Option<OpenBody>,
    is_http2: bool,
    /// The client sends nothing until it gets "100 Continue", which the first read causes.
    awaits_continue: bool,
    kept: VecDeque<Frame<Bytes>>,
    kept_bytes: usize,
    /// How many of the kept frames this attempt has sent.
    sent: usize,
    attempt: u32,
    is_replayable: bool,
    reservation: Option<Reservation>,
    _memory: MemoryEstimate,
}

impl ReplayBuffer {
    fn new(head: &Parts, body: Incoming, open: Option<OpenBody>) -> Self {
        let is_http2 = head.version == Version::HTTP_2;
        let most = if is_http2 { UPLOAD_WINDOW as usize } else { 3 * READ_SIZE };
        Self {
            _memory: MemoryEstimate::new(at_most(body.size_hint().exact(), most)),
            client: Some(body),
            has_ended: false,
            open,
            is_http2,
            awaits_continue: head.headers.contains_key(EXPECT),
            kept: VecDeque::new(),
            kept_bytes: 0,
            sent: 0,
            attempt: 0,
            is_replayable: true,
            reservation: None,
        }
    }

    fn remaining(&self) -> Option<u64> {
        self.client.as_ref().map_or(Some(0), |body| body.size_hint().exact())
    }

    fn max_buffered(&self) -> usize {
        let window = if self.is_http2 { UPLOAD_WINDOW as usize } else { HTTP1_BUFFERED_BYTES };
        self.kept_bytes + at_most(self.remaining(), window)
    }

    fn rewind(&mut self) -> u32 {
        (self.sent, self.attempt) = (0, self.attempt + 1);
        self.attempt
    }

    fn keep(&mut self, frame: Frame<Bytes>) {
        self.kept_bytes += FRAME_OVERHEAD + frame.data_ref().map_or(0, Bytes::len);
        let compact = |data: Bytes| if data.len() < SMALL_FRAME_BYTES { Bytes::copy_from_slice(&data) } else { data };
        self.kept.push_back(frame.map_data(compact));
    }

    fn stop_keeping(&mut self) {
        self.is_replayable = false;
        self.kept.drain(..std::mem::take(&mut self.sent));
    }

    fn poll_next(&mut self, context: &mut Context) -> PolledFrame {
        if self.sent == self.kept.len() {
            let Some(frame) = ready!(self.poll_client(context)?) else { return Poll::Ready(None) };
            if self.kept_bytes + frame.data_ref().map_or(0, Bytes::len) > MAX_REPLAY_BYTES {
                self.stop_keeping();
            }
            if !self.is_replayable {
                return Poll::Ready(Some(Ok(frame)));
            }
            self.keep(frame);
        }
        if !self.is_replayable {
            return Poll::Ready(self.kept.pop_front().map(Ok));
        }
        let frame = &self.kept[self.sent];
        self.sent += 1;
        let copy = frame.data_ref().cloned().map(Frame::data);
        Poll::Ready(copy.or_else(|| frame.trailers_ref().cloned().map(Frame::trailers)).map(Ok))
    }

    fn poll_client(&mut self, context: &mut Context) -> PolledFrame {
        let Some(body) = &mut self.client else {
            return Poll::Ready((!self.has_ended).then(|| Err(io::Error::other("the request's body was cut short"))));
        };
        self.awaits_continue = false;
        let next = ready!(Pin::new(&mut *body).poll_frame(context));
        self.has_ended = match &next {
            Some(Ok(frame)) => frame.is_trailers() || body.is_end_stream(),
            Some(Err(_)) => false,
            None => true,
        };
        if self.has_ended {
            self.open.take().into_iter().for_each(OpenBody::end);
        }
        if self.has_ended || matches!(next, Some(Err(_))) {
            (self.client, self.reservation) = (None, None);
        }
        Poll::Ready(next.map(|next| next.map_err(io::Error::other)))
    }
}

impl Drop for ReplayBuffer {
    fn drop(&mut self) {
        let (Some(mut body), Some(open), false) = (self.client.take(), self.open.take(), self.awaits_continue) else {
            return;
        };
        let discard = async move {
            while body.frame().await.transpose().ok()?.is_some() {}
            open.end();
            Some(())
        };
        Handle::try_current().map(|runtime| runtime.spawn(timeout(DISCARD_TIMEOUT, discard))).ok();
    }
}

fn at_most(length: Option<u64>, most: usize) -> usize {
    length.map_or(most, |length| length.min(most as u64) as usize)
}
