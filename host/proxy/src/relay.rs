//! Passes a response's body from the app to the client. The instance's slot is held until the app has sent all of it.
//!
//! Nothing is ever added to a body. One that cannot be finished is aborted, so that it does not look whole.

use std::{future::poll_fn, pin::Pin, sync::Arc, task::Poll, time::Duration};

use bytes::Bytes;
use futures::poll;
use http::{
    HeaderName, HeaderValue, Response,
    header::{CONTENT_ENCODING, CONTENT_LENGTH},
    response::Parts,
};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout_at},
};

use crate::{
    backend::Lease,
    backpressure::{READ_SIZE, Unwritten},
    body::Body,
    endpoint::Exchange,
    error::{RequestError, is_upload_error},
    grpc, headers,
    memory::MemoryEstimate,
    response_guard::ResponseGuard,
};

/// How long a client has to take the last frames of a response that has timed out or failed.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// How long an aborted HTTP/2 stream may keep its unwritten frames before the whole connection is aborted.
const STREAM_RESET_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Deadlines {
    /// For the first byte.
    pub start: Instant,
    pub end: Instant,
    pub idle: Option<Duration>,
}

/// A body that came whole with its head is passed on at once. Any other body gets a task, so that its deadlines hold
/// even when the client stops reading.
pub async fn relay(
    response: Response<Incoming>,
    exchange: Exchange,
    lease: Option<Lease>,
    deadlines: Deadlines,
    guard: ResponseGuard,
) -> Result<Response<Body>, RequestError> {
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
            let mut sink = Sink::new(frames, &head, guard);
            first.into_iter().for_each(|frame| sink.send(frame));
            tokio::spawn(stream_body(body, exchange, lease, deadlines, sink));
            Ok(Response::from_parts(head, Body::Streamed(receiver, None)))
        }
    }
}

enum BodyEnd {
    Complete,
    TimedOut,
    Failed,
}

async fn stream_body(
    mut body: Incoming,
    mut exchange: Exchange,
    lease: Option<Lease>,
    deadlines: Deadlines,
    mut sink: Sink,
) {
    let _memory = MemoryEstimate::new(READ_SIZE);
    let ending = copy(&mut body, &mut exchange, &deadlines, &mut sink).await;
    match ending {
        BodyEnd::Complete => exchange.finish().await,
        _ => drop(exchange),
    }
    if let Some(lease) = lease.as_ref().filter(|_| sink.has_app_failed) {
        lease.record_late_failure();
        if !sink.has_failed_status {
            lease.count_broken_response();
        }
    }
    drop((body, lease));
    sink.end(ending, deadlines.end).await;
}

async fn copy(body: &mut Incoming, exchange: &mut Exchange, deadlines: &Deadlines, sink: &mut Sink) -> BodyEnd {
    let next_deadline = || deadlines.idle.map_or(deadlines.end, |idle| deadlines.end.min(Instant::now() + idle));
    let frames = sink.frames.clone();
    let (mut timer, mut client_gone) = (std::pin::pin!(sleep_until(next_deadline())), std::pin::pin!(frames.closed()));
    let mut is_waiting_for_client = true;
    poll_fn(|context| {
        loop {
            // Checked first, or an app that keeps sending would never reach the timer below.
            if Instant::now() >= deadlines.end {
                return Poll::Ready(BodyEnd::TimedOut);
            }
            // Time spent waiting for a slow client does not count towards the idle timeout.
            let was_waiting_for_client = std::mem::replace(&mut is_waiting_for_client, !sink.unwritten.is_empty());
            if deadlines.idle.is_some() && (was_waiting_for_client || is_waiting_for_client) {
                timer.as_mut().reset(if is_waiting_for_client { deadlines.end } else { next_deadline() });
            }
            let has_room = sink.unwritten.poll_room(context).is_ready();
            // While a frame waits, a read would need a second buffer. The request's body moves on all the same.
            exchange.advance(if sink.unwritten.is_empty() { sink.guard.read_size() } else { 0 }, context);
            match if has_room { Pin::new(&mut *body).poll_frame(context) } else { Poll::Pending } {
                Poll::Ready(Some(Ok(frame))) => {
                    sink.send(frame);
                    is_waiting_for_client = true;
                }
                Poll::Ready(Some(Err(error))) => {
                    sink.has_app_failed = !is_upload_error(&error) && !sink.frames.is_closed();
                    return Poll::Ready(BodyEnd::Failed);
                }
                Poll::Ready(None) => return Poll::Ready(BodyEnd::Complete),
                Poll::Pending if client_gone.as_mut().poll(context).is_ready() => return Poll::Ready(BodyEnd::Failed),
                Poll::Pending => return timer.as_mut().poll(context).map(|()| BodyEnd::TimedOut),
            }
        }
    })
    .await
}

/// The client's side of a streamed response.
struct Sink {
    /// Its frames count in `unwritten`, which bounds the channel.
    frames: mpsc::UnboundedSender<Option<Frame<Bytes>>>,
    unwritten: Arc<Unwritten>,
    guard: ResponseGuard,
    is_grpc: bool,
    /// Whether the response is valid as it stands, with an empty body.
    may_end_empty: bool,
    has_app_failed: bool,
    /// Whether the response counts as a failure whatever becomes of its body.
    has_failed_status: bool,
}

impl Sink {
    fn new(frames: mpsc::UnboundedSender<Option<Frame<Bytes>>>, head: &Parts, guard: ResponseGuard) -> Self {
        let (headers, has_failed_status) = (&head.headers, head.status.is_server_error());
        let is_grpc = grpc::is_grpc(headers) && guard.takes_trailers();
        let may_end_empty = !headers.contains_key(CONTENT_LENGTH) && !headers.contains_key(CONTENT_ENCODING);
        Self {
            frames,
            unwritten: Arc::default(),
            guard,
            is_grpc,
            may_end_empty,
            has_app_failed: false,
            has_failed_status,
        }
    }

    fn send(&mut self, frame: Frame<Bytes>) {
        self.may_end_empty &= frame.data_ref().is_some_and(Bytes::is_empty);
        self.has_app_failed |= frame.trailers_ref().is_some_and(headers::has_grpc_failure);
        let _ = self.frames.send(Some(self.unwritten.track(frame)));
    }

    async fn end(mut self, ending: BodyEnd, deadline: Instant) {
        let is_whole = match ending {
            BodyEnd::Complete => true,
            BodyEnd::TimedOut if self.is_grpc => {
                let fields = [("grpc-status", "4"), ("grpc-message", "request timeout")];
                let fields = fields.map(|(name, text)| (HeaderName::from_static(name), HeaderValue::from_static(text)));
                self.send(Frame::trailers(fields.into_iter().collect()));
                true
            }
            // Knative's conformance tests expect a response that has only its head to end cleanly.
            BodyEnd::TimedOut => self.may_end_empty,
            BodyEnd::Failed => false,
        };
        if is_whole {
            let _ = self.frames.send(None);
        }
        let Self { frames, unwritten, guard, .. } = self;
        let written_by = async |time| timeout_at(time, poll_fn(|context| unwritten.poll_empty(context))).await.is_ok();
        // A slow client still gets what the app sent before it failed.
        let is_written = written_by(deadline.max(Instant::now()) + FLUSH_TIMEOUT).await;
        if !is_written {
            guard.abort();
        } else if !is_whole {
            guard.mark_truncated();
        }
        drop(frames);
        // HTTP/2 releases a stream's frames only when it can write.
        if !is_written && !written_by(Instant::now() + STREAM_RESET_TIMEOUT).await {
            guard.abort_connection();
        }
    }
}
