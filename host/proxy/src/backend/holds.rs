//! Keeps instances that can stand by awake while this proxy uses them. [`ebb_link::standby`] describes a hold.

use std::{
    collections::HashMap,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use ebb_link::{Error, Principal, standby::ToHolder};
use ebb_net::Backoff;
use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{BoxStream, unfold},
};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Backend;

/// After this long, requests go to an instance whose helper cannot be reached. If the helper has crashed, the launcher has
/// woken the app. If a NetworkPolicy is in the way, the controller wakes it when it hears of the requests.
const OPEN_TIMEOUT: Duration = Duration::from_secs(1);
const REOPEN_BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));

/// For this long after a wake, the controller is told at once when the requests reach a new peak. Without a pod they would
/// have queued, which tells it too.
const BURST_TIME: Duration = Duration::from_secs(2);

/// Opens a hold, which lasts as long as the stream of the helper's messages.
pub type OpenHold =
    Arc<dyn Fn(SocketAddr) -> BoxFuture<'static, Result<BoxStream<'static, ToHolder>, Error>> + Send + Sync>;

#[derive(Default)]
pub struct Holds {
    /// By the id of each instance that can stand by.
    by_instance: HashMap<String, Hold>,
    /// Until when a new peak is reported, and the last one.
    burst: Option<(Instant, u32)>,
}

struct Hold {
    address: SocketAddr,
    open: OpenHold,
    admits_requests: bool,
    /// `None` while the app may sleep.
    task: Option<AbortOnDropHandle<()>>,
}

impl Holds {
    pub fn admit(&self, instance: &str) -> bool {
        self.by_instance.get(instance).is_none_or(|hold| hold.admits_requests)
    }

    pub fn is_new_peak(&mut self, requests: u32) -> bool {
        self.burst.take_if(|(until, _)| *until <= Instant::now());
        self.burst.as_mut().filter(|(_, peak)| *peak < requests).map(|(_, peak)| *peak = requests).is_some()
    }
}

impl Backend {
    /// Says which instances can stand by, and where their helpers take holds. It must come before they take requests.
    pub fn set_wake_addresses(&self, addresses: HashMap<String, SocketAddr>) {
        let (tls, revision) = (self.settings.tls.clone(), self.uid.clone());
        let open = move |address| {
            let (tls, revision) = (tls.clone(), revision.clone());
            async move {
                let channel = tls.connect_channel(address, Principal::Revision(&revision)).await?;
                let messages =
                    unfold(channel, |mut channel| async { Some((channel.receiver.receive().await.ok()?, channel)) });
                Ok(messages.boxed())
            }
            .boxed()
        };
        self.set_holds(addresses, Arc::new(open));
    }

    pub(super) fn set_holds(&self, addresses: HashMap<String, SocketAddr>, open: OpenHold) {
        let holds = &mut self.state.lock().holds.by_instance;
        holds.retain(|id, hold| addresses.get(id) == Some(&hold.address));
        for (id, address) in addresses {
            holds.entry(id).or_insert_with(|| Hold { address, open: open.clone(), admits_requests: false, task: None });
        }
    }

    /// Opens a hold on each instance that takes requests and has none.
    pub(super) fn open_holds(self: &Arc<Self>, state: &mut super::State<super::Lease>) {
        for (id, hold) in state.holds.by_instance.iter_mut().filter(|(_, hold)| hold.task.is_none()) {
            if state.picker.instances.iter().any(|instance| instance.id == *id) {
                let holder = Holder { backend: Arc::downgrade(self), instance: id.clone() };
                hold.task = Some(AbortOnDropHandle::new(tokio::spawn(holder.run(hold.address, hold.open.clone()))));
            }
        }
    }
}

struct Holder {
    backend: Weak<Backend>,
    instance: String,
}

impl Holder {
    /// Returns once it has released the instance.
    async fn run(self, address: SocketAddr, open: OpenHold) {
        let (mut backoff, mut has_warned) = (REOPEN_BACKOFF, false);
        loop {
            let (began, mut opening) = (Instant::now(), pin!(open(address)));
            let opened = match timeout(OPEN_TIMEOUT, &mut opening).await {
                Ok(opened) => opened,
                Err(_) => {
                    self.set_admits_requests(true);
                    opening.await
                }
            };
            match opened {
                Ok(mut messages) => {
                    self.set_admits_requests(false);
                    while let Some(message) = messages.next().await {
                        match message {
                            ToHolder::Awake { has_woken } => self.admit_requests(has_woken.then(|| began.elapsed())),
                            ToHolder::Release if self.release_if_idle() => return,
                            _ => {}
                        }
                    }
                }
                Err(error @ Error::TimedOut) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!("cannot reach the helper at {address}, so its app wakes slowly: {error}");
                }
                Err(error) => tracing::debug!("cannot reach the helper at {address}: {error}"),
            }
            self.set_admits_requests(true);
            sleep(backoff.next_delay()).await;
        }
    }

    fn admit_requests(&self, wake_time: Option<Duration>) {
        if let Some((backend, wake_time)) = self.backend.upgrade().zip(wake_time) {
            backend.counters.wake.observe(wake_time);
            backend.state.lock().holds.burst = Some((Instant::now() + BURST_TIME, 1));
        }
        self.set_admits_requests(true);
    }

    fn set_admits_requests(&self, admits_requests: bool) {
        let Some(backend) = self.backend.upgrade() else { return };
        let mut state = backend.state.lock();
        state.holds.by_instance.get_mut(&self.instance).into_iter().for_each(|it| it.admits_requests = admits_requests);
        backend.dispatch(state);
    }

    fn release_if_idle(&self) -> bool {
        let Some(backend) = self.backend.upgrade() else { return true };
        let mut state = backend.state.lock();
        let instance = state.instance(&self.instance);
        if state.has_queue() || instance.is_some_and(|instance| instance.active() > 0) {
            return false;
        }
        // The app will have closed its connections by the time it is used again, or do so as it wakes.
        instance.inspect(|instance| instance.endpoint.disconnect());
        if let Some(hold) = state.holds.by_instance.get_mut(&self.instance) {
            (hold.admits_requests, hold.task) = (false, None);
        }
        true
    }
}
