//! A response's body on its way to the client. The pod's slot is held until the app has sent all of it.
//!
//! Nothing is ever added to a body. One that cannot be finished is aborted, so that it does not look whole.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::poll;
use http::{
    HeaderMap, HeaderName, HeaderValue, Response,
    header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE},
};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout_at},
};

use crate::{
    backend::Lease,
    backpressure::{READ_SIZE, Unwritten},
    connection::{Answering, PATIENCE},
    endpoint::Exchange,
    headers,
    memory::InUse,
    passage::Passage,
    refusal::Refusal,
    upload::is_clients_fault,
};

/// How long a client has to take the last frames of a response that has timed out or failed.
const GRACE: Duration = Duration::from_secs(1);

pub struct Deadlines {
    /// For the first byte.
    pub start: Instant,
    pub end: Instant,
    pub idle: Option<Duration>,
}

pub enum Body {
    Whole(Bytes),
    /// `None` marks the end. A channel that closes before that is a response cut short.
    Streamed(mpsc::UnboundedReceiver<Option<Frame<Bytes>>>, Option<Passage>),
}

impl Default for Body {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(match &mut *self {
            Self::Whole(bytes) => (!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))),
            Self::Streamed(frames, passage) => match ready!(frames.poll_recv(context)) {
                Some(frame) => {
                    if let Some((passage, data)) = passage.as_mut().zip(frame.as_ref().and_then(Frame::data_ref)) {
                        passage.bytes += data.len() as u64;
                    }
                    frame.map(Ok)
                }
                None => Some(Err(io::Error::other("the app's response was cut short"))),
            },
        })
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Streamed(..) => SizeHint::default(),
        }
    }
}

/// Passes on at once a body that came with its head. Any other gets a task, so that its deadlines hold even when the
/// client stops reading.
pub async fn relay(
    response: Response<Incoming>,
    exchange: Exchange,
    lease: Option<Lease>,
    deadlines: Deadlines,
    answering: Answering,
) -> Result<Response<Body>, Refusal> {
    let (head, mut body) = response.into_parts();
    let first = match if body.is_end_stream() { Poll::Ready(None) } else { poll!(body.frame()) } {
        Poll::Ready(None) => Ok(Bytes::new()),
        Poll::Ready(Some(Ok(frame))) if body.is_end_stream() => frame.into_data().map_err(Some),
        Poll::Ready(Some(Ok(frame))) => Err(Some(frame)),
        Poll::Ready(Some(Err(error))) => {
            lease.iter().for_each(Lease::record_late_failure);
            return Err(error.into());
        }
        Poll::Pending => Err(None),
    };
    match first {
        Ok(whole) => {
            exchange.finish().await;
            Ok(Response::from_parts(head, Body::Whole(whole)))
        }
        Err(first) => {
            let (frames, receiver) = mpsc::unbounded_channel();
            let mut sink = Sink::new(frames, &head.headers, answering);
            first.into_iter().for_each(|frame| sink.send(frame));
            tokio::spawn(pump(body, exchange, lease, deadlines, sink));
            Ok(Response::from_parts(head, Body::Streamed(receiver, None)))
        }
    }
}

enum Ending {
    Complete,
    TimedOut,
    Failed,
}

async fn pump(mut body: Incoming, mut exchange: Exchange, lease: Option<Lease>, deadlines: Deadlines, mut sink: Sink) {
    let _memory = InUse::new(READ_SIZE);
    let ending = copy(&mut body, &mut exchange, &deadlines, &mut sink).await;
    match ending {
        Ending::Complete => exchange.finish().await,
        _ => drop(exchange),
    }
    lease.iter().filter(|_| sink.has_app_failed).for_each(Lease::record_late_failure);
    drop((body, lease));
    sink.end(ending, deadlines.end).await;
}

async fn copy(body: &mut Incoming, exchange: &mut Exchange, deadlines: &Deadlines, sink: &mut Sink) -> Ending {
    let next_deadline = || deadlines.idle.map_or(deadlines.end, |idle| deadlines.end.min(Instant::now() + idle));
    let frames = sink.frames.clone();
    let (mut timer, mut left) = (std::pin::pin!(sleep_until(next_deadline())), std::pin::pin!(frames.closed()));
    let mut is_clients_turn = true;
    poll_fn(|context| {
        loop {
            // Looked at first, or data that keeps coming would outlast it.
            if Instant::now() >= deadlines.end {
                return Poll::Ready(Ending::TimedOut);
            }
            // A client that is slow to read is no pause in the app's response.
            let was_clients_turn = std::mem::replace(&mut is_clients_turn, !sink.unwritten.is_empty());
            if deadlines.idle.is_some() && (was_clients_turn || is_clients_turn) {
                timer.as_mut().reset(if is_clients_turn { deadlines.end } else { next_deadline() });
            }
            let has_room = sink.unwritten.poll_room(context).is_ready();
            // While a frame waits, a read would need a second buffer. The request's body moves on all the same.
            exchange.advance(if sink.unwritten.is_empty() { sink.answering.read_size() } else { 0 }, context);
            match if has_room { Pin::new(&mut *body).poll_frame(context) } else { Poll::Pending } {
                Poll::Ready(Some(Ok(frame))) => {
                    sink.send(frame);
                    is_clients_turn = true;
                }
                Poll::Ready(Some(Err(error))) => {
                    sink.has_app_failed = !is_clients_fault(&error) && !sink.frames.is_closed();
                    return Poll::Ready(Ending::Failed);
                }
                Poll::Ready(None) => return Poll::Ready(Ending::Complete),
                Poll::Pending if left.as_mut().poll(context).is_ready() => return Poll::Ready(Ending::Failed),
                Poll::Pending => return timer.as_mut().poll(context).map(|()| Ending::TimedOut),
            }
        }
    })
    .await
}

/// The client's side of a streamed response.
struct Sink {
    /// What is in it counts as unwritten, which bounds it.
    frames: mpsc::UnboundedSender<Option<Frame<Bytes>>>,
    unwritten: Arc<Unwritten>,
    answering: Answering,
    is_grpc: bool,
    /// Whether the response is valid as it stands, with an empty body.
    may_end_empty: bool,
    has_app_failed: bool,
}

impl Sink {
    fn new(frames: mpsc::UnboundedSender<Option<Frame<Bytes>>>, headers: &HeaderMap, answering: Answering) -> Self {
        // gRPC-Web has its status in the body.
        let suffix = headers.get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().strip_prefix(b"application/grpc"));
        let is_grpc = suffix.is_some_and(|suffix| !suffix.starts_with(b"-")) && answering.takes_trailers();
        let may_end_empty = !headers.contains_key(CONTENT_LENGTH) && !headers.contains_key(CONTENT_ENCODING);
        Self { frames, unwritten: Arc::default(), answering, is_grpc, may_end_empty, has_app_failed: false }
    }

    fn send(&mut self, frame: Frame<Bytes>) {
        self.may_end_empty &= frame.data_ref().is_some_and(Bytes::is_empty);
        self.has_app_failed |= frame.trailers_ref().is_some_and(headers::has_grpc_failure);
        let _ = self.frames.send(Some(self.unwritten.track(frame)));
    }

    async fn end(mut self, ending: Ending, deadline: Instant) {
        let is_whole = match ending {
            Ending::Complete => true,
            Ending::TimedOut if self.is_grpc => {
                let fields = [("grpc-status", "4"), ("grpc-message", "request timeout")];
                let fields = fields.map(|(name, text)| (HeaderName::from_static(name), HeaderValue::from_static(text)));
                self.send(Frame::trailers(fields.into_iter().collect()));
                true
            }
            // Knative's conformance tests expect a response that has only its head to end cleanly.
            Ending::TimedOut => self.may_end_empty,
            Ending::Failed => false,
        };
        if is_whole {
            let _ = self.frames.send(None);
        }
        let Self { frames, unwritten, answering, .. } = self;
        let written_by = async |time| timeout_at(time, poll_fn(|context| unwritten.poll_empty(context))).await.is_ok();
        // A slow client still gets what the app sent before it failed.
        let is_written = written_by(deadline.max(Instant::now()) + GRACE).await;
        if !is_written {
            answering.abort();
        } else if !is_whole {
            answering.mark_cut();
        }
        drop(frames);
        // HTTP/2 lets go of a stream's frames only when it can write.
        if !is_written && !written_by(Instant::now() + PATIENCE).await {
            answering.abort_connection();
        }
    }
}
