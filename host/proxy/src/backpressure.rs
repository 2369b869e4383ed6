//! Keeps a body from piling up in hyper's buffers while its receiver does not read.
//!
//! hyper takes frames until it holds as much as the largest head, and does not say when it has written one. But it
//! drops a frame's bytes then, and that is what is counted here.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::task::AtomicWaker;
use hyper::body::Frame;

/// The most that one read takes from a socket, and so about what the proxy holds for a client that stops reading. It is
/// not a power of two, since hyper doubles its buffer whenever a read fills it.
pub const READ_SIZE: usize = 48 << 10;

/// How much TLS may hold that it cannot write yet.
pub const TLS_BUFFER_SIZE: usize = 32 << 10;

/// Small frames may gather up to this size, and then leave in one write.
const WRITE_BATCH_SIZE: usize = 16 << 10;

/// The memory that a frame takes besides its bytes.
pub const FRAME_OVERHEAD: usize = 256;

/// The frames that hyper has been given and has not written yet.
#[derive(Default)]
pub struct Unwritten {
    bytes: AtomicUsize,
    waker: AtomicWaker,
}

impl Unwritten {
    pub fn track(self: &Arc<Self>, frame: Frame<Bytes>) -> Frame<Bytes> {
        frame.map_data(|data| {
            self.bytes.fetch_add(data.len() + FRAME_OVERHEAD, SeqCst);
            Bytes::from_owner(Tracked(data, self.clone()))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.load(SeqCst) == 0
    }

    pub fn poll_empty(&self, context: &Context) -> Poll<()> {
        self.poll_below(1, context)
    }

    /// Ready when another frame may follow. Either way, the task wakes when the next one has been written.
    pub fn poll_room(&self, context: &Context) -> Poll<()> {
        self.poll_below(WRITE_BATCH_SIZE, context)
    }

    fn poll_below(&self, limit: usize, context: &Context) -> Poll<()> {
        self.waker.register(context.waker());
        if self.bytes.load(SeqCst) < limit { Poll::Ready(()) } else { Poll::Pending }
    }
}

struct Tracked(Bytes, Arc<Unwritten>);

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        // The bytes are dropped first, so that the next read finds its buffer free and needs no second one.
        let length = std::mem::take(&mut self.0).len();
        self.1.bytes.fetch_sub(length + FRAME_OVERHEAD, SeqCst);
        self.1.waker.wake();
    }
}
