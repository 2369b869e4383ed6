//! What the requests of one instance of a revision share.

use std::{future::poll_fn, mem, pin::Pin, sync::Arc, task::Poll};

use ebb_api::wasm::Settings;

use crate::{
    budget::Share,
    cpu_meter::CpuMeter,
    engine::Epochs,
    memory::MemoryPool,
    throttle::{Throttle, thread_time},
    turns::Turns,
};

pub struct Limits {
    pub memory: Arc<MemoryPool>,
    throttle: Option<Throttle>,
}

impl Limits {
    pub fn new(settings: &Settings, share: Arc<Share>) -> Self {
        Self { memory: MemoryPool::new(settings.memory_bytes, share), throttle: settings.cpu_millis.map(Throttle::new) }
    }

    /// Polls a request only within the instance's processor limit, and in its revision's turns.
    pub async fn run<F: Future>(
        &self,
        turns: &Turns,
        meter: &CpuMeter,
        epochs: &Epochs,
        mut request: Pin<&mut F>,
    ) -> F::Output {
        loop {
            let core = match &self.throttle {
                Some(throttle) => throttle.wait().await,
                None => None,
            };
            let turn = turns.wait().await;
            let polled = poll_fn(|context| {
                let _ticking = epochs.keep_ticking();
                let start = (self.throttle.is_some() || meter.is_on()).then(thread_time);
                let polled = turns.run_slice(|| request.as_mut().poll(context));
                if let Some(used) = start.map(|start| thread_time().saturating_sub(start)) {
                    self.throttle.iter().for_each(|throttle| throttle.charge(used));
                    meter.charge(used);
                }
                Poll::Ready(polled)
            });
            if let Poll::Ready(output) = polled.await {
                return output;
            }
            drop((core, turn));
            until_woken().await;
        }
    }
}

/// The request has the task's waker.
async fn until_woken() {
    let mut was_polled = false;
    poll_fn(|_| if mem::replace(&mut was_polled, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}
