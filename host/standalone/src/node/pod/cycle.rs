//! Takes a pod's containers through their sleeps and wakes, from their start until they fail or the pod is deleted.
//!
//! [`Standby`] decides when. The steps are taken here, one at a time, so that no call to the engine is cancelled and no
//! probe runs against a sleeping app.

#[cfg(test)]
mod tests;

use std::{convert::Infallible, future::pending, sync::OnceLock, time::Duration};

use ebb_pod::standby::{Sleeper, Standby, slow_wake_time};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::node::pod::{probes::Start, process::Exit};

/// A request waits this long for an app that is still ending. Then the pod counts as not ready, so that another starts.
const ENDING_TIMEOUT: Duration = Duration::from_secs(1);
/// How long an app stays awake after the engine has refused to pause it.
const PAUSE_RETRY_DELAY: Duration = Duration::from_secs(600);

/// A pod's containers, which have been started.
pub trait App {
    /// Whether the app ends in standby, or is only paused.
    fn stops(&self) -> bool;

    /// Probes the app, and keeps `ready` current.
    async fn watch_awake(&self, start: Start, ready: &watch::Sender<bool>) -> End;

    /// Returns once every liveness probe has passed.
    async fn until_live(&self);

    async fn sleep(&mut self) -> anyhow::Result<()>;

    /// Does the part of a wake that runs nothing of the app.
    async fn prepare_wake(&self) {}

    async fn watch_asleep(&self) -> End;

    /// Also undoes a pause that has failed for some of the containers.
    async fn wake(&mut self) -> anyhow::Result<()>;

    /// Tells the user.
    fn warn(&self, message: &str);
}

/// Each number is the index of a container.
pub enum End {
    Exited(usize, Exit),
    /// Its startup probe or its liveness probe has failed.
    Unhealthy(usize),
    /// The containers cannot be stopped or woken, through no fault of the app.
    Lost,
    /// The pod is being deleted or the node stops, and the pod has no request.
    Drained,
}

/// Answers a call of [`Sleeper`].
type Done = oneshot::Sender<()>;

struct Calls(mpsc::UnboundedSender<Done>);

impl Calls {
    async fn call(&self) {
        let (done, answer) = oneshot::channel();
        // A call that is dropped is never answered, so that no hold is granted on a pod that is ending.
        if self.0.send(done).is_err() || answer.await.is_err() {
            pending().await
        }
    }
}

impl Sleeper for Calls {
    async fn sleep(&mut self) {
        self.call().await;
    }

    async fn wake(&mut self) {
        self.call().await;
    }
}

#[derive(Clone, Copy)]
pub struct Cycle<'a> {
    pub standby: &'a Standby,
    pub terminating: &'a CancellationToken,
    /// The readiness for the pod's status. It starts as false, and stays true while the app sleeps.
    pub reported: &'a watch::Sender<bool>,
}

impl Cycle<'_> {
    pub async fn run(self, app: &mut impl App) -> End {
        let (sender, calls) = mpsc::unbounded_channel();
        let (began, first_start) = (Instant::now(), OnceLock::new());
        let decide = async {
            until_is(self.reported, true).await;
            first_start.get_or_init(|| began.elapsed());
            // This grants the holds that the pod's earlier containers have left waiting.
            self.standby.run(Calls(sender)).await
        };
        tokio::select! {
            end = self.answer(app, calls, &first_start) => end,
            never = decide => match never {},
        }
    }

    /// The calls alternate, and the first is to sleep.
    async fn answer(
        self,
        app: &mut impl App,
        mut calls: mpsc::UnboundedReceiver<Done>,
        first_start: &OnceLock<Duration>,
    ) -> End {
        let (mut start, mut waking, mut was_refused) = (Start::First, None, false);
        loop {
            let ready = watch::Sender::new(false);
            let delay = if was_refused { PAUSE_RETRY_DELAY } else { Duration::ZERO };
            let done = tokio::select! {
                end = app.watch_awake(start, &ready) => return end,
                never = self.report(&ready, waking.take()) => match never {},
                never = self.allow_sleep(app, &ready, delay) => match never {},
                done = self.next_call(&mut calls) => done,
            };

            let stops = app.stops();
            let is_refused = match self.unready_after(self.is_slow_to_end(stops), app.sleep()).await {
                Ok(()) => false,
                Err(error) if stops => return lost(app, "stop", &error),
                Err(error) => {
                    if !was_refused {
                        app.warn(&format!("the app keeps running in standby, since it cannot be paused: {error:#}"));
                    }
                    self.standby.wake();
                    true
                }
            };
            was_refused = is_refused;
            let _ = done.send(());
            if !self.terminating.is_cancelled() {
                app.prepare_wake().await;
            }

            let done = tokio::select! {
                () = self.terminating.cancelled() => return End::Drained,
                end = app.watch_asleep() => return end,
                done = self.next_call(&mut calls) => done,
            };
            let deadline = Instant::now() + slow_wake_time(first_start.get().copied());
            if let Err(error) = self.unready_after(sleep_until(deadline), app.wake()).await {
                return lost(app, "wake", &error);
            }
            (start, waking) = (if stops { Start::AfterStop } else { Start::AfterPause }, Some((done, deadline)));
        }
    }

    /// A pod that is being deleted neither falls asleep nor wakes.
    async fn next_call(self, calls: &mut mpsc::UnboundedReceiver<Done>) -> Done {
        match calls.recv().await.filter(|_| !self.terminating.is_cancelled()) {
            Some(done) => done,
            None => pending().await,
        }
    }

    /// Ends a wake once the app is ready, and from then on reports its readiness.
    async fn report(self, ready: &watch::Sender<bool>, waking: Option<(Done, Instant)>) -> Infallible {
        if let Some((done, deadline)) = waking {
            self.unready_after(sleep_until(deadline), until_is(ready, true)).await;
            let _ = done.send(());
        }
        let mut changes = ready.subscribe();
        loop {
            self.set_reported(*changes.borrow_and_update());
            let _ = changes.changed().await;
        }
    }

    async fn allow_sleep(self, app: &impl App, ready: &watch::Sender<bool>, delay: Duration) -> Infallible {
        self.standby.set_can_sleep(false);
        sleep(delay).await;
        loop {
            until_is(ready, true).await;
            tokio::select! {
                biased;
                () = until_is(ready, false) => self.standby.set_can_sleep(false),
                never = self.standby.allow_sleep_once_live(|| app.until_live()) => match never {},
            }
        }
    }

    async fn is_slow_to_end(self, stops: bool) {
        self.standby.until(|state| stops && state.is_wanted()).await;
        sleep(ENDING_TIMEOUT).await;
    }

    /// Does all of `work`, and reports the pod as not ready if `timeout` ends first.
    async fn unready_after<T>(self, timeout: impl Future<Output = ()>, work: impl Future<Output = T>) -> T {
        let report = async {
            timeout.await;
            self.set_reported(false);
            pending().await
        };
        tokio::select! {
            outcome = work => outcome,
            outcome = report => outcome,
        }
    }

    fn set_reported(self, is_ready: bool) {
        self.reported.send_if_modified(|reported| std::mem::replace(reported, is_ready) != is_ready);
    }
}

fn lost(app: &impl App, verb: &str, error: &anyhow::Error) -> End {
    app.warn(&format!("replacing the containers, since the app does not {verb}: {error:#}"));
    End::Lost
}

async fn until_is(value: &watch::Sender<bool>, expected: bool) {
    // The sender is borrowed, so the channel cannot close.
    let _ = value.subscribe().wait_for(|value| *value == expected).await;
}
