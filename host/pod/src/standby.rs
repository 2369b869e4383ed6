//! Decides when an app sleeps and wakes, by the controller's order and the proxies' holds.

#[cfg(test)]
mod tests;

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use ebb_link::{
    Channel, Error, MutualTls, Principal,
    standby::{Order, ToHolder},
};
use futures::{Stream, StreamExt, future::OptionFuture, stream::unfold};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

/// How long an app stays awake against an order to sleep. Usually the scaling loop withdraws that order at once.
pub const POSTPONEMENT: Duration = Duration::from_secs(60);

const RELEASE_INTERVAL: Duration = Duration::from_millis(250);

/// How often the liveness probes run while an app that is due to sleep fails one.
pub const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);

/// How long a wake may take until the pod counts as not ready, so that another starts. `first_start` is how long the
/// app took to become ready at first.
pub fn slow_wake_time(first_start: Option<Duration>) -> Duration {
    2 * first_start.unwrap_or_default() + Duration::from_secs(30)
}

/// The processes of a pod's app. Neither call is cancelled, and they alternate.
pub trait Sleeper {
    /// Returns once the app is paused, or has ended.
    fn sleep(&mut self) -> impl Future<Output = ()> + Send;

    /// Returns once the app takes requests, or is past the time that it may take to start.
    fn wake(&mut self) -> impl Future<Output = ()> + Send;
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Awake,
    FallingAsleep,
    Asleep,
    Waking,
}

#[derive(Default)]
pub struct State {
    pub phase: Phase,
    /// How many holds are open. While the app is not awake, each stands for a request that waits.
    pub holds: usize,
    order: Order,
    postponed_until: Option<Instant>,
    /// Whether the app is ready, and can be put to sleep.
    can_sleep: bool,
}

impl State {
    /// Whether an app that is asleep has to wake.
    pub fn is_wanted(&self) -> bool {
        self.holds > 0 || !self.is_sleep_due()
    }

    /// Whether the app is to sleep once it can, and the proxies have let go.
    pub fn is_sleep_due(&self) -> bool {
        self.order != Order::Wake && self.postponed_until.is_none()
    }

    fn postpone(&mut self) {
        self.postponed_until = (self.order != Order::Wake).then(|| Instant::now() + POSTPONEMENT);
    }
}

/// One pod's standby. Its clones share the state.
#[derive(Clone, Default)]
pub struct Standby(Arc<watch::Sender<State>>);

impl Standby {
    pub fn set_order(&self, order: Order) {
        self.0.send_if_modified(|state| {
            let is_new = std::mem::replace(&mut state.order, order) != order;
            state.postponed_until.take_if(|_| is_new);
            is_new
        });
    }

    /// An app falls asleep only while this is true. Making it false wakes no app.
    pub fn set_can_sleep(&self, can_sleep: bool) {
        self.0.send_if_modified(|state| std::mem::replace(&mut state.can_sleep, can_sleep) != can_sleep);
    }

    /// Lets a ready app fall asleep whenever that is due, but only once `until_live` has returned. A sleeping app passes
    /// its probes, so a hung one would never be restarted. Whoever cancels this calls [`Self::set_can_sleep`].
    pub async fn allow_sleep_once_live<F: Future<Output = ()>>(&self, until_live: impl Fn() -> F) -> Infallible {
        loop {
            self.until(State::is_sleep_due).await;
            until_live().await;
            self.set_can_sleep(true);
            self.until(|state| !state.is_sleep_due()).await;
            self.set_can_sleep(false);
        }
    }

    /// Wakes the app as a request would.
    pub fn wake(&self) {
        self.0.send_modify(State::postpone);
    }

    pub fn phase(&self) -> Phase {
        self.0.borrow().phase
    }

    pub async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(condition).await;
    }

    /// Puts `app` to sleep and wakes it. The app is awake at first, so this may be run anew after a restart.
    pub async fn run(&self, mut app: impl Sleeper) -> Infallible {
        loop {
            self.set_phase(Phase::Awake);
            self.begin_to_sleep().await;
            app.sleep().await;
            self.set_phase(Phase::Asleep);
            self.until(State::is_wanted).await;
            self.set_phase(Phase::Waking);
            app.wake().await;
        }
    }

    async fn begin_to_sleep(&self) {
        let mut changes = self.0.subscribe();
        loop {
            // One step, so that no hold is granted between the check and the change.
            self.0.send_if_modified(|state| {
                let has_expired = state.postponed_until.take_if(|until| *until <= Instant::now()).is_some();
                if state.can_sleep && !state.is_wanted() {
                    state.phase = Phase::FallingAsleep;
                }
                has_expired || state.phase == Phase::FallingAsleep
            });
            if self.phase() == Phase::FallingAsleep {
                return;
            }
            let postponed_until = self.0.borrow().postponed_until;
            tokio::select! {
                _ = changes.changed() => {}
                Some(()) = OptionFuture::from(postponed_until.map(sleep_until)) => {}
            }
        }
    }

    fn set_phase(&self, phase: Phase) {
        self.0.send_modify(|state| state.phase = phase);
    }

    /// Wakes the app, and keeps it awake until the stream is dropped. The stream has the messages for the holder.
    pub fn hold(&self) -> impl Stream<Item = ToHolder> + Send + use<> {
        self.0.send_modify(|state| {
            state.holds += 1;
            state.postpone();
        });
        let awake = ToHolder::Awake { has_woken: self.phase() != Phase::Awake };
        unfold((Hold(self.clone()), None), move |(hold, last)| async move {
            if last == Some(ToHolder::Release) {
                sleep(RELEASE_INTERVAL).await;
            }
            match last {
                None => hold.0.until(|state| state.phase == Phase::Awake).await,
                Some(_) => hold.0.until(|state| state.is_sleep_due() && state.can_sleep).await,
            }
            let message = last.map_or(awake, |_| ToHolder::Release);
            Some((message, (hold, Some(message))))
        })
    }

    /// Takes holds from the proxies.
    pub async fn serve(self, listener: TcpListener, tls: MutualTls) {
        loop {
            let (stream, _) = ebb_net::accept(&listener).await;
            // An error means that the client is no proxy, or has gone.
            tokio::spawn(self.clone().serve_hold(stream, tls.clone()));
        }
    }

    async fn serve_hold(self, stream: TcpStream, tls: MutualTls) -> Result<(), Error> {
        let Channel { mut receiver, mut sender } = tls.accept_channel(stream, Principal::Proxy).await?;
        let mut messages = pin!(self.hold());
        loop {
            tokio::select! {
                Some(message) = messages.next() => sender.send(&message).await?,
                received = receiver.receive::<serde_json::Value>() => drop(received?),
            }
        }
    }
}

struct Hold(Standby);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.holds -= 1);
    }
}
