//! The cache of keys. Each issuer in use has one task, which does all of its fetches.
//!
//! A fetch that fails leaves the keys as they were, so a provider that is down locks nobody out.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    task::AbortHandle,
    time::{Instant, timeout},
};

use crate::{
    error::{Error, FetchError},
    keys::Keys,
};

pub const MAX_ISSUERS: usize = 256;
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// Anyone can send a token with an unknown key id, so this bounds the rate of fetches.
pub const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);
/// A key that the issuer has withdrawn works for this long.
pub const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// An issuer is forgotten after this long with no token.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

type Fetch = dyn Fn(String) -> BoxFuture<'static, Result<Keys, FetchError>> + Send + Sync;

pub struct Issuers {
    entries: Mutex<HashMap<String, Entry>>,
    fetch: Arc<Fetch>,
    runtime: Handle,
}

struct Entry {
    state: watch::Receiver<State>,
    /// Asks the task to fetch now.
    wake: Arc<Notify>,
    last_used: Instant,
    task: AbortHandle,
}

#[derive(Default)]
struct State {
    keys: Option<Arc<Keys>>,
    /// When the last fetch ended, and how.
    last_fetch: Option<(Instant, Result<Arc<Keys>, FetchError>)>,
}

impl State {
    fn recent_fetch(&self) -> Option<Result<Arc<Keys>, FetchError>> {
        let (ended, result) = self.last_fetch.as_ref()?;
        (ended.elapsed() < MIN_FETCH_INTERVAL).then(|| result.clone())
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Issuers {
    pub fn new(
        fetch: impl Fn(String) -> BoxFuture<'static, Result<Keys, FetchError>> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { entries: Mutex::default(), fetch: Arc::new(fetch), runtime: Handle::current() })
    }

    pub fn cached(&self, issuer: &str) -> Option<Arc<Keys>> {
        let mut entries = self.entries.lock();
        let entry = entries.get_mut(issuer)?;
        entry.last_used = Instant::now();
        entry.state.borrow().keys.clone()
    }

    /// The outcome of a fetch that has just ended, or else of the next one.
    pub async fn refreshed(self: &Arc<Self>, issuer: &str) -> Result<Arc<Keys>, Error> {
        let (mut state, wake) = self.subscribe(issuer)?;
        loop {
            if let Some(result) = state.borrow_and_update().recent_fetch() {
                return Ok(result?);
            }
            wake.notify_one();
            state.changed().await.map_err(|_| Error::TooManyIssuers(MAX_ISSUERS))?;
        }
    }

    fn subscribe(self: &Arc<Self>, issuer: &str) -> Result<(watch::Receiver<State>, Arc<Notify>), Error> {
        let mut entries = self.entries.lock();
        if entries.len() >= MAX_ISSUERS && !entries.contains_key(issuer) {
            let evicted = eviction_candidate(&entries).ok_or(Error::TooManyIssuers(MAX_ISSUERS))?;
            entries.remove(&evicted);
        }
        let entry = entries.entry(issuer.into()).or_insert_with(|| {
            let ((sender, state), wake) = (watch::channel(State::default()), Arc::new(Notify::new()));
            let task = keep_fresh(Arc::downgrade(self), self.fetch.clone(), issuer.into(), sender, wake.clone());
            Entry { state, wake, last_used: Instant::now(), task: self.runtime.spawn(task).abort_handle() }
        });
        Ok((entry.state.clone(), entry.wake.clone()))
    }

    fn forget_idle(&self) {
        self.entries.lock().retain(|_, entry| entry.last_used.elapsed() < IDLE_TIMEOUT);
    }
}

/// The least recently used issuer, preferring one with no keys. One that has only just been fetched stays, or evictions
/// would lift the bound on the rate of fetches.
fn eviction_candidate(entries: &HashMap<String, Entry>) -> Option<String> {
    let candidates = entries.iter().filter_map(|(issuer, entry)| {
        let state = entry.state.borrow();
        let is_settled = state.last_fetch.is_some() && state.recent_fetch().is_none();
        let is_serving = state.keys.is_some() && entry.last_used.elapsed() < REFRESH_INTERVAL;
        (is_settled && !is_serving).then_some((state.keys.is_some(), entry.last_used, issuer))
    });
    candidates.min().map(|(.., issuer)| issuer.clone())
}

async fn keep_fresh(
    issuers: Weak<Issuers>,
    fetch: Arc<Fetch>,
    issuer: String,
    state: watch::Sender<State>,
    wake: Arc<Notify>,
) {
    loop {
        // A request to fetch that arrived during the last fetch has been answered by it.
        if state.borrow().recent_fetch().is_none() {
            let result = timeout(FETCH_TIMEOUT, fetch(issuer.clone())).await.unwrap_or(Err(FetchError::Timeout));
            if let Err(error) = &result {
                tracing::warn!(issuer, "cannot get the issuer's keys: {error}");
            }
            let result = result.map(Arc::new);
            state.send_modify(|state| {
                state.keys = result.clone().ok().or(state.keys.take());
                state.last_fetch = Some((Instant::now(), result));
            });
        }
        if timeout(REFRESH_INTERVAL, wake.notified()).await.is_err()
            && let Some(issuers) = issuers.upgrade()
        {
            issuers.forget_idle();
        }
    }
}
