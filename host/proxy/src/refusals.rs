//! Collects a sample of the refused callers for the controller, which tells each Service's owner in Events.

use std::{collections::HashSet, time::Duration};

use ebb_kube::Key;
use ebb_link::proxy::Refused;
use parking_lot::Mutex;
use tokio::time::Instant;

/// In each period, a caller is reported once for each revision that refuses it.
const PERIOD: Duration = Duration::from_secs(10);
const MAX_PER_PERIOD: usize = 64;

#[derive(Default)]
pub struct Refusals(Mutex<Sample>);

#[derive(Default)]
struct Sample {
    since: Option<Instant>,
    seen: HashSet<(Key, String)>,
    unsent: Vec<Refused>,
}

impl Refusals {
    pub fn record(&self, revision: &Key, caller: String, message: impl ToString) {
        let mut sample = self.0.lock();
        if sample.since.is_none_or(|since| since.elapsed() >= PERIOD) {
            sample.since = Some(Instant::now());
            sample.seen.clear();
        }
        if sample.seen.len() < MAX_PER_PERIOD && sample.seen.insert((revision.clone(), caller.clone())) {
            let Key { namespace, name: revision } = revision.clone();
            sample.unsent.push(Refused { namespace, revision, caller, message: message.to_string() });
        }
    }

    pub fn take(&self) -> Vec<Refused> {
        std::mem::take(&mut self.0.lock().unsent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn flood_of_refusals_makes_few_reports() {
        let (refusals, revision) = (Refusals::default(), Key::new("team", "app"));
        (0..1000).for_each(|_| refusals.record(&revision, "shop/default".into(), "refused"));
        assert_eq!(refusals.take().len(), 1);
        (0..1000).for_each(|number| refusals.record(&revision, number.to_string(), "refused"));
        assert_eq!(refusals.take().len(), MAX_PER_PERIOD - 1);
        tokio::time::advance(PERIOD).await;
        refusals.record(&revision, "shop/default".into(), "refused");
        assert_eq!(refusals.take().len(), 1);
    }
}
