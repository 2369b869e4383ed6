//! Lets a worker send the small messages of all its ready connections in one run.
//!
//! Sending takes a long path through the kernel, which pushes the proxy's code out of the processor's caches. So a worker
//! first handles every request that is ready, and then sends what they have written. No message waits for an event or a timer.

use std::{
    cell::RefCell,
    convert::Infallible,
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker, ready},
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
};

/// Copying a larger message would cost more than batching saves.
const MAX_MESSAGE_BYTES: usize = 4 << 10;

/// A full batch is sent at once, however many other requests are ready.
const MAX_MESSAGES: usize = 32;

thread_local!(static BATCH: RefCell<Batch> = const { RefCell::new(Batch { writers: Vec::new(), sender: None }) });

struct Batch {
    /// Each with the task that owns its stream.
    writers: Vec<(Arc<Writer>, Waker)>,
    /// The task of [`send_batches`]. A thread without one batches nothing.
    sender: Option<Waker>,
}

impl Batch {
    fn send(&mut self) {
        for (writer, owner) in self.writers.drain(..) {
            if !writer.unsent.lock().try_send() {
                writer.is_stuck.store(true, SeqCst);
                owner.wake();
            }
        }
    }
}

/// Must be a task of a runtime with one thread. When woken, it runs after the tasks that are already ready.
pub async fn send_batches() -> Infallible {
    poll_fn(|context| {
        BATCH.with_borrow_mut(|batch| {
            batch.send();
            batch.sender.get_or_insert_with(|| context.waker().clone());
        });
        Poll::Pending
    })
    .await
}

/// A TCP stream that can leave a message to the thread's next batch. Every other write, and a shutdown, sends that first.
pub struct BatchedStream {
    reader: OwnedReadHalf,
    writer: Arc<Writer>,
}

struct Writer {
    unsent: Mutex<Unsent>,
    /// The socket did not take the whole message, so the stream's owner must send the rest, or meet the error.
    is_stuck: AtomicBool,
}

struct Unsent {
    bytes: Vec<u8>,
    /// `None` once the stream has been dropped.
    socket: Option<OwnedWriteHalf>,
}

impl Unsent {
    /// Returns whether nothing is left.
    fn try_send(&mut self) -> bool {
        if let Some(socket) = self.socket.as_ref().filter(|_| !self.bytes.is_empty()) {
            self.advance(socket.try_write(&self.bytes).unwrap_or(0));
        }
        self.bytes.is_empty()
    }

    /// Returns the socket once nothing is left.
    fn poll_send(&mut self, context: &mut Context) -> Poll<io::Result<Pin<&mut OwnedWriteHalf>>> {
        while let Some(socket) = self.socket.as_mut().filter(|_| !self.bytes.is_empty()) {
            match ready!(Pin::new(socket).poll_write(context, &self.bytes))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.advance(sent),
            }
        }
        Poll::Ready(self.socket.as_mut().map(Pin::new).ok_or(io::ErrorKind::NotConnected.into()))
    }

    /// Keeps no buffer for an idle connection.
    fn advance(&mut self, sent: usize) {
        self.bytes = self.bytes[sent..].to_vec();
    }
}

impl BatchedStream {
    pub fn new(stream: TcpStream) -> Self {
        let (reader, socket) = stream.into_split();
        let unsent = Mutex::new(Unsent { bytes: Vec::new(), socket: Some(socket) });
        Self { reader, writer: Arc::new(Writer { unsent, is_stuck: false.into() }) }
    }

    pub fn tcp(&self) -> &TcpStream {
        self.reader.as_ref()
    }

    /// Adds a message to the batch and returns its length, unless it must be written as usual.
    ///
    /// The caller must flush the stream whenever its task is woken, in case the socket has not taken the message.
    pub fn write_in_batch(&mut self, context: &Context, slices: &[IoSlice]) -> Option<usize> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        BATCH.with_borrow_mut(|batch| {
            let sender = batch.sender.as_ref().filter(|_| length <= MAX_MESSAGE_BYTES)?;
            let mut unsent = Some(self.writer.unsent.lock()).filter(|unsent| unsent.bytes.is_empty())?;
            unsent.bytes.reserve_exact(length);
            slices.iter().for_each(|slice| unsent.bytes.extend_from_slice(slice));
            drop(unsent);
            if batch.writers.is_empty() {
                sender.wake_by_ref();
            }
            batch.writers.push((self.writer.clone(), context.waker().clone()));
            if batch.writers.len() == MAX_MESSAGES {
                batch.send();
            }
            Some(length)
        })
    }
}

impl Drop for BatchedStream {
    fn drop(&mut self) {
        let mut unsent = self.writer.unsent.lock();
        unsent.try_send();
        // Dropping the half would shut the socket down, and the peer would see a normal end before a reset.
        unsent.socket.take().into_iter().for_each(OwnedWriteHalf::forget);
    }
}

impl AsyncRead for BatchedStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

impl AsyncWrite for BatchedStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.writer.unsent.lock().poll_send(context))?.poll_write(context, bytes)
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
        match slices {
            // For the kernel, `send` is less work than `writev`.
            [only] => self.poll_write(context, only),
            _ => ready!(self.writer.unsent.lock().poll_send(context))?.poll_write_vectored(context, slices),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Leaves a message that is still in the batch to the batch.
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if self.writer.is_stuck.load(SeqCst) {
            let mut unsent = self.writer.unsent.lock();
            ready!(unsent.poll_send(context))?;
            self.writer.is_stuck.store(false, SeqCst);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.writer.unsent.lock().poll_send(context))?.poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
        task::yield_now,
    };

    use super::*;

    async fn pair() -> (BatchedStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let ours = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (BatchedStream::new(ours), listener.accept().await.unwrap().0)
    }

    async fn start_sender() {
        tokio::spawn(send_batches());
        while BATCH.with_borrow(|batch| batch.sender.is_none()) {
            yield_now().await;
        }
    }

    async fn batch(stream: &mut BatchedStream, bytes: &[u8]) -> Option<usize> {
        poll_fn(|context| Poll::Ready(stream.write_in_batch(context, &[IoSlice::new(bytes)]))).await
    }

    #[tokio::test]
    async fn message_leaves_by_itself_and_before_a_later_write_a_shutdown_or_a_drop() {
        start_sender().await;
        for is_dropped in [false, true] {
            let (mut ours, mut theirs) = pair().await;
            assert_eq!(batch(&mut ours, b"a").await, Some(1));
            assert_eq!(theirs.read_u8().await.unwrap(), b'a');

            assert_eq!([batch(&mut ours, b"b").await, batch(&mut ours, b"c").await], [Some(1), None]);
            ours.write_all(b"c").await.unwrap();
            assert_eq!(batch(&mut ours, b"d").await, Some(1));
            if is_dropped {
                drop(ours)
            } else {
                ours.shutdown().await.unwrap()
            }
            let mut rest = String::new();
            theirs.read_to_string(&mut rest).await.unwrap();
            assert_eq!(rest, "bcd");
        }
    }

    #[tokio::test]
    async fn message_that_meets_a_full_socket_is_finished_by_its_owner() {
        start_sender().await;
        let ((mut ours, mut theirs), mut written) = (pair().await, Vec::new());
        for round in (0..=u8::MAX).cycle() {
            let message = [round; MAX_MESSAGE_BYTES - 1];
            assert!(batch(&mut ours, &message).await.is_some());
            written.extend(message);
            BATCH.with_borrow_mut(Batch::send);
            if ours.writer.is_stuck.load(SeqCst) {
                break;
            }
        }
        let mut read = vec![0; written.len()];
        tokio::try_join!(ours.flush(), theirs.read_exact(&mut read)).unwrap();
        assert!(read == written);
    }
}
