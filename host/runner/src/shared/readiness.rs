//! When a new runner may replace an old one. Once it may, it stays ready.

use std::collections::{HashMap, HashSet};

use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Readiness {
    /// By uid. `None` until the revisions are known, and again once the runner is ready.
    awaited: Option<HashMap<String, Awaited>>,
    pub ready: CancellationToken,
}

struct Awaited {
    is_served_elsewhere: bool,
    has_failed: bool,
}

impl Readiness {
    /// `unloaded` has each revision that is not loaded yet, and whether an attempt has failed.
    pub fn await_all(&mut self, unloaded: impl Iterator<Item = (String, bool)>, served: &HashSet<String>) {
        let awaited = unloaded.filter_map(|(uid, has_failed)| {
            let is_served_elsewhere = served.contains(&uid);
            (is_served_elsewhere || !has_failed).then_some((uid, Awaited { is_served_elsewhere, has_failed }))
        });
        self.awaited = Some(awaited.collect());
        self.check();
    }

    /// For a revision that is loaded, invalid or removed.
    pub fn settle(&mut self, uid: &str) {
        self.update(uid, |it| *it = Awaited { is_served_elsewhere: false, has_failed: true });
    }

    pub fn record_failure(&mut self, uid: &str) {
        self.update(uid, |it| it.has_failed = true);
    }

    pub fn record_unserved(&mut self, uid: &str) {
        self.update(uid, |it| it.is_served_elsewhere = false);
    }

    fn update(&mut self, uid: &str, change: impl FnOnce(&mut Awaited)) {
        let Some(all) = &mut self.awaited else { return };
        let Some(awaited) = all.get_mut(uid) else { return };
        change(awaited);
        if awaited.has_failed && !awaited.is_served_elsewhere {
            all.remove(uid);
            self.check();
        }
    }

    fn check(&mut self) {
        if self.awaited.take_if(|awaited| awaited.is_empty()).is_some() {
            self.ready.cancel();
        }
    }
}
