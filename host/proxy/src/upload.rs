//! A request on its way to an app. It keeps its head and the start of its body, so that it can be sent again.

use std::{
    collections::VecDeque,
    error::Error,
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
    connection::OpenBody,
    forward::Charge,
    memory::InUse,
};

/// A request cannot be sent again once more of its body than this has left.
const MAX_REPLAY: usize = 128 << 10;

/// How much is read of a queued HTTP/2 body that gave no length, to learn whether it is small.
const MAX_PREFETCH: usize = 32 << 10;

/// hyper holds this much of an HTTP/1 body that nobody reads yet.
const HTTP1_BUFFERED: usize = 8 << 10;

/// A frame below this size is copied, or it would keep a whole read buffer alive.
const SMALL_FRAME: usize = 4 << 10;

/// An HTTP/1 client may not read its answer before it has sent its body. So an unwanted body is read for this long.
const MAX_DISCARD: Duration = Duration::from_secs(30);

type Polled = Poll<Option<io::Result<Frame<Bytes>>>>;

pub struct Outgoing {
    pub head: Parts,
    body: Option<Arc<Mutex<Source>>>,
}

impl Outgoing {
    /// `open` is kept until the end of an HTTP/1 body.
    pub fn new(request: Request<Incoming>, open: Option<OpenBody>) -> Self {
        let (head, body) = request.into_parts();
        let body = (!body.is_end_stream()).then(|| Arc::new(Source::new(&head, body, open).into()));
        Self { head, body }
    }

    pub fn has_body(&self) -> bool {
        self.body.is_some()
    }

    /// The request from its start. Whatever an earlier attempt has not sent of the body is taken from it.
    pub fn attempt(&self) -> Request<Upload> {
        let reader = self.body.clone().map(|source| {
            let attempt = source.lock().rewind();
            Reader { source, attempt, unwritten: Arc::default() }
        });
        Request::from_parts(self.head.clone(), Upload(reader))
    }

    /// Ends the attempt under way. Returns whether another could send the whole body.
    pub fn take_back(&self) -> bool {
        self.body.as_ref().is_none_or(|source| {
            let mut source = source.lock();
            source.rewind();
            source.is_replayable
        })
    }

    /// The most that the proxy holds of the body while nothing takes it.
    pub fn most_buffered(&self) -> usize {
        self.body.as_ref().map_or(0, |source| source.lock().most_buffered())
    }

    /// What the proxy holds of the body, as far as that can be known. The task wakes when it grows.
    ///
    /// gRPC gives no length, and most of its bodies are far smaller than their window.
    pub fn poll_buffered(&self, context: &mut Context) -> usize {
        let Some(mut source) = self.body.as_ref().map(|source| source.lock()) else { return 0 };
        while source.is_multiplexed && source.remaining().is_none() && source.kept_bytes < MAX_PREFETCH {
            match source.poll_client(context) {
                Poll::Ready(Some(Ok(frame))) => source.keep(frame),
                Poll::Ready(_) => break,
                Poll::Pending => return source.kept_bytes,
            }
        }
        source.most_buffered()
    }

    /// Keeps `charge` until the whole body has been read.
    pub fn hold(&self, charge: Option<Charge>) {
        self.body.iter().zip([charge]).for_each(|(source, charge)| source.lock().charge = charge);
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.body.iter().for_each(|source| source.lock().stop_keeping());
    }
}

/// The body of one attempt.
pub struct Upload(Option<Reader>);

struct Reader {
    source: Arc<Mutex<Source>>,
    attempt: u32,
    unwritten: Arc<Unwritten>,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Polled {
        let Some(Reader { source, attempt, unwritten }) = &self.0 else { return Poll::Ready(None) };
        ready!(unwritten.poll_room(context));
        let mut source = source.lock();
        if source.attempt != *attempt {
            return Poll::Ready(Some(Err(io::Error::other("the request has been sent again"))));
        }
        source.poll_next(context).map_ok(|frame| unwritten.track(frame))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|reader| {
            let source = reader.source.lock();
            source.attempt == reader.attempt && source.sent == source.kept.len() && source.has_ended
        })
    }
}

struct Source {
    /// `None` once it has ended or failed.
    client: Option<Incoming>,
    has_ended: bool,
    open: Option<OpenBody>,
    is_multiplexed: bool,
    /// The client sends nothing until it gets "100 Continue", which the first read causes.
    awaits_continue: bool,
    kept: VecDeque<Frame<Bytes>>,
    kept_bytes: usize,
    /// How many of the kept frames this attempt has sent.
    sent: usize,
    attempt: u32,
    is_replayable: bool,
    charge: Option<Charge>,
    _memory: InUse,
}

impl Source {
    fn new(head: &Parts, body: Incoming, open: Option<OpenBody>) -> Self {
        let is_multiplexed = head.version == Version::HTTP_2;
        let most = if is_multiplexed { UPLOAD_WINDOW as usize } else { 3 * READ_SIZE };
        Self {
            _memory: InUse::new(at_most(body.size_hint().exact(), most)),
            client: Some(body),
            has_ended: false,
            open,
            is_multiplexed,
            awaits_continue: head.headers.contains_key(EXPECT),
            kept: VecDeque::new(),
            kept_bytes: 0,
            sent: 0,
            attempt: 0,
            is_replayable: true,
            charge: None,
        }
    }

    fn remaining(&self) -> Option<u64> {
        self.client.as_ref().map_or(Some(0), |body| body.size_hint().exact())
    }

    fn most_buffered(&self) -> usize {
        let window = if self.is_multiplexed { UPLOAD_WINDOW as usize } else { HTTP1_BUFFERED };
        self.kept_bytes + at_most(self.remaining(), window)
    }

    fn rewind(&mut self) -> u32 {
        (self.sent, self.attempt) = (0, self.attempt + 1);
        self.attempt
    }

    fn keep(&mut self, frame: Frame<Bytes>) {
        self.kept_bytes += FRAME_OVERHEAD + frame.data_ref().map_or(0, Bytes::len);
        let compact = |data: Bytes| if data.len() < SMALL_FRAME { Bytes::copy_from_slice(&data) } else { data };
        self.kept.push_back(frame.map_data(compact));
    }

    fn stop_keeping(&mut self) {
        self.is_replayable = false;
        self.kept.drain(..std::mem::take(&mut self.sent));
    }

    fn poll_next(&mut self, context: &mut Context) -> Polled {
        if self.sent == self.kept.len() {
            let Some(frame) = ready!(self.poll_client(context)?) else { return Poll::Ready(None) };
            if self.kept_bytes + frame.data_ref().map_or(0, Bytes::len) > MAX_REPLAY {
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

    fn poll_client(&mut self, context: &mut Context) -> Polled {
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
            (self.client, self.charge) = (None, None);
        }
        Poll::Ready(next.map(|next| next.map_err(io::Error::other)))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        let (Some(mut body), Some(open), false) = (self.client.take(), self.open.take(), self.awaits_continue) else {
            return;
        };
        let discard = async move {
            while body.frame().await.transpose().ok()?.is_some() {}
            open.end();
            Some(())
        };
        Handle::try_current().map(|runtime| runtime.spawn(timeout(MAX_DISCARD, discard))).ok();
    }
}

/// Whether sending a request failed on an error of its [`Upload`].
pub fn is_clients_fault(error: &hyper::Error) -> bool {
    error.is_user() && error.source().is_some_and(|source| source.is::<io::Error>())
}

fn at_most(length: Option<u64>, most: usize) -> usize {
    length.map_or(most, |length| length.min(most as u64) as usize)
}
