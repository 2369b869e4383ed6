//! The sources of the process's metrics.

use std::time::SystemTime;

use parking_lot::RwLock;

use crate::{
    Identity,
    metrics::{Group, Metric, Reader, Snapshot},
    queue::DropCounters,
};

const BUILD: Metric = Metric::new("ebb_build_info", "Always 1. Its labels say what runs.");

type Source = Box<dyn Fn(&mut Snapshot) + Send + Sync>;

pub struct Registry {
    pub identity: Identity,
    pub started: SystemTime,
    pub dropped: DropCounters,
    sources: RwLock<Vec<(Group, Source)>>,
}

impl Registry {
    pub fn new(identity: Identity) -> Self {
        Self { identity, started: SystemTime::now(), dropped: DropCounters::default(), sources: RwLock::default() }
    }

    pub fn register(&self, group: Group, source: Source) {
        self.sources.write().push((group, source));
    }

    pub(crate) fn snapshot(&self, reader: Reader, is_wanted: impl Fn(Group) -> bool) -> Snapshot {
        let mut snapshot = Snapshot::new(reader);
        if is_wanted(Group::System) {
            let Identity { role, commit, .. } = self.identity;
            let labels = [("component", role.name()), ("version", env!("CARGO_PKG_VERSION")), ("commit", commit)];
            snapshot.gauge(&BUILD, &labels.into(), 1);
            self.dropped.report(&mut snapshot);
        }
        self.sources.read().iter().filter(|(group, _)| is_wanted(*group)).for_each(|(_, source)| source(&mut snapshot));
        snapshot
    }
}
