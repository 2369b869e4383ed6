//! What one runner has been told, what it has yet to be told, and what it has reported.
//!
//! A link holds the uids of the revisions that have changed, and no queue of messages. So a runner that is slow to read
//! costs no more memory than another.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use ebb_link::runner::{FromController, LoadState, RevisionUsage, Usage};
use tokio::{sync::Notify, time::Instant};

/// How many of a runner's reports of usage are kept: those of five minutes.
pub const USAGE_REPORTS: usize = 150;

/// A message ends up in a Revision's status.
const MAX_MESSAGE_CHARACTERS: usize = 2000;

/// More than any machine has.
const MAX_CORES: f64 = 4096.0;

/// What each runner should know of a revision.
#[derive(Clone, Default)]
pub struct Orders {
    /// `Assign` or `Keep`. `None` until the Revision's first reconcile.
    pub assignment: Option<Arc<FromController>>,
    pub is_active: bool,
}

pub struct Link {
    pub pod_id: String,
    /// Whether the runner has given the state of each revision that it had when the link opened.
    pub has_reported: bool,
    /// The oldest first.
    pub usage: VecDeque<Usage>,
    /// The revisions that the runner has been told of, by uid.
    known: HashMap<String, Known>,
    changed: BTreeSet<String>,
    /// The revisions that the runner takes for served.
    served: HashSet<String>,
    /// Those of them that no longer are.
    unserved: Vec<String>,
    /// The revisions that the runner has yet to be asked to measure.
    to_measure: BTreeSet<String>,
    wake_sender: Arc<Notify>,
}

#[derive(Default)]
struct Known {
    sent: Option<Orders>,
    state: Option<LoadState>,
    /// The latest answer, and when it came.
    measured: Option<(Instant, RevisionUsage)>,
}

impl Link {
    /// For a link whose first message retains these revisions.
    pub fn new(pod_id: &str, retained: &[String], served: &[String], wake_sender: Arc<Notify>) -> Self {
        Self {
            pod_id: pod_id.into(),
            has_reported: false,
            usage: VecDeque::new(),
            known: retained.iter().map(|uid| (uid.clone(), Known::default())).collect(),
            changed: retained.iter().cloned().collect(),
            served: served.iter().cloned().collect(),
            unserved: Vec::new(),
            to_measure: BTreeSet::new(),
            wake_sender,
        }
    }

    pub fn mark_changed(&mut self, uid: &str) {
        self.changed.insert(uid.into());
        self.wake_sender.notify_one();
    }

    pub fn mark_unserved(&mut self, uid: &str) {
        if let Some(uid) = self.served.take(uid) {
            self.unserved.push(uid);
            self.wake_sender.notify_one();
        }
    }

    pub fn mark_removed(&mut self, uid: &str) {
        self.served.remove(uid);
        match self.known.contains_key(uid) {
            true => self.mark_changed(uid),
            false => drop(self.changed.remove(uid)),
        }
    }

    /// The messages about one revision, which count as sent. Empty if the runner is up to date.
    pub fn take_messages<'a>(&mut self, wanted: impl Fn(&str) -> Option<&'a Orders>) -> Vec<Arc<FromController>> {
        let mut messages =
            Vec::from_iter(self.unserved.pop().map(|revision_uid| FromController::Unserved { revision_uid }.into()));
        while messages.is_empty()
            && let Some(revision_uid) = self.changed.pop_first()
        {
            let Some(orders) = wanted(&revision_uid) else {
                self.known.remove(&revision_uid);
                return vec![FromController::Remove { revision_uid }.into()];
            };
            let sent = self.known.entry(revision_uid.clone()).or_default().sent.replace(orders.clone());
            let earlier = sent.as_ref().and_then(|sent| sent.assignment.as_ref());
            messages.extend(orders.assignment.clone().filter(|new| earlier.is_none_or(|old| !Arc::ptr_eq(old, new))));
            if !messages.is_empty() || sent.is_none_or(|sent| sent.is_active != orders.is_active) {
                messages.push(FromController::Active { revision_uid, is_active: orders.is_active }.into());
            }
        }
        if messages.is_empty() {
            messages.extend(
                self.to_measure.pop_first().map(|revision_uid| FromController::Measure { revision_uid }.into()),
            );
        }
        messages
    }

    /// Asks the runner to measure a revision, and takes its answer to the question before, with that answer's age.
    pub fn measure(&mut self, uid: &str) -> Option<(Duration, RevisionUsage)> {
        let known = self.known.get_mut(uid)?;
        self.to_measure.insert(uid.into());
        self.wake_sender.notify_one();
        known.measured.take().map(|(time, usage)| (time.elapsed(), usage))
    }

    pub fn set_measured(&mut self, uid: &str, usage: RevisionUsage) {
        if let Some(known) = self.known.get_mut(uid) {
            let cpu_cores = usage.cpu_cores.clamp(0.0, MAX_CORES);
            known.measured = Some((Instant::now(), RevisionUsage { cpu_cores, ..usage }));
        }
    }

    pub fn state(&self, uid: &str) -> Option<&LoadState> {
        self.known.get(uid)?.state.as_ref()
    }

    /// Ignores a revision that the runner has not been told of.
    pub fn set_state(&mut self, uid: &str, state: LoadState) {
        let shorten = |message: String| message.chars().take(MAX_MESSAGE_CHARACTERS).collect();
        if let Some(known) = self.known.get_mut(uid) {
            known.state = Some(match state {
                LoadState::Retrying { message } => LoadState::Retrying { message: shorten(message) },
                LoadState::Invalid { message } => LoadState::Invalid { message: shorten(message) },
                LoadState::Loading | LoadState::Ready => state,
            });
        }
    }

    pub fn add_usage(&mut self, Usage { busy, memory }: Usage) {
        if self.usage.len() == USAGE_REPORTS {
            self.usage.pop_front();
        }
        self.usage.push_back(Usage { busy: busy.clamp(0.0, 1.0), memory: memory.clamp(0.0, 1.0) });
    }
}
