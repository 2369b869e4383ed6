//! A response's body, as hyper sends it to the client.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::sync::mpsc;

use crate::tracker::RequestTracker;

pub enum Body {
    Whole(Bytes),
    /// `None` marks the end. A channel that closes before that is a response cut short.
    Streamed(mpsc::UnboundedReceiver<Option<Frame<Bytes>>>, Option<RequestTracker>),
}

impl Body {
    /// Counts the body's bytes in `tracker`. A streamed body keeps the tracker, so the request ends with the body.
    pub fn track(&mut self, mut tracker: RequestTracker) {
        match self {
            Self::Whole(bytes) => tracker.response_bytes = bytes.len() as u64,
            Self::Streamed(_, slot) => *slot = Some(tracker),
        }
    }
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
            Self::Streamed(frames, tracker) => match ready!(frames.poll_recv(context)) {
                Some(frame) => {
                    if let Some((tracker, data)) = tracker.as_mut().zip(frame.as_ref().and_then(Frame::data_ref)) {
                        tracker.response_bytes += data.len() as u64;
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
