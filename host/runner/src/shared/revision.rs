//! One revision in a shared runner: loads its component, and keeps its files and environment current.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use ebb_link::runner::{Assignment, LoadState};
use ebb_net::Backoff;
use parking_lot::Mutex;
use tokio::{sync::watch, task::spawn_blocking, time::timeout};

use super::{loader::Loader, log_lines, options::SharedOptions, storage::Storage};
use crate::{
    component::Component,
    config::{GuestConfig, LogSink},
    load_error::LoadError,
    priority::Urgency,
    workload::Workload,
};

const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));

/// A message goes into a Revision's status.
const MAX_MESSAGE_CHARACTERS: usize = 2000;

pub struct Revision {
    options: Arc<SharedOptions>,
    assignment: watch::Sender<Arc<Assignment>>,
    urgency: watch::Sender<Urgency>,
    storage: Arc<Storage>,
    log: LogSink,
    is_active: Mutex<bool>,
    workload: OnceLock<Arc<Workload>>,
}

impl Revision {
    pub fn new(assignment: Assignment, storage: Storage, options: Arc<SharedOptions>) -> Self {
        Self {
            log: log_lines::with_prefix(&assignment.service, &assignment.revision, options.log.clone()),
            assignment: watch::Sender::new(assignment.into()),
            urgency: watch::Sender::new(Urgency::Idle),
            storage: storage.into(),
            is_active: Mutex::default(),
            workload: OnceLock::new(),
            options,
        }
    }

    /// `None` until it can serve. Its files last for as long as the caller holds the revision.
    pub fn workload(&self) -> Option<Arc<Workload>> {
        self.workload.get().cloned()
    }

    pub fn reassign(&self, assignment: Assignment) {
        if **self.assignment.borrow() != assignment {
            self.assignment.send_replace(assignment.into());
        }
    }

    pub fn set_active(&self, is_active: bool) {
        let mut stored = self.is_active.lock();
        *stored = is_active;
        self.workload.get().inspect(|workload| workload.keep_loaded(is_active));
        if is_active {
            self.raise_urgency(Urgency::Active);
        }
    }

    pub fn want(&self) {
        self.raise_urgency(Urgency::Wanted);
    }

    fn raise_urgency(&self, urgency: Urgency) {
        self.urgency.send_modify(|stored| *stored = urgency.max(*stored));
    }

    /// Returns only if the component is invalid. A new assignment ends the wait for a retry, since it may have a new login.
    pub async fn run(&self, loader: &Loader, report: impl Fn(LoadState)) {
        let (mut changes, mut backoff) = (self.assignment.subscribe(), RETRY_BACKOFF);
        let (mut component, mut last_failure) = (None, None);
        loop {
            changes.mark_unchanged();
            // Boxed, because every idle revision would otherwise carry the room for it.
            let Err(error) = Box::pin(self.apply(loader, &mut component, last_failure.is_some())).await else {
                report(LoadState::Ready);
                backoff.reset();
                // The sender is in `self`, so the channel cannot close.
                let _ = changes.changed().await;
                continue;
            };
            let message = String::from_iter(error.to_string().chars().take(MAX_MESSAGE_CHARACTERS));
            if last_failure.replace(message.clone()).as_ref() != Some(&message) {
                (self.log)(format!("ebb: {message}\n").as_bytes());
            }
            if error.is_permanent() {
                return report(LoadState::Invalid { message });
            } else if self.workload.get().is_none() {
                report(LoadState::Retrying { message });
            }
            let _ = timeout(backoff.next_delay(), changes.changed()).await;
        }
    }

    async fn apply(&self, loader: &Loader, loaded: &mut Option<Component>, is_retry: bool) -> Result<(), LoadError> {
        let component = match loaded {
            Some(component) => component,
            None => loaded.insert(loader.load(self.assignment.subscribe(), self.urgency.subscribe(), is_retry).await?),
        };
        let (assignment, storage) = (self.assignment.borrow().clone(), self.storage.clone());
        let (written, is_saved) = (assignment.clone(), self.options.saves_assignments);
        let mounts = spawn_blocking(move || storage.write(written, is_saved)).await.map_err(std::io::Error::other);
        let mounts =
            mounts.flatten().map_err(|error| LoadError::Unavailable(format!("cannot write its files: {error}")))?;
        let resolver = self.options.resolver.clone();
        let config = GuestConfig {
            settings: assignment.settings.clone(),
            environment: assignment.environment.clone(),
            mounts,
            log: self.log.clone(),
            resolver: Box::new(move |host| resolver(host)),
        };
        let is_active = self.is_active.lock();
        match self.workload.get() {
            Some(workload) => workload.set_config(config),
            None => self.workload.get_or_init(|| Workload::new(component.clone(), config)).keep_loaded(*is_active),
        }
        Ok(())
    }
}
