//! One runner's link.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use ebb_link::{
    Channel, Error,
    runner::{FromController, HEARTBEAT, MAX_REPORT_BYTES, SILENCE_TIMEOUT, ToController},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until, timeout},
};

use super::{authorities::Authorities, namespace::Namespaces};

/// A runner is a tenant's pod, so the controller reads only this many of its messages in each period.
const MESSAGES_A_PERIOD: usize = 200;
const PERIOD: Duration = Duration::from_millis(100);

/// One runner's link, apart from its transport. Dropping it ends the link.
pub struct RunnerSession {
    namespaces: Arc<Namespaces>,
    namespace: String,
    id: u64,
    /// Until it is sent.
    first_message: Mutex<Option<FromController>>,
    has_news: Arc<Notify>,
}

impl RunnerSession {
    pub(super) fn new(namespaces: Arc<Namespaces>, namespace: String, pod_id: &str) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, has_news) = (NEXT_ID.fetch_add(1, Relaxed), Arc::<Notify>::default());
        let first =
            namespaces.change(&namespace, |namespace, _| Some(namespace.add_link(id, pod_id, has_news.clone())));
        Self { namespaces, namespace, id, first_message: Mutex::new(first), has_news }
    }

    pub fn receive(&self, message: ToController) {
        self.namespaces.change(&self.namespace, |namespace, _| namespace.receive(self.id, message));
    }

    /// The messages that bring the runner up to date. Each counts as sent once it is taken.
    pub fn take_messages(&self) -> impl Iterator<Item = Arc<FromController>> + Send {
        let first = self.first_message.lock().take();
        let next = || self.namespaces.change(&self.namespace, |namespace, _| namespace.take_messages(self.id));
        let rest = std::iter::from_fn(move || Some(next()).filter(|messages| !messages.is_empty()));
        first.map(Arc::new).into_iter().chain(rest.flatten())
    }

    pub(super) async fn serve(
        &self,
        Channel { mut receiver, mut sender }: Channel,
        mut authorities: watch::Receiver<Authorities>,
    ) -> Result<Infallible, Error> {
        receiver.set_limit(MAX_REPORT_BYTES);
        let receive = async {
            loop {
                let end = Instant::now() + PERIOD;
                for _ in 0..MESSAGES_A_PERIOD {
                    self.receive(receiver.receive_within(SILENCE_TIMEOUT).await?);
                }
                sleep_until(end).await;
            }
        };
        let send = async {
            let mut last_sent = Instant::now();
            authorities.mark_changed();
            loop {
                let have_changed = authorities.has_changed().unwrap_or(false);
                let first = have_changed.then(|| authorities.borrow_and_update().clone()).flatten();
                for message in first.into_iter().chain(self.take_messages()) {
                    sender.send(&*message).await?;
                    last_sent = Instant::now();
                }
                // News may turn out to need no message.
                if timeout(HEARTBEAT.saturating_sub(last_sent.elapsed()), self.has_news.notified()).await.is_err() {
                    sender.send(&FromController::Heartbeat).await?;
                    last_sent = Instant::now();
                }
            }
        };
        tokio::select! {
            ended = receive => ended,
            ended = send => ended,
        }
    }
}

impl Drop for RunnerSession {
    fn drop(&mut self) {
        self.namespaces.change(&self.namespace, |namespace, _| namespace.remove_link(self.id));
    }
}
