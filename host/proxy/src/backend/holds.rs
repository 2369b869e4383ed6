//! Keeps instances that can stand by awake while this proxy uses them. [`ebb_link::standby`] describes a hold.

use std::{collections::HashMap, net::SocketAddr, ops::ControlFlow, pin::pin, sync::Arc, time::Duration};

use ebb_link::{Error, MutualTls, Principal, standby::ToHolder};
use ebb_net::Backoff;
use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{BoxStream, unfold},
};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

/// After this long, requests go to an instance whose helper cannot be reached. If the helper has crashed, the launcher has
/// woken the app. If a NetworkPolicy is in the way, the controller wakes it when it hears of the requests.
const OPEN_TIMEOUT: Duration = Duration::from_secs(1);
const REOPEN_BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));

/// For this long after a wake, the controller is told at once when the requests reach a new peak. Without a pod they would
/// have queued, which tells it too.
const BURST_TIME: Duration = Duration::from_secs(2);

/// The controller hears this late of a single request that wakes an app. It then has the kubelet resize the pod, which would
/// take the processor from an app that starts with the smallest share of it.
pub const WAKE_REPORT_DELAY: Duration = Duration::from_millis(200);

/// Opens a hold, which lasts as long as the stream of the helper's messages.
pub type OpenHold =
    Arc<dyn Fn(SocketAddr) -> BoxFuture<'static, Result<BoxStream<'static, ToHolder>, Error>> + Send + Sync>;

/// The helper of an instance that can stand by.
#[derive(Clone, Copy)]
pub struct Helper {
    pub address: SocketAddr,
    pub is_terminating: bool,
}

#[derive(Clone, Copy)]
pub enum HoldEvent {
    Opened,
    /// With the time that the app took to wake, if it was asleep.
    Awake(Option<Duration>),
    Release,
    Unreachable,
}

#[derive(Default)]
pub struct Holds {
    /// By the id of each instance that can stand by.
    by_instance: HashMap<String, Hold>,
    /// Until when a new peak is reported, and the last one.
    burst: Option<(Instant, u32)>,
}

struct Hold {
    helper: Helper,
    open: OpenHold,
    admits_requests: bool,
    /// `None` while the app may sleep.
    task: Option<AbortOnDropHandle<()>>,
}

impl Holds {
    pub fn set_helpers(&mut self, helpers: HashMap<String, Helper>, open: &OpenHold) {
        self.by_instance.retain(|id, hold| helpers.get(id).is_some_and(|it| it.address == hold.helper.address));
        for (id, helper) in helpers {
            let new = || Hold { helper, open: open.clone(), admits_requests: false, task: None };
            self.by_instance.entry(id).or_insert_with(new).helper = helper;
        }
    }

    pub fn admit(&self, instance: &str) -> bool {
        self.by_instance.get(instance).is_none_or(|hold| hold.admits_requests)
    }

    /// Whether some app has been asked to wake, and has yet to.
    pub fn is_waking(&self) -> bool {
        self.by_instance.values().any(|hold| hold.task.is_some() && !hold.admits_requests)
    }

    pub fn is_new_peak(&mut self, requests: u32) -> bool {
        self.burst.take_if(|(until, _)| *until <= Instant::now());
        self.burst.as_mut().filter(|(_, peak)| *peak < requests).map(|(_, peak)| *peak = requests).is_some()
    }

    /// Opens a hold on each wanted instance that has none. `handler` gives the function that takes its events.
    pub fn open<F>(&mut self, is_wanted: impl Fn(&str) -> bool, handler: impl Fn(String) -> F)
    where
        F: Fn(HoldEvent) -> ControlFlow<()> + Send + Sync + 'static,
    {
        let closed = self.by_instance.iter_mut().filter(|(_, hold)| hold.task.is_none() && !hold.helper.is_terminating);
        for (id, hold) in closed.filter(|(id, _)| is_wanted(id)) {
            let task = keep_open(hold.helper.address, hold.open.clone(), handler(id.clone())).map(drop);
            hold.task = Some(AbortOnDropHandle::new(tokio::spawn(task)));
        }
    }

    /// Breaks if the hold is now closed. `is_idle` says that no request is on the instance, or waits for one.
    pub fn apply(&mut self, instance: &str, event: HoldEvent, is_idle: bool) -> ControlFlow<()> {
        let Some(hold) = self.by_instance.get_mut(instance) else { return ControlFlow::Break(()) };
        match event {
            HoldEvent::Opened => hold.admits_requests = false,
            HoldEvent::Awake(wake_time) => {
                hold.admits_requests = true;
                self.burst = wake_time.map(|_| (Instant::now() + BURST_TIME, 1)).or(self.burst);
            }
            HoldEvent::Release if !is_idle => {}
            HoldEvent::Unreachable if !hold.helper.is_terminating => hold.admits_requests = true,
            HoldEvent::Release | HoldEvent::Unreachable => {
                (hold.admits_requests, hold.task) = (false, None);
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }
}

/// The helper of the Revision with the uid `revision` must answer.
pub fn over_tls(tls: MutualTls, revision: String) -> OpenHold {
    Arc::new(move |address| {
        let (tls, revision) = (tls.clone(), revision.clone());
        async move {
            let channel = tls.connect_channel(address, Principal::Revision(&revision)).await?;
            Ok(unfold(channel, |mut channel| async { Some((channel.receiver.receive().await.ok()?, channel)) }).boxed())
        }
        .boxed()
    })
}

async fn keep_open(
    address: SocketAddr,
    open: OpenHold,
    handle: impl Fn(HoldEvent) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let (mut backoff, mut has_warned) = (REOPEN_BACKOFF, false);
    loop {
        let (began, mut opening) = (Instant::now(), pin!(open(address)));
        let opened = match timeout(OPEN_TIMEOUT, &mut opening).await {
            Ok(opened) => opened,
            Err(_) => {
                handle(HoldEvent::Unreachable)?;
                opening.await
            }
        };
        match opened {
            Ok(mut messages) => {
                handle(HoldEvent::Opened)?;
                while let Some(message) = messages.next().await {
                    match message {
                        ToHolder::Awake { has_woken } => handle(HoldEvent::Awake(has_woken.then(|| began.elapsed())))?,
                        ToHolder::Release => handle(HoldEvent::Release)?,
                        ToHolder::Unknown => {}
                    }
                }
            }
            Err(error @ Error::TimedOut) if !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!("cannot reach the helper at {address}, so its app wakes slowly: {error}");
            }
            Err(error) => tracing::debug!("cannot reach the helper at {address}: {error}"),
        }
        handle(HoldEvent::Unreachable)?;
        sleep(backoff.next_delay()).await;
    }
}
