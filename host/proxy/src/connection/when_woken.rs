//! Keeps a task's other wake-ups from polling a future that is seldom ready and costly to poll.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

struct Signal {
    is_woken: AtomicBool,
    task: Waker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.task.wake_by_ref();
    }
}

/// Polls `future` at first, and then only when it has asked for that.
pub fn when_woken<F: Future>(mut future: Pin<&mut F>) -> impl Future<Output = F::Output> + Unpin {
    let mut signal: Option<Arc<Signal>> = None;
    poll_fn(move |context| {
        let signal = match &signal {
            Some(signal) if signal.task.will_wake(context.waker()) => signal,
            _ => signal.insert(Arc::new(Signal { is_woken: true.into(), task: context.waker().clone() })),
        };
        if !signal.is_woken.load(SeqCst) {
            return Poll::Pending;
        }
        signal.is_woken.store(false, SeqCst);
        future.as_mut().poll(&mut Context::from_waker(&signal.clone().into()))
    })
}
