//! A response's body on its way to the client. The pod's slot is held until the app has sent all of it.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, poll};
use http::{
    HeaderMap, HeaderName, HeaderValue, Response,
    header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE},
};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use crate::{
    backend::Lease,
    connection::{Answering, PATIENCE},
    endpoint::Exchange,
    passage::Passage,
};

pub struct Deadlines {
    /// For the first byte.
    pub start: Instant,
    pub end: Instant,
    pub idle: Option<Duration>,
}

pub enum Body {
    Whole(Bytes),
    /// `None` marks the end. A channel that closes before that is a response cut short.
    Streamed(mpsc::Receiver<Option<Frame<Bytes>>>, Option<Passage>),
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
) -> Response<Body> {
    let (head, mut body) = response.into_parts();
    let first = if body.is_end_stream() { Poll::Ready(None) } else { poll!(body.frame()) };
    let first = match first {
        Poll::Ready(None) => Ok(Bytes::new()),
        Poll::Ready(Some(Ok(frame))) if body.is_end_stream() => frame.into_data().map_err(|frame| Some(Ok(frame))),
        Poll::Ready(frame) => Err(frame),
        Poll::Pending => Err(None),
    };
    match first {
        Ok(whole) => {
            exchange.finish().await;
            Response::from_parts(head, Body::Whole(whole))
        }
        Err(first) => {
            let (frames, receiver) = mpsc::channel(2);
            let pump = Pump { body, exchange, lease, deadlines, frames, last_words: last_words(&head.headers) };
            tokio::spawn(pump.run(first).map(move |_| drop(answering)));
            Response::from_parts(head, Body::Streamed(receiver, None))
        }
    }
}

/// How a response that has begun is ended on a timeout, if its form leaves a way to say so.
fn last_words(headers: &HeaderMap) -> Option<Frame<Bytes>> {
    if headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
        let fields = [("grpc-status", "4"), ("grpc-message", "request timeout")];
        let fields = fields.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
        return Some(Frame::trailers(fields.into_iter().collect()));
    }
    let is_open = !headers.contains_key(CONTENT_LENGTH) && !headers.contains_key(CONTENT_ENCODING);
    is_open.then(|| Frame::data(Bytes::from_static(b"request timeout")))
}

struct Pump {
    body: Incoming,
    exchange: Exchange,
    lease: Option<Lease>,
    deadlines: Deadlines,
    frames: mpsc::Sender<Option<Frame<Bytes>>>,
    last_words: Option<Frame<Bytes>>,
}

impl Pump {
    async fn run(mut self, mut first: Option<hyper::Result<Frame<Bytes>>>) -> Option<()> {
        let end = self.deadlines.end;
        let last_words = loop {
            let deadline = self.deadlines.idle.map_or(end, |idle| end.min(Instant::now() + idle));
            let next = match first.take() {
                Some(frame) => Ok(Some(frame)),
                // A timeout is not looked at while data keeps coming.
                None if Instant::now() >= end => break Some(self.last_words?),
                None => tokio::select! {
                    next = timeout_at(deadline, self.exchange.drive(self.body.frame())) => next,
                    () = self.frames.closed() => return None,
                },
            };
            match next {
                Ok(Some(frame)) => {
                    let sent = self.exchange.drive(self.frames.send(Some(frame.ok()?)));
                    timeout_at(end, sent).await.ok()?.ok()?;
                }
                Ok(None) => break None,
                Err(_) => break Some(self.last_words?),
            }
        };
        match last_words {
            None => self.exchange.finish().await,
            Some(_) => drop((self.exchange, self.body)),
        }
        drop(self.lease);
        let farewell = async {
            if last_words.is_some() {
                self.frames.send(last_words).await.ok()?;
            }
            self.frames.send(None).await.ok()
        };
        timeout_at(end + PATIENCE, farewell).await.ok()?
    }
}
