//! Which revisions' responses each controller has asked for, and the messages that carry them.

use std::collections::{HashMap, HashSet};

use ebb_kube::Key;
use ebb_link::proxy::{FromProxy, MeasuredResponses};

use super::event::LinkId;
use crate::proxy::Proxy;

/// Keeps a message within a link's limit, even if every bucket is in use.
const REVISIONS_PER_MESSAGE: usize = 256;

#[derive(Default)]
pub struct Measurements {
    /// Only a leader asks, but the old and the new one may overlap.
    wanted_by: HashMap<Key, HashSet<LinkId>>,
}

impl Measurements {
    pub fn set_wanted(&mut self, link: LinkId, revision: Key, is_wanted: bool, proxy: &Proxy) {
        let links = self.wanted_by.entry(revision.clone()).or_default();
        if is_wanted {
            links.insert(link);
        } else {
            links.remove(&link);
        }
        let is_on = !links.is_empty();
        if let Some(backend) = proxy.backends.read().get(&revision) {
            backend.responses.set_on(is_on);
        }
        if !is_on {
            self.wanted_by.remove(&revision);
        }
    }

    pub fn remove_link(&mut self, link: LinkId, proxy: &Proxy) {
        for revision in Vec::from_iter(self.wanted_by.keys().cloned()) {
            self.set_wanted(link, revision, false, proxy);
        }
    }

    /// A controller may ask before the proxy knows the revision.
    pub fn is_wanted(&self, revision: &Key) -> bool {
        self.wanted_by.contains_key(revision)
    }

    /// Passes the responses since the last call to `send`, for the links that have asked for them.
    pub fn report(&self, proxy: &Proxy, mut send: impl FnMut(LinkId, FromProxy)) {
        let mut unsent = HashMap::<_, Vec<_>>::new();
        for (key, links) in &self.wanted_by {
            let taken = proxy.backends.read().get(key).and_then(|backend| backend.responses.take());
            let Some(responses) = taken else { continue };
            let measured =
                MeasuredResponses { namespace: key.namespace.clone(), revision: key.name.clone(), responses };
            for (link, measured) in links.iter().zip(std::iter::repeat_n(measured, links.len())) {
                let revisions = unsent.entry(*link).or_default();
                if revisions.len() == REVISIONS_PER_MESSAGE {
                    send(*link, FromProxy::Responses { revisions: std::mem::take(revisions) });
                }
                revisions.push(measured);
            }
        }
        unsent.into_iter().for_each(|(link, revisions)| send(link, FromProxy::Responses { revisions }));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ebb_api::serving::RevisionSpec;
    use ebb_telemetry::RevisionLabels;

    use super::*;
    use crate::backend::Backend;

    #[test]
    fn responses_go_once_to_each_controller_that_asks_until_its_link_ends() {
        let (proxy, mut measurements) = (Proxy::default(), Measurements::default());
        let backend = Backend::new(RevisionLabels::default(), "uid".into(), (&RevisionSpec::default()).into(), |_| {});
        proxy.backends.write().insert(backend.key.clone(), backend.clone());
        let [old, new] = [1, 2].map(|port| LinkId::from(([127, 0, 0, 1], port)));
        let respond_and_report = |measurements: &Measurements| {
            backend.responses.record(Duration::ZERO, None, Some(200), false);
            let mut links = Vec::new();
            (0..2).for_each(|_| measurements.report(&proxy, |link, _| links.push(link)));
            links.sort();
            links
        };
        assert_eq!(respond_and_report(&measurements), []);
        [old, new].into_iter().for_each(|link| measurements.set_wanted(link, backend.key.clone(), true, &proxy));
        assert_eq!(respond_and_report(&measurements), [old, new]);
        measurements.set_wanted(old, backend.key.clone(), false, &proxy);
        assert_eq!(respond_and_report(&measurements), [new]);
        measurements.remove_link(new, &proxy);
        assert!(!backend.responses.is_on() && !measurements.is_wanted(&backend.key));
    }
}
